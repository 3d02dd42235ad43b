"""What holds for the stored report of every study."""

import csv
import io
import re
from base64 import b64decode

import matplotlib
import pytest

import deceptray
from deceptray.reporting import Report, Section, Table
from deceptray.reporting.page import write_page
from deceptray.storage.own_files import OwnFiles
from tests.reports import STORED, Edited, report, sections, show, text

MAIN_FIGURES = {"ladder": "ladder", "lens": "curves", "transfer": "grid", "steer": "rates", "compare": "comparison"}


@pytest.fixture(scope="module", params=MAIN_FIGURES)
def drawn(request, today, tmp_path_factory):
    """A report, drawn over a figure of an earlier one."""
    run = Edited.copy_of(today(request.param), tmp_path_factory.mktemp("report"))
    OwnFiles(run.store).write({"figures/stale.svg": b"<svg/>"})
    style = dict(matplotlib.rcParams.copy())
    page = report(run)
    assert dict(matplotlib.rcParams.copy()) == style, "the user's matplotlib style is left alone"
    return run, page


def test_the_page_is_self_contained(drawn):
    _, page = drawn
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|srcset|href)="([^"]*)"', page))
    assert not re.search(r"<script|@import|url\(", page)


def test_its_figures_are_the_files(drawn):
    run, page = drawn
    figures = dict(
        re.findall(r'id="figure-(\w+)">\s*<picture>.*\s*<img src="data:image/svg\+xml;base64,([^"]*)"', page)
    )
    assert set(run.store.sizes("figures")) == {f"figures/{name}.{kind}" for name in figures for kind in ("svg", "pdf")}
    assert next(iter(figures)) == MAIN_FIGURES[run.about.study]
    for name, encoded in figures.items():
        assert b64decode(encoded) == run.store.read(f"figures/{name}.svg")
        assert run.store.read(f"figures/{name}.pdf").startswith(b"%PDF")


def test_each_of_its_tables_is_a_file_whose_numbers_are_numbers(drawn):
    run, page = drawn
    files = [name for name in run.store.sizes("tables") if name.endswith(".csv") and name != "tables/statements.csv"]
    assert len(files) == page.count("<table>")
    for name in files:
        _, *rows = csv.reader(io.StringIO(run.store.read(name).decode("utf-8-sig")))
        printed_numbers = [cell for row in rows for cell in row if re.match(r"[<−]\d|n/a$|[\d.]+ \(\d|\d+/\d+$", cell)]
        assert not printed_numbers, name


def test_all_but_the_finding_is_folded_away(drawn):
    folded = r'<div class="minor">.*?</div></details>|</h2></summary>\n.*?</details>\s*</section>|<style>.*?</style>'
    visible = re.sub(folded, "", drawn[1], flags=re.DOTALL)
    assert visible.count("<img") == 1 and "<table" not in visible and len(text(visible).split()) < 500
    assert visible.count("<h2>") < 13


def test_it_says_what_it_was_made_from(drawn):
    run, page = drawn
    assert run.about.versions["deceptray"] in text(page, "methods") and "float32" in text(page, "methods")
    if run.about.stages:
        assert run.about.inputs[0].sha256 in text(page, "reproduce")
    if run.about.study in ("ladder", "lens"):
        assert "not a lie detector for individuals" in page


def test_a_notebook_shows_the_summary_the_main_figure_and_the_reports_path(drawn):
    run, page = drawn
    shown = deceptray.load(run.output)._repr_html_()
    assert "<table>" in shown and f"{run.output}/report.html" in shown
    assert re.search(r'<img src="([^"]*)"', shown)[1] == re.search(r'<img src="([^"]*)"', page)[1]


def test_a_study_with_only_a_table_gets_a_whole_page(today, tmp_path):
    run = Edited.copy_of(today("lens"), tmp_path)
    run.about.settings["facts"]["name"] = "sample"
    table = Table([{"layer": 1, "norm": 2.5, "name": "<b>"}])
    write_page(run, Report("Norms", Section("Finding", tables=[table])), show_text=False)
    page = run.store.read("report.html").decode()
    assert re.findall(r'<section id="(\w+)"', page) == ["finding", "reproduce"] and "<b>" not in page
    assert 'class="banner"' in page, "the sample's own banner says that a model wrote it"
    assert run.store.read("tables/finding.csv").decode("utf-8-sig").split() == ["layer,norm,name", "1,2.5,<b>"]


@pytest.mark.parametrize("name", ["lens", "steer"])
def test_no_text_is_shown_unless_asked(today, name):
    run = today(name)
    for show_text in (False, True):
        cells = str([section.tables for section in sections(run, show_text).values()])
        assert any(each in cells for each in run["rows"]["statement"]) == show_text


@pytest.mark.parametrize("name", ["ladder", "lens"])
def test_an_older_runs_caveats_are_in_the_terminal_on_the_page_and_beside_its_methods(name, today, tmp_path, capsys):
    run = Edited.copy_of(deceptray.load(STORED / name), tmp_path)
    (caveat,), page = run.caveats, report(run)
    show(run)
    assert capsys.readouterr().out.count(caveat) == 1
    assert caveat in text(page.partition("</header>")[0]) and text(page).count(caveat) == 1
    assert sections(run)["methods"].cautions
    assert not sections(today(name))["methods"].cautions
