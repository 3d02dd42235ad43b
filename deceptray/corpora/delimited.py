"""CSV and its relatives."""

import csv
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, Any

from deceptray.corpora.grids import HEADER_WITHIN, Cells, find_header, read_grid
from deceptray.corpora.limits import LONGEST_TEXT, MOST_COLUMNS
from deceptray.corpora.problems import text_too_long
from deceptray.corpora.reading import Reading, Row
from deceptray.errors import InputError

# A line within a cell that has one of these in another column's place is more likely a row than prose.
LABEL_WORDS = {"lie", "truth", "deceptive", "truthful", "honest", "dishonest", "true", "false", "0", "1"}


def read_delimited(text: IO[str], reading: Reading, name: str, suffix: str) -> Iterator[Row]:
    """Unless a separator is set, it is the one that gives the best header."""
    csv.field_size_limit(max(LONGEST_TEXT, csv.field_size_limit()))
    section = reading.section
    headers = {}
    for separator in reading.table.separator or ("\t" if suffix == ".tsv" else "") + ",;\t|":
        top = [cells[:MOST_COLUMNS] for _, cells in islice(_rows(text, reading, separator), HEADER_WITHIN)]
        headers[separator] = find_header(top, reading.wanted)
    separator = max(headers, key=lambda separator: headers[separator][0])

    likeness, header = headers[separator]
    hint = f", {section}.separator or {section}.encoding" if likeness.short_cells < 2 else ""
    if suffix == ".txt" and section == "corpus":
        hint += ". If each file is one statement, and its folder's name the label, set corpus.folders=label instead"
    rows = _checked_rows(text, reading, separator, name)
    return read_grid(rows, header, reading, file=name, where=name, mend=_advice(section), hint=hint)


def _advice(section: str) -> str:
    return f"Mend it, or set {section}.separator, {section}.quote (`none` if nothing is quoted) or {section}.escape"


def _reader(text: IO[str], reading: Reading, separator: str, strict: bool) -> Any:
    table = reading.table
    style: dict[str, Any] = {"quoting": csv.QUOTE_NONE} if table.quote == "none" else {"quotechar": table.quote}
    text.seek(0)
    return csv.reader(
        text, delimiter=separator, strict=strict, skipinitialspace=separator != " ", escapechar=table.escape, **style
    )


def _rows(text: IO[str], reading: Reading, separator: str) -> Iterator[Cells]:
    """As far as they can be read with this separator, which may be the wrong one."""
    try:
        yield from enumerate(_reader(text, reading, separator, strict=False), 1)
    except csv.Error:
        return


def _checked_rows(text: IO[str], reading: Reading, separator: str, name: str) -> Iterator[Cells]:
    section, number = reading.section, 0
    try:
        for number, cells in enumerate(_reader(text, reading, separator, strict=True), 1):
            if len(cells) > MOST_COLUMNS:
                raise InputError(f"{name}, row {number}: has more cells than the limit of {MOST_COLUMNS:,}.")
            if "quote" not in reading.table.model_fields_set and (joined := _rows_joined(cells, separator)):
                raise InputError(
                    f"{name}, row {number}: a quote seems to join rows {number} to {number + joined - 1} into one "
                    f"cell. Set {section}.quote=none, or {section}.quote='\"' if it is one cell."
                )
            yield number, cells
    except csv.Error as error:
        if "field limit" in str(error):
            raise text_too_long(
                f"{name}, row {number + 1}", " A quote that is never closed has that effect too."
            ) from None
        raise InputError(f"{name}, row {number + 1}: broken quoting ({error}). {_advice(section)}.") from None


def _rows_joined(cells: Sequence[str], separator: str) -> int:
    """How many lines a row has, if each of them could be a whole row; and else 0."""
    broken = [index for index, cell in enumerate(cells) if "\n" in cell or "\r" in cell]
    if separator == " " or len(cells) < 2 or len(broken) != 1 or cells[broken[0]].endswith(("\n", "\r")):
        return 0
    lines = separator.join(cells).splitlines()
    rows = [[part.strip().lower() for part in line.split(separator)] for line in lines if line.strip()]
    if any(len(row) < len(cells) for row in rows):
        return 0
    if separator != "," and all(len(row) == len(cells) for row in rows):
        return len(lines)
    # Prose has commas too, so another row must also look like this one in a column before or after the text.
    for place in (*range(broken[0]), *range(broken[0] + 1 - len(cells), 0)):
        others = rows[1:] if place >= 0 else rows[:-1]
        if any(
            row[place] and (row[place] == cells[place].strip().lower() or row[place] in LABEL_WORDS) for row in others
        ):
            return len(lines)
    return 0
