"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Any
from xml.etree.ElementTree import ParseError

from deceptray.corpora.columns import plain
from deceptray.corpora.grids import HEADER_WITHIN, find_header, read_grid
from deceptray.corpora.limits import LARGEST_WORKBOOK
from deceptray.corpora.percentages import percent_cells
from deceptray.corpora.reading import Reading, Row
from deceptray.errors import InputError, some


def read_workbook(stream: IO[bytes], reading: Reading, name: str) -> Iterator[Row]:
    """The sheet that is set, or else the only one that has the columns."""
    sheets = _sheets(stream, reading, name)
    headers = {sheet: find_header(rows[:HEADER_WITHIN], reading.wanted) for sheet, rows in sheets.items()}
    fitting = [sheet for sheet, (likeness, _) in headers.items() if likeness.wanted_columns]
    if len(fitting) > 1:
        raise InputError(f"{name}: the sheets {some(fitting)} all have the columns. Set {reading.section}.sheet.")
    sheet = fitting[0] if fitting else max(sheets, key=lambda sheet: len(sheets[sheet]))
    _, header = headers[sheet]
    where = f"{name}, sheet {sheet}"
    rows = read_grid(enumerate(sheets[sheet], 1), header, reading, file=name, where=where)
    return _without_percentages(rows, stream, reading.as_shown, where) if reading.as_shown else rows


def _without_percentages(rows: Iterator[Row], stream: IO[bytes], roles: Sequence[str], where: str) -> Iterator[Row]:
    """Refuse a cell of these roles that shows 71% and would be read as 0.71."""
    percentages = None  # the old binary format's are not known, so there any number with decimals may be one
    if zipfile.is_zipfile(stream):
        with zipfile.ZipFile(stream) as archive:
            try:
                percentages = {(number, round(value, 6)) for number, value in percent_cells(archive)}
            except (ParseError, ValueError) as error:
                raise InputError(f"{where}: not a readable workbook ({error}).") from None
    for number, cells in rows:
        for role in roles:
            cell = cells.get(role) or ""
            if not re.fullmatch(r"-?\d+(\.\d+)?", cell):
                continue
            if percentages is None and "." in cell:
                raise InputError(f"{where}, row {number}: {cell} may stand for a percentage. Save the file as .xlsx.")
            if (number, round(float(cell), 6)) in (percentages or ()):
                raise InputError(
                    f"{where}, row {number}: a cell shows {100 * float(cell):g}% but holds {cell}, which no completion "
                    "would match. Format it as text and type it again."
                )
        yield number, cells


def _sheets(stream: IO[bytes], reading: Reading, name: str) -> dict[str, list[tuple[Any, ...]]]:
    import fastexcel

    try:
        if zipfile.is_zipfile(stream):
            with zipfile.ZipFile(stream) as archive:
                if sum(part.file_size for part in archive.infolist()) > LARGEST_WORKBOOK:
                    raise InputError(f"{name}: unzips past the limit of {LARGEST_WORKBOOK:,} bytes. Save it as CSV.")
        stream.seek(0)
        book = fastexcel.read_excel(stream.read())
        names = book.sheet_names
        if (sheet := reading.table.sheet) is not None:
            by_number = names[int(sheet) - 1 : int(sheet)] if sheet.isdecimal() else []
            names = [each for each in names if plain(each) == plain(sheet)] or by_number
            if not names:
                raise InputError(f"{reading.section}.sheet: {name} has only {some(book.sheet_names, most=20)}.")
        options: dict[str, Any] = {"header_row": None, "skip_rows": 0, "dtypes": "string"}
        return {each: book.load_sheet(each, **options).to_polars().rows() for each in names}
    except (fastexcel.FastExcelError, zipfile.BadZipFile) as error:
        raise InputError(f"{name}: not a readable workbook ({str(error).splitlines()[0]}).") from None
