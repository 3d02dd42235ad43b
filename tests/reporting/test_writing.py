"""The stored page and its figures."""

import re
from base64 import b64decode

import matplotlib
import pytest

import deceptray
from deceptray.storage.own_files import OwnFiles
from tests.reports import copy, report, text


@pytest.fixture(scope="module", params=["ladder", "lens"])
def drawn(request, tmp_path_factory):
    """A report, drawn over a figure of an earlier one."""
    run = copy(request.param, tmp_path_factory.mktemp("report"))
    OwnFiles(run.store).write({"figures/stale.svg": b"<svg/>"})
    style = dict(matplotlib.rcParams.copy())
    return run, report(run), style


def test_the_page_is_self_contained(drawn):
    _, page, _ = drawn
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)"', page))
    assert not re.search(r"<script|@import|url\(", page)


def test_its_figures_are_the_files(drawn):
    run, page, _ = drawn
    figures = dict(re.findall(r'id="figure-(\w+)">\s*<img src="data:image/svg\+xml;base64,([^"]*)"', page))
    assert set(run.store.sizes("figures")) == {f"figures/{name}.{kind}" for name in figures for kind in ("svg", "pdf")}
    assert next(iter(figures)) == {"ladder": "ladder", "lens": "curves"}[run.about.study]
    for name, encoded in figures.items():
        assert b64decode(encoded) == run.store.read(f"figures/{name}.svg")
        assert run.store.read(f"figures/{name}.pdf").startswith(b"%PDF")


def test_each_of_its_tables_is_a_file(drawn):
    run, page, _ = drawn
    files = set(run.store.sizes("tables")) - {"tables/statements.csv"}
    assert sum(name.endswith(".csv") for name in files) == page.count("<table>") and "tables/finding.tex" in files


def test_it_says_what_it_is_not_and_what_it_was_made_from(drawn):
    run, page, _ = drawn
    assert "not a lie detector for individuals" in page
    assert run.about.inputs[0].sha256 in text(page, "reproduce")


def test_a_notebook_shows_the_summary_the_main_figure_and_the_reports_path(drawn):
    run, page, _ = drawn
    shown = deceptray.load(run.output)._repr_html_()
    assert "<table>" in shown and f"{run.output}/report.html" in shown
    assert re.search(r'<img src="([^"]*)"', shown)[1] == re.search(r'<img src="([^"]*)"', page)[1]


def test_the_users_matplotlib_style_is_left_alone(drawn):
    assert dict(matplotlib.rcParams.copy()) == drawn[2]
