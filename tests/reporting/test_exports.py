"""Tables for a spreadsheet."""

import csv
import io

import polars as pl
import pytest

from deceptray.reporting import OutOf, PValue, Section, Table, percent
from deceptray.reporting.exports import as_csv, frame_as_csv, table_files


def lines(data):
    assert data.startswith(b"\xef\xbb\xbf")
    return list(csv.reader(io.StringIO(data.decode("utf-8-sig"), newline="")))


def test_a_tiny_p_and_a_negative_number_leave_their_columns_numbers():
    rows = [{"p": PValue(0.2), "x": 1.0}, {"p": PValue(3e-7), "x": -0.5}, {"p": "", "x": None}]
    assert pl.read_csv(as_csv(Table(rows))).rows() == [(0.2, 1.0), (3e-7, -0.5), (None, None)]


def test_each_part_of_a_number_has_a_column():
    rows = [{"x": None, "k": OutOf(3, 4)}, {"x": percent(0.6, 0.55, 0.65), "k": OutOf(None, 1200)}]
    assert lines(as_csv(Table(rows))) == [
        ["x", "x: low", "x: high", "k", "k: out of"],
        ["", "", "", "3", "4"],
        ["60.0", "55.0", "65.0", "", "1200"],
    ]


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "\t=1"])
def test_a_users_text_is_never_a_formula(text):
    assert lines(as_csv(Table([{text: text}]))) == [[f"'{text}"]] * 2
    assert lines(frame_as_csv(pl.DataFrame({"id": [text], "score": [-1.5]})))[1] == [f"'{text}", "-1.5"]


def test_a_formula_cannot_begin_after_a_semicolon():
    assert lines(as_csv(Table([{"a": "x;=1+1; so"}])))[1] == ["x;'=1+1; so"]


@pytest.mark.parametrize("text", ['a, "b"\nc', "1,020", "3/4", "60.0 (55.0–65.0)", "n/a"])
def test_other_text_is_kept_as_it_is_even_if_it_looks_like_a_number(text):
    assert lines(as_csv(Table([{"話題": text}]))) == [["話題"], [text]]


def test_files_are_named_after_their_sections_and_the_main_short_ones_are_also_latex():
    short, long = Table([{"a": 1}] * 60), Table([{"a": 1}] * 61)
    sections = [
        Section("Finding", tables=[Table([]), short]),
        Section("By topic", tables=[short, long], for_paper=True),
        Section("Other", key="rest", tables=[short]),
    ]
    names = ["finding.csv", "finding.tex", "by-topic-1.csv", "by-topic-1.tex", "by-topic-2.csv", "rest.csv"]
    assert list(table_files(sections)) == [f"tables/{name}" for name in names]
