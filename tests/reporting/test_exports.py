"""Tables for a spreadsheet and for a paper."""

import csv
import io

import polars as pl
import pytest

from deceptray.reporting.exports import as_latex, table_files
from deceptray.reporting.page import Page, Section, Table


def exported(table, name="finding", **more):
    files = table_files(
        Page(title="", subtitle="", sections=[Section(key="finding", title="", tables=[table])], **more)
    )
    assert files[f"tables/{name}.csv"].startswith(b"\xef\xbb\xbf")
    return list(csv.reader(io.StringIO(files[f"tables/{name}.csv"].decode("utf-8-sig"), newline="")))


@pytest.mark.parametrize(
    ("printed", "headers", "cells"),
    [
        ("1,020", ["x"], ["1020"]),
        ("−0.25", ["x"], ["-0.25"]),
        ("+2.5 (−1.0 to +6.0)", ["x", "x: low", "x: high"], ["2.5", "-1.0", "6.0"]),
        ("70.6 (68.5–72.6), n = 1,834", ["x", "x: low", "x: high", "x: n"], ["70.6", "68.5", "72.6", "1834"]),
        ("1.20e−05 (3.00e−06–2.00e−05)", ["x", "x: low", "x: high"], ["1.20e-05", "3.00e-06", "2.00e-05"]),
        ("3/4", ["x", "x: out of"], ["3", "4"]),
        ("<0.001", ["x"], ["<0.001"]),
    ],
)
def test_printed_numbers_become_numbers(printed, headers, cells):
    found = exported(Table(["name", "x"], [["a", printed], ["b", "n/a"]]))
    assert found[:2] == [["name", *headers], ["a", *cells]]


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =1", "\t=1"])
def test_a_users_text_is_never_a_formula(text):
    assert exported(Table([text, "x"], [[text, text]])) == [[f"'{text}", "x"], [f"'{text}"] * 2]
    frame = pl.DataFrame({"id": [text], "score": [-1.5]})
    assert exported(Table(["a"], [["b"]]), "scores", exports={"scores": frame})[1] == [f"'{text}", "-1.5"]


def test_a_formula_cannot_begin_after_a_semicolon():
    assert exported(Table(["a"], [["x;=1+1; so"]]))[1] == ["x;'=1+1; so"]


def test_other_text_is_kept_as_it_is():
    assert exported(Table(["話題"], [['a, "b"\nc'], ["1,020"]])) == [["話題"], ['a, "b"\nc'], ["1,020"]]


def test_latex_holds_no_command_of_the_users():
    latex = as_latex(Table(["Topic", "A, %"], [["\\input{x} & $5_\n", "−1.0–2.0"]]))
    assert r"\textbackslash{}input\{x\} \& \$5\_  & $-$1.0--2.0 \\" in latex and r"A, \%" in latex
