"""What a report is made of. Every string here is plain text, which each way of showing it escapes."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
import polars as pl

from deceptray.reporting.charts import Chart
from deceptray.reporting.values import Cell, is_text, number_parts, printed
from deceptray.storage.results import Result

FULL_COLOUR_FROM = 0.95  # the quantile of the tokens' distances from the middle
Row = dict[str, Any]  # of a stored table, by column


def stored_rows(result: Result, table: str, **where: object) -> list[Row]:
    """A stored table's rows that have these values. There are none if the run has no such table."""
    rows = result[table].to_dicts() if table in result else []
    return [row for row in rows if all(row[column] == value for column, value in where.items())]


@dataclass(frozen=True)
class Table:
    """Rows of cells, by header. A column holds either words or numbers, so that a spreadsheet can compute with it."""

    rows: Sequence[Mapping[str, Any]]  # each value is a `Cell`
    source: str = ""  # the stored table that it is drawn from
    note: str = ""  # what must be read with it, wherever it is shown

    def __post_init__(self) -> None:
        for header in self.text_headers:
            if any(map(number_parts, self.column(header))):
                raise TypeError(f"The column {header!r} holds both words and numbers.")

    @property
    def headers(self) -> list[str]:
        """In the order in which the rows first have them."""
        return list(dict.fromkeys(header for row in self.rows for header in row))

    @property
    def text_headers(self) -> list[str]:
        """Those of the columns that hold words."""
        return [header for header in self.headers if any(map(is_text, self.column(header)))]

    def column(self, header: str) -> list[Cell]:
        """A row that lacks the header has a missing number there."""
        return [row.get(header) for row in self.rows]

    def printed(self) -> list[tuple[str, ...]]:
        """Each row's cells as they are shown."""
        return list(zip(*(map(printed, self.column(header)) for header in self.headers), strict=True))


@dataclass(frozen=True)
class Figure:
    """A chart with its caption. It is also stored as figures/NAME.svg and .pdf."""

    name: str
    chart: Chart
    caption: str


@dataclass(frozen=True)
class Highlighted:
    """A text in pieces, each with a strength from −1, which is drawn blue, to 1, which is drawn red."""

    title: str
    pieces: Sequence[tuple[str, float]]


def shaded(texts: Sequence[tuple[str, Sequence[str], Sequence[float | None]]], middle: float) -> list[Highlighted]:
    """Each title, pieces and scores on one scale, on which `middle` has no colour. Nor has a piece without a score."""
    distances = [np.array(scores, float) - middle for _, _, scores in texts]
    full = np.nanquantile(np.abs(np.concatenate(distances)), FULL_COLOUR_FROM) if texts else 0
    strengths = [np.nan_to_num(np.clip(own / (full or 1), -1, 1)).tolist() for own in distances]
    return [
        Highlighted(title, list(zip(pieces, own, strict=True)))
        for (title, pieces, _), own in zip(texts, strengths, strict=True)
    ]


@dataclass(frozen=True)
class Section:
    """One part of a report. On the page, all but the finding are folded away until the reader opens them."""

    title: str
    _: KW_ONLY
    key: str = ""  # its anchor, and the name of its files in tables/; by default made from the title
    findings: Sequence[str] = ()  # sentences that are computed from the numbers
    figures: Sequence[Figure] = ()
    reading: str = ""  # how to read it
    cautions: Sequence[str] = ()
    tables: Sequence[Table] = ()
    items: Sequence[str] = ()  # a bulleted list
    listings: Mapping[str, str] = field(default_factory=dict)  # preformatted text, by heading
    highlights: Sequence[Highlighted] = ()
    is_open: bool = False  # whether the page shows it unfolded
    comes_first: bool = False  # whether the page shows it, unfolded, even before the finding
    is_minor: bool = False  # neighbouring minor sections are folded away together, under one heading
    for_paper: bool = False  # whether its tables are stored as LaTeX too, as the finding's always are
    in_terminal: bool = False  # whether the terminal and notebooks show it too, as they do the finding
    quotes_texts: bool = False  # if so, it is left out unless `report.show_text` is set

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", self.key or re.sub(r"\W+", "-", self.title.lower()).strip("-"))
        object.__setattr__(self, "tables", [table for table in self.tables if table.rows])

    def prose(self) -> str:
        """All that deceptray itself says here, without the cells and listings that may hold a user's text."""
        captions = [figure.caption for figure in self.figures]
        headers = [header for table in self.tables for header in table.headers]
        return " ".join([self.title, *self.findings, *captions, self.reading, *self.cautions, *headers, *self.items])


@dataclass(frozen=True)
class Report:
    """All that a study says of one run. What every report says, such as how to reproduce the run, is added to it."""

    title: str
    finding: Section
    sections: Sequence[Section | None] = ()  # one that does not apply is None
    _: KW_ONLY
    subtitle: str = ""
    banners: Sequence[str] = ()  # cautions that stand above everything
    limits: Sequence[str] = ()  # what the numbers do not show
    methods: Sequence[str] = ()  # the study's own sentences of the methods paragraph
    listings: Mapping[str, str] = field(default_factory=dict)  # shown after the run's settings, by heading
    # Tables that are too long to show, by their name in tables/. They are made only when the page is stored.
    exports: Mapping[str, Callable[[], pl.DataFrame]] = field(default_factory=dict)
