"""What a page is made of. Every string here is plain text; the template escapes it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from deceptray.reporting.charts import Chart

Row = dict[str, Any]  # of a stored table, by column
Columns = Mapping[str, str | Callable[[Row], object]]  # by header: a key of the row, or what to show for it


@dataclass(frozen=True)
class Figure:
    """A chart with its caption. It is also stored as figures/NAME.svg and .pdf."""

    name: str
    chart: Chart
    caption: str


@dataclass(frozen=True)
class Table:
    """Cells as they are printed."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    labels: int = 1  # how many of the first columns hold words; the rest hold numbers
    source: str = ""  # the stored table


@dataclass(frozen=True)
class Highlighted:
    """A text in pieces, each with a strength from −1, which is drawn blue, to 1, which is drawn red."""

    title: str
    pieces: Sequence[tuple[str, float]]


@dataclass(frozen=True, kw_only=True)
class Section:
    """One part of a page. All but the page's first are folded away until the reader opens them."""

    key: str  # its anchor
    title: str
    findings: Sequence[str] = ()  # sentences that are computed from the numbers
    figures: Sequence[Figure] = ()
    reading: str = ""  # how to read it
    cautions: Sequence[str] = ()
    tables: Sequence[Table] = ()
    items: Sequence[str] = ()  # a bulleted list
    listings: Mapping[str, str] = field(default_factory=dict)  # preformatted text, by heading
    highlights: Sequence[Highlighted] = ()
    is_minor: bool = False  # neighbouring minor sections are folded away together, under one heading
    for_paper: bool = False  # whether its tables are stored as LaTeX too, as the first section's always are

    def prose(self) -> str:
        """All that deceptray itself says here, without the cells and listings that may hold a user's text."""
        captions = [figure.caption for figure in self.figures]
        headers = [header for table in self.tables if table.rows for header in table.headers]
        return " ".join([self.title, *self.findings, *captions, self.reading, *self.cautions, *headers, *self.items])


@dataclass(frozen=True, kw_only=True)
class Page:
    """A whole report."""

    title: str
    subtitle: str
    banners: Sequence[str] = ()  # cautions that stand above everything
    sections: Sequence[Section]  # the first is the finding
    exports: Mapping[str, pl.DataFrame] = field(default_factory=dict)  # stored in tables/, and too long to show

    @property
    def figures(self) -> list[Figure]:
        """All the sections' figures."""
        return [figure for section in self.sections for figure in section.figures]


def tabulate(rows: Iterable[Row], columns: Columns, labels: int = 1, source: str = "") -> Table:
    """A table with a line for each row."""
    cells = [[_cell(row, column) for column in columns.values()] for row in rows]
    return Table(list(columns), cells, labels=labels, source=source)


def _cell(row: Row, column: str | Callable[[Row], object]) -> str:
    value = row[column] if isinstance(column, str) else column(row)
    return f"{value:,}" if isinstance(value, int) else str(value)
