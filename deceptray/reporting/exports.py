"""A report's tables as files for a spreadsheet and for a paper."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

import polars as pl

from deceptray.reporting.latex import as_latex
from deceptray.reporting.parts import Section, Table
from deceptray.reporting.values import number_parts

MOST_LATEX_ROWS = 60
_PLAIN_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def table_files(sections: Sequence[Section]) -> dict[str, bytes]:
    """By name, the files of tables/. A table is named after its section, and numbered if that has several."""
    files = {}
    for section in sections:
        for number, table in enumerate(section.tables, 1):
            name = f"tables/{section.key}" if len(section.tables) == 1 else f"tables/{section.key}-{number}"
            files[f"{name}.csv"] = as_csv(table)
            if (section.for_paper or section is sections[0]) and len(table.rows) <= MOST_LATEX_ROWS:
                files[f"{name}.tex"] = as_latex(table).encode()
    return files


def as_csv(table: Table) -> bytes:
    """Each part of a number gets a column, so that `70.6 (68.5–72.6)` is three numbers to compute with."""
    headers: list[str] = []
    columns: list[list[str]] = []
    for header in table.headers:
        cells = table.column(header)
        parts = [{"": _as_text(cell)} if isinstance(cell, str) and cell else number_parts(cell) for cell in cells]
        for ending in list(dict.fromkeys(ending for own in parts for ending in own)) or [""]:
            headers.append(header + ending)
            columns.append([own.get(ending, "") for own in parts])
    return _write_csv(headers, zip(*columns, strict=True))


def frame_as_csv(frame: pl.DataFrame) -> bytes:
    """With all the digits."""
    rows = ([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in frame.iter_rows())
    return _write_csv(frame.columns, rows)


def _as_text(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula. An apostrophe before it keeps it text.

    Where Excel expects semicolons, a cell can also begin after one of those.
    """
    text = re.sub(r';(?=[\s"]*[=+@-])', ";'", text)
    begins_like_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if begins_like_formula and not _PLAIN_NUMBER.fullmatch(text) else text


def _write_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """With a byte-order mark, without which Excel does not take a file for UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_as_text, headers))
    writer.writerows(rows)
    return text.getvalue().encode("utf-8-sig", errors="replace")
