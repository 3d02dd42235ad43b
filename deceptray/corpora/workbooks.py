"""Excel and OpenDocument workbooks."""

import zipfile
from collections.abc import Iterator
from typing import IO, Any

from deceptray.corpora.columns import plain
from deceptray.corpora.grids import HEADER_WITHIN, find_header, read_grid
from deceptray.corpora.limits import LARGEST_WORKBOOK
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
    return read_grid(enumerate(sheets[sheet], 1), header, reading, file=name, where=f"{name}, sheet {sheet}")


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
