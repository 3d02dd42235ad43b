"""A report in a few lines, for the terminal and for notebooks."""

from collections.abc import Collection, Iterable
from itertools import takewhile
from typing import Literal

import polars as pl
from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from deceptray.errors import printable
from deceptray.reporting.parts import Report, Section, Table
from deceptray.reporting.provenance import banners
from deceptray.reporting.wording import counted
from deceptray.storage.results import Result

WIDTH_IN_A_LOG = 120
SHORT_CELL = 24  # characters
GAP = 2  # between two columns
Block = str | Table


def summary(result: Result, report: Report, on_screen: Collection[str] = ()) -> list[Block]:
    """The sections that ask to be in the terminal, then the finding with its cautions, then the banners.

    Each message stands once. Those that are `on_screen` already, since the run said them as it went, are only counted.
    """
    blocks: list[Block] = [" · ".join(filter(None, [report.title, report.subtitle]))]
    for section in report.sections:
        if section and section.in_terminal and not section.quotes_texts:
            blocks += ["", f"{section.title}:", *_blocks(section)]
    if len(blocks) > 1:
        blocks += ["", f"{report.finding.title}:"]
    blocks += _blocks(report.finding)
    shown: list[Block] = []
    for block in [*blocks, *banners(result, report)]:
        if isinstance(block, Table) or not block or block not in shown:
            shown.append(block)
    if earlier := [block for block in shown if isinstance(block, str) and block in on_screen]:
        shown = [block for block in shown if block not in earlier]
        shown.append(f"Read this result with the {counted(len(earlier), 'warning')} that the run printed above.")
    return shown


def _blocks(section: Section) -> list[Block]:
    blocks: list[Block] = []
    for table in section.tables:
        blocks += [table, table.note] if table.note else [table]
    return [*blocks, *section.findings, *section.cautions]


def show(blocks: Iterable[Block]) -> None:
    """Print to stdout. Nothing in a user's text is taken for markup."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    if not console.is_terminal:
        console.width = WIDTH_IN_A_LOG
    for block in blocks:
        if isinstance(block, str):
            console.print(printable(block))
        else:
            for columns in _columns_that_fit(block, console.width):
                console.print(_for_rich(block, columns, console.width))


def _least_width(table: Table, column: int) -> int:
    """What keeps a short cell, and each word of the header, on one line."""
    widest = max(len(row[column]) for row in table.printed())
    return min(SHORT_CELL, max(widest, *map(len, table.headers[column].split(" "))))


def _columns_that_fit(table: Table, console_width: int) -> list[list[int]]:
    """A table that is too wide is shown in parts, each with the leading columns that name its rows."""
    needs = [_least_width(table, column) + GAP for column in range(len(table.headers))]
    naming = list(takewhile(lambda column: table.headers[column] in table.text_headers, range(len(needs))))
    parts = [naming]
    for column in range(len(naming), len(needs)):
        is_full = sum(needs[each] for each in (*parts[-1], column)) + GAP > console_width
        if is_full and parts[-1] != naming:
            parts.append(naming)
        parts[-1] = [*parts[-1], column]
    return parts


def _for_rich(table: Table, columns: list[int], console_width: int) -> RichTable:
    shown, rows = RichTable(box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1)), table.printed()
    widest = {column: max(len(row[column]) for row in rows) for column in columns}
    is_tight = sum(max(widest[each], len(table.headers[each])) + GAP for each in columns) + GAP > console_width
    for column in columns:
        header = table.headers[column]
        justify: Literal["left", "right"] = "left" if header in table.text_headers else "right"
        # Headers give way first, so that a name or a number stays on one line. Long texts share the room that is left.
        width = _least_width(table, column) if is_tight and widest[column] <= SHORT_CELL else None
        shown.add_column(printable(header), justify=justify, overflow="fold", width=width)
    for row in rows:
        shown.add_row(*(printable(row[column]) for column in columns))
    return shown


def describe_work(stages: pl.DataFrame) -> list[str]:
    """A line for each stage of a dry run."""
    lines = []
    for stage in stages.iter_rows(named=True):
        if "tokens" not in stage:  # work without a model
            lines.append(f"{stage['stage']}: {stage['rows']:,} rows.")
            continue
        if "steps" in stage:
            parts = f"{stage['steps']:,} steps"
        else:
            parts = f"{stage['shards']:,} shards, {stage['shards_to_do']:,} to do"
        lines.append(
            f"{stage['stage']}: {stage['rows']:,} rows, {stage['tokens']:,} tokens, {parts}. Output about "
            f"{stage['output_bytes'] / 1e6:,.1f} MB. The model's weights need {stage['model_bytes'] / 1e9:,.2f} GB."
        )
        if "training_bytes" in stage:
            lines.append(f"Training needs {stage['training_bytes'] / 1e9:,.2f} GB beside them.")
    return lines
