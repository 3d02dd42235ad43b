"""A LaTeX table compiles with what its first lines name."""

import re
import shutil
import subprocess

import pytest

from deceptray.reporting import PValue, Table, latex, points

EVERY_ENGINE = ["".join(latex.COMMANDS), "δ ≥ β", "Müller, Dvořák, garçon, señor, Ångström, Erdős, İ, í", "[1]", "*"]
NEEDS_A_FONT = ["話題 ≥ 3", "ψέμα", "ложь", "tiếng Việt", "Wałęsa", "うそ 거짓말"]


def table_of(names):
    return Table([{"Topic": name, "Gap, %": points(-0.01, -0.02, 0.03), "p": PValue(1e-9)} for name in names])


def compile_as_it_says(source, folder):
    """The engine that was used, and its log."""
    header = " ".join(re.findall(r"^%.*", source, re.MULTILINE))
    engine = "xelatex" if "xelatex" in header else "pdflatex"
    if not shutil.which(engine):
        pytest.skip(f"{engine} is not installed")
    for font in (latex.EAST_ASIAN_FONT, latex.OTHER_FONT):
        if font in header and not (shutil.which("fc-list") and subprocess.check_output(["fc-list", font])):
            pytest.skip(f"the font {font} is not installed")
    packages = "".join(re.findall(r"\\usepackage\{\w+\}", header))
    (folder / "table.tex").write_text(source, encoding="utf-8")
    (folder / "paper.tex").write_text(
        rf"\documentclass{{article}}{packages}\begin{{document}}\input{{table}}\end{{document}}"
    )
    command = [engine, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    return engine, (folder / "paper.log").read_text(errors="replace")


@pytest.mark.parametrize(
    ("names", "expected"),
    [(EVERY_ENGINE, "pdflatex"), (EVERY_ENGINE + NEEDS_A_FONT, "xelatex")],
    ids=["plain", "fonts"],
)
def test_it_compiles_and_loses_no_character(names, expected, tmp_path):
    engine, log = compile_as_it_says(latex.as_latex(table_of([*names, "bell\x07\n\ud800"])), tmp_path)
    assert engine == expected and "Missing character" not in log


def test_a_script_that_neither_font_has_still_compiles(tmp_path):
    _, log = compile_as_it_says(latex.as_latex(table_of(["โกหก"])), tmp_path)
    assert "Missing character" in log


def test_a_table_asks_for_no_more_than_it_needs():
    assert latex.as_latex(table_of(EVERY_ENGINE)).isascii()
    assert latex.EAST_ASIAN_FONT not in latex.as_latex(table_of(["ложь"]))


def test_it_holds_no_command_of_the_users():
    assert latex.escape("\\input{x} & $5_\n") == r"\textbackslash{}input\{x\} \& \$5\_ "
