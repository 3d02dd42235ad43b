"""The examples of docs/extending.md, added to a copy of the package in just the way that the page says."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import polars as pl
import pytest

import deceptray

PAGE = Path("docs/extending.md").read_text()
FILES = re.findall(r"```python\n# (deceptray/\S+)\n(.*?)```", PAGE, re.DOTALL)
REGISTRATIONS = re.findall(r"Register it in `(\S+)`: import `(\w+)`, and add `(.+?)` to `(\w+)`", PAGE)
(STUDY_ENTRY,) = re.findall(r'```python\n("norms": .*?)```', PAGE, re.DOTALL)
COMMANDS = """
import sys
from deceptray.cli import main

common = [f"model.name={sys.argv[1]}", "corpus.name=alibis", "cluster.in_process=true"]
for words in (["ladder", "probe.kind=ridge", "probe.seeds=1", "audits.run=by_length"], ["norms", "norms.order=1"]):
    try:
        main([*words, *common])
    except SystemExit as end:
        assert not end.code
"""


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    """A checkout with every example in it. One that the reader has added to this checkout is left as it is."""
    folder = tmp_path_factory.mktemp("extended")
    for name in ("deceptray", "jobs", "tests"):
        shutil.copytree(name, folder / name, ignore=shutil.ignore_patterns("fixtures"))
    shutil.copy("pyproject.toml", folder)
    assert len(FILES) == 4 and len(REGISTRATIONS) == 3
    for name, code in FILES:
        (folder / name).write_text(code)
    for name, module, entry, table in REGISTRATIONS:
        package = ".".join(Path(name).parent.parts)
        register(folder / name, table, f"from {package} import {module}", entry)
    register(folder / "deceptray/studies/__init__.py", "STUDIES", "", STUDY_ENTRY)
    return folder


def register(file, table, import_line, entry):
    source = file.read_text()
    if entry.splitlines()[0] not in source:
        source = re.sub(r"^from deceptray", f"{import_line}\nfrom deceptray", source, count=1, flags=re.M)
        added = textwrap.indent(entry.strip(), "    ")
        file.write_text(re.sub(rf"^({table}\b.*= .\n(?:    .*\n)*)", rf"\1{added}\n", source, flags=re.M))


def run_in(folder, *arguments):
    environment = os.environ | {"DECEPTRAY_DATA": str(folder), "PYTHONPATH": str(folder)}
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True)


@pytest.fixture(scope="module")
def runs(model, extended):
    lines = [f"p{n}-{code},{'I was out. ' * (n + 1)}{code}" for n in range(10) for code in "LT"]
    (extended / "alibis.csv").write_text("\n".join(["code,alibi", *lines]))
    run_in(extended, "-c", COMMANDS, model)
    return {name: deceptray.load(extended / "runs" / name) for name in ("ladder", "norms")}


def test_the_kind_of_probe_is_used(runs):
    assert set(runs["ladder"].results["kind"]) == {"ridge"}


def test_the_audit_is_stored_and_shown(runs):
    halves = runs["ladder"]["audits/by_length"].filter(condition="A")
    assert halves["accuracy"].mean() == pytest.approx(runs["ladder"].results["accuracy"][0])
    assert b'<section id="by-length">' in runs["ladder"].store.read("report.html")


def test_the_corpus_is_decoded(runs):
    assert runs["ladder"].rows.filter(pl.col("id") == "p7-L").select("speaker", "label").rows() == [("p7", "lie")]


def test_the_study_runs_with_its_own_setting(runs):
    _, vectors = deceptray.load_activations(runs["norms"])
    assert runs["norms"]["norms"]["norm"].item() == pytest.approx(abs(vectors).sum(axis=1).mean())
    exported = pl.read_csv(runs["norms"].store.read("tables/finding.csv"))
    assert exported["norm"].item() == pytest.approx(runs["norms"]["norms"]["norm"].item(), rel=1e-5)


def test_the_whole_study_is_under_40_lines():
    assert len((dict(FILES)["deceptray/studies/norms.py"] + STUDY_ENTRY).splitlines()) < 40


def test_the_tests_that_go_through_the_commands_still_pass(extended):
    run_in(extended, "-m", "pytest", "-q", "tests/test_api.py", "tests/test_cli.py", "-k", "norms or api_and or public")


@pytest.mark.slow
def test_the_examples_pass_the_checks_of_types_style_and_imports(extended):
    run_in(extended, "-m", "ruff", "check", "--extend-ignore=I001", "deceptray")  # `register` does not sort imports
    run_in(extended, "-m", "ruff", "format", "--check", *dict(FILES))
    run_in(extended, "-m", "mypy", *dict(FILES))
    run_in(extended, "-c", "import sys, importlinter.cli; sys.exit(importlinter.cli.lint_imports(no_cache=True))")
    run_in(extended, "-m", "pytest", "-q", "tests/probe/test_kinds.py", "-k", "ridge")
