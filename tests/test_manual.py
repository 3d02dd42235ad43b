"""The manual: its links, its glossary, and its quick commands on a tiny model."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

import deceptray
from deceptray.api import DEMO_MODEL
from deceptray.cli import app
from deceptray.reporting.glossary import TERMS

PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]
# A comment before a block marks it as commands to be run, or as a file that the reader is to save.
MARKED = re.compile(r"<!-- (quick|quick, refused|file: \S+) -->\n```\w+\n(.*?)```", re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists() and (not anchor or anchor in anchors(linked)), (target, anchor)


def test_the_glossary_has_every_term_that_reports_explain():
    glossary = Path("docs/glossary.md").read_text()
    assert [term.name for term in TERMS if f"| {term.name} |" not in glossary] == []


def test_the_citation_has_this_version():
    assert yaml.safe_load(Path("CITATION.cff").read_text())["version"] == deceptray.__version__


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if MARKED.search(page.read_text())], ids=str)
def test_the_quick_commands_run(page, model, tmp_path, monkeypatch):
    text = page.read_text()
    shutil.copytree("docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    for mark, block in MARKED.findall(text.replace(DEMO_MODEL, model)):
        if mark.startswith("file: "):
            Path(mark.removeprefix("file: ")).write_text(block)
            continue
        for line in block.splitlines():
            done = CliRunner().invoke(app, [*shlex.split(line)[1:], "cluster.in_process=true"])
            if mark == "quick":
                assert done.exit_code == 0 and "Report:" in done.output and "Not used" not in done.output, done.output
            else:
                assert done.exit_code == 2 and "If these guesses are right" in done.output, done.output
    for name in re.findall(r"`((?:figures|tables)/\w+\.\w+)`", text):
        assert Path("runs/interviews", name).is_file()
