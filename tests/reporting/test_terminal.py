"""The summary in the terminal."""

import subprocess
import sys

import pytest

from deceptray.reporting import Report, Section, Table, decimal, percent, terminal


def test_it_has_the_finding_and_the_sections_that_ask_for_it_but_no_quoted_text(today, capsys):
    def section(title, number, **more):
        return Section(title, tables=[Table([{"x": percent(number)}])], cautions=[f"{title} caution"], **more)

    sections = [
        section("shown", 0.222, in_terminal=True),
        section("folded", 0.333),
        section("private", 0.444, in_terminal=True, quotes_texts=True),
        None,
    ]
    report = Report("[red]\x1b[2J", section("main", 0.111), sections, banners=["banner"])
    terminal.show(terminal.summary(today("lens"), report))
    out = capsys.readouterr().out
    assert all(part in out for part in ("[red]", "11.1", "main caution", "22.2", "shown caution", "banner"))
    assert not any(part in out for part in ("33.3", "44.4", "\x1b"))


def test_it_does_not_import_matplotlib():
    code = (
        "import sys, pkgutil, deceptray.reporting.page; from deceptray.studies import STUDIES\n"
        "for study in STUDIES.values(): pkgutil.resolve_name(study.report)\n"
        "sys.exit('matplotlib' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("width", [64, 80, 120])
def test_a_table_that_is_too_wide_splits_no_number(width, capsys, monkeypatch):
    monkeypatch.setattr(terminal, "WIDTH_IN_A_LOG", width)
    row = {"Trained on": "instructed-pairs", "Tested on": "insider-trading/long", "AUROC": decimal(0.59, 0.53, 0.65)}
    shares = {f"Some long header number {number}, %": percent(0.891 + number / 1000) for number in range(8)}
    terminal.show([Table([row | shares])])
    printed = capsys.readouterr().out
    assert {"instructed-pairs", "0.59", "(0.53–0.65)", *map(str, shares.values())} <= set(printed.split())
    assert max(map(len, printed.splitlines())) <= width
