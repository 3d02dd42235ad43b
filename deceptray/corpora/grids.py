"""Tables that are rows of cells under a header, as in a spreadsheet. The header need not be the first row."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from deceptray.corpora.columns import Wanted, header_score, locate, plain
from deceptray.corpora.missing_columns import require
from deceptray.corpora.nested import wanted_paths
from deceptray.corpora.reading import Reading, Row
from deceptray.corpora.records import Layout, read_records
from deceptray.corpora.surveys import Survey
from deceptray.errors import InputError

HEADER_WITHIN = 100  # rows
LONGEST_HEADER = 40  # characters; a longer cell is more likely a title or a text
Cells = tuple[int, Sequence[Any]]  # a row's number, and its cells


class Likeness(NamedTuple):
    """How much a row looks like the header. An earlier field outweighs all later ones."""

    wanted_columns: int  # 0 unless it names all that are required
    names_any_column: bool
    short_cells: int


def find_header(rows: Sequence[Sequence[Any]], wanted: Wanted) -> tuple[Likeness, int]:
    """The row that is most like the header: how much it is, and its index."""
    wanted_names = {header for column in wanted.values() for header in column.headers}
    longest = 2 * max(LONGEST_HEADER, *map(len, wanted_names))
    likenesses = []
    for row in rows:
        cells = {plain(cell) for cell in row if cell and len(cell) <= longest}
        likeness = Likeness(
            wanted_columns=header_score(list(cells), wanted),
            names_any_column=bool(cells & wanted_names),
            short_cells=sum(0 < len(cell) < LONGEST_HEADER for cell in cells),
        )
        likenesses.append(likeness)
    best = max(likenesses, default=Likeness(0, False, 0))
    return best, likenesses.index(best) if likenesses else 0


def read_grid(
    rows: Iterator[Cells], header: int, reading: Reading, *, file: str, where: str, mend: str = "", hint: str = ""
) -> Iterator[Row]:
    """The rows below the one with the index `header`. `mend` is the advice for a ragged row, where there can be one."""
    headers = next(islice(rows, header, None), (0, ()))[1]
    whole = _whole_rows(rows, headers, reading, file, where, mend)
    if wanted_paths(headers, reading.wanted):  # which only the cells can show to be there
        locate(headers, reading.wanted, where)  # refuses a header that is there twice
        yield from read_records(
            ((number, dict(zip(headers, cells, strict=False))) for number, cells in whole), reading, file
        )
    else:
        layout = Layout(headers, require(headers, reading, where, hint), reading)
        yield from ((number, layout.by_role(cells)) for number, cells in whole)


def _whole_rows(
    rows: Iterator[Cells], headers: Sequence[Any], reading: Reading, file: str, where: str, mend: str
) -> Iterator[Cells]:
    width = max((index for index, name in enumerate(headers) if plain(name)), default=0) + 1
    survey = Survey(headers)
    for number, cells in rows:
        # In a workbook a cell beside the table is a note. In delimited text it shows that the row was split wrongly.
        if cells == headers or not any(cell and cell.strip() for cell in (cells if mend else cells[:width])):
            continue
        if reason := survey.why_left_out(cells):
            reading.left_out.add(reason, [(file, number)])
            continue
        if len(cells) < width or any(cell.strip() for cell in cells[width:] if mend):
            raise InputError(f"{where}, row {number}: has {len(cells)} cells under {width} headers. {mend}.")
        yield number, cells
