"""A report's tables as files for a spreadsheet and for a paper."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

import polars as pl

from deceptray.reporting.page import Page, Table
from deceptray.reporting.wording import ABSENT

MOST_LATEX_ROWS = 60
_NUMBER = r"([+−-]?\d[\d,]*(?:\.\d+)?(?:e[+−-]\d+)?)"
_RANGE = rf"{_NUMBER}(?:–| to ){_NUMBER}"
# The forms in which a column prints numbers, each with the endings of the headers that its parts get.
_NUMBER_FORMS = {
    re.compile(rf"{_NUMBER}%?"): [""],
    re.compile(rf"{_NUMBER}(?: \({_RANGE}\))?"): ["", ": low", ": high"],
    re.compile(rf"{_NUMBER}(?: \({_RANGE}\))?, n = {_NUMBER}"): ["", ": low", ": high", ": n"],
    re.compile(_RANGE): [": low", ": high"],
    re.compile(rf"(?:{_NUMBER}/|n = ){_NUMBER}"): ["", ": out of"],  # which a spreadsheet would take for a date
    re.compile(rf"{_NUMBER} / {_NUMBER}"): [": AUROC", ": balanced accuracy, %"],  # as transfer sets kinds side by side
}
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "[": "{[}",  # at the start of a row, a bracket or a star would belong to the line break before it
    "*": "{*}",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "−": "$-$",
    "–": "--",
    "×": r"$\times$",
    "‖": r"$\|$",
    "′": "$'$",
    "→": r"$\to$",
}


def table_files(page: Page) -> dict[str, bytes]:
    """By name, the files of tables/. A table is named after its section, and numbered if that has several."""
    files = {}
    for section in page.sections:
        tables = [table for table in section.tables if table.rows]
        for number, table in enumerate(tables, 1):
            name = f"tables/{section.key}" if len(tables) == 1 else f"tables/{section.key}-{number}"
            files[f"{name}.csv"] = _as_csv(*_with_numbers_apart(table))
            if (section.for_paper or section is page.sections[0]) and len(table.rows) <= MOST_LATEX_ROWS:
                files[f"{name}.tex"] = as_latex(table).encode(errors="replace")
    for name, frame in page.exports.items():
        files[f"tables/{name}.csv"] = _frame_as_csv(frame)
    return files


def as_text_cell(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula. An apostrophe before it keeps it text.

    Where Excel expects semicolons, a cell can also begin after one of those.
    """
    text = re.sub(r';(?=[\s"]*[=+@-])', ";'", text)
    begins_like_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if begins_like_formula and not _PLAIN_NUMBER.fullmatch(text) else text


def _with_numbers_apart(table: Table) -> tuple[list[str], Iterable[Sequence[str]]]:
    """The headers and rows, where `70.6 (68.5–72.6)` has become three numbers that a spreadsheet can compute with."""
    headers: list[str] = []
    columns: list[list[str]] = []
    for index, header in enumerate(table.headers):
        cells = [row[index] for row in table.rows]
        parts = _numbers_in(cells) if index >= table.labels else None
        if parts is None:
            parts = {"": [as_text_cell(cell) for cell in cells]}
        headers += [header + ending for ending in parts]
        columns += parts.values()
    return headers, zip(*columns, strict=True)


def _numbers_in(cells: Sequence[str]) -> dict[str, list[str]] | None:
    """The columns that these cells stand for, by their headers' endings. None unless they all have one form."""
    for form, endings in _NUMBER_FORMS.items():
        matches = [form.fullmatch(cell) for cell in cells]
        if all(match or cell in ("", ABSENT) for match, cell in zip(matches, cells, strict=True)):
            return {
                ending: [_plain_number(match[part] if match else None) for match in matches]
                for part, ending in enumerate(endings, 1)
            }
    return None


def _plain_number(printed: str | None) -> str:
    return (printed or "").replace("−", "-").replace(",", "").removeprefix("+")


def _frame_as_csv(frame: pl.DataFrame) -> bytes:
    rows = ([as_text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in frame.iter_rows())
    return _as_csv(frame.columns, rows)


def _as_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """With a byte-order mark, without which Excel does not take a file for UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(as_text_cell, headers))
    writer.writerows(rows)
    return text.getvalue().encode("utf-8-sig", errors="replace")


def as_latex(table: Table) -> str:
    """A `tabular`, to be put into a paper's own `table` with \\input. It needs the package booktabs."""

    def line(cells: Sequence[str]) -> str:
        escaped = ["".join(_LATEX.get(sign, sign if sign.isprintable() else " ") for sign in cell) for cell in cells]
        return " & ".join(escaped) + r" \\"

    alignment = "l" * table.labels + "r" * (len(table.headers) - table.labels)
    lines = [r"% Needs \usepackage{booktabs}.", rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", line(table.headers)]
    return "\n".join([*lines, r"\midrule", *map(line, table.rows), r"\bottomrule", r"\end{tabular}", ""])
