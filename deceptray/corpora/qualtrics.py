"""Qualtrics puts each question's wording under the header, and in CSV files a row of its own ids under that."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from deceptray.corpora.reading import Reading, Row

REASON = "the row belongs to Qualtrics' header"
OWN_COLUMNS = {"StartDate": "Start Date", "RecordedDate": "Recorded Date", "ResponseId": "Response ID"}  # with wordings
IMPORT_ID = '{"ImportId"'


def is_wording_row(headers: Sequence[Any], cells: Sequence[Any]) -> bool:
    """Whether one of Qualtrics' own columns holds its wording here."""
    return any(cell and OWN_COLUMNS.get(header) == cell for header, cell in zip(headers, cells, strict=False))


def without_import_ids(rows: Iterator[Row], reading: Reading, file: str) -> Iterator[Row]:
    """The rows without that of the ids, and without the wording above it, in whichever format they were saved."""
    top = list(islice(rows, 2))
    extra = 0
    for count, (_, cells) in enumerate(top, 1):
        if any(isinstance(cell, str) and cell.startswith(IMPORT_ID) for cell in cells.values()):
            extra = count
    reading.left_out.add(REASON, [(file, number) for number, _ in top[:extra]])
    return chain(top[extra:], rows)
