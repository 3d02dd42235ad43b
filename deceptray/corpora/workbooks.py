"""Excel and OpenDocument workbooks."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple
from xml.etree.ElementTree import ParseError

import polars as pl

from deceptray.corpora import limits, sheet_extents
from deceptray.corpora.columns import plain
from deceptray.corpora.grids import HEADER_WITHIN, Cells, find_header, read_grid
from deceptray.corpora.limits import LARGEST_WORKBOOK
from deceptray.corpora.percentages import percent_cells
from deceptray.corpora.reading import Reading, Row
from deceptray.errors import InputError, some


class Sheet(NamedTuple):
    """A sheet without its empty rows and columns."""

    numbers: list[int]  # of the rows that are left
    cells: pl.DataFrame

    def rows(self) -> Iterator[Cells]:
        """Each with its number."""
        return zip(self.numbers, self.cells.iter_rows(), strict=True)


def read_workbook(stream: IO[bytes], reading: Reading, name: str) -> Iterator[Row]:
    """The sheet that is set, or else the only one that has the columns."""
    sheets = _sheets(stream, reading, name)
    headers = {
        sheet: find_header(own.cells.head(HEADER_WITHIN).rows(), reading.wanted) for sheet, own in sheets.items()
    }
    fitting = [sheet for sheet, (likeness, _) in headers.items() if likeness.wanted_columns]
    if len(fitting) > 1:
        raise InputError(f"{name}: the sheets {some(fitting)} all have the columns. Set {reading.section}.sheet.")
    sheet = fitting[0] if fitting else max(sheets, key=lambda sheet: len(sheets[sheet].numbers))
    _, header = headers[sheet]
    where = f"{name}, sheet {sheet}"
    rows = read_grid(sheets[sheet].rows(), header, reading, file=name, where=where)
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


def _sheets(stream: IO[bytes], reading: Reading, name: str) -> dict[str, Sheet]:
    """The reader loads an .xlsx file's sheets as they are asked for, and the other formats' as it opens the file."""
    import fastexcel

    stream.seek(0)
    content = stream.read()
    try:
        archive = zipfile.ZipFile(stream) if zipfile.is_zipfile(stream) else None
        if archive is None:
            _refuse_stray_cells(sheet_extents.of_binary(content), name)
        elif sum(part.file_size for part in archive.infolist()) > LARGEST_WORKBOOK:
            raise InputError(f"{name}: unzips past the limit of {LARGEST_WORKBOOK:,} bytes. Save it as CSV.")
        elif "content.xml" in archive.namelist():
            _refuse_stray_cells(sheet_extents.of_open_document(archive), name)
        book = fastexcel.read_excel(content)
        names = _chosen(book.sheet_names, reading, name)
        if archive is not None and "content.xml" not in archive.namelist():
            advice = f" If the table is on another sheet, set {reading.section}.sheet." if len(names) > 1 else ""
            _refuse_stray_cells(sheet_extents.of_excel(archive, names), name, advice)
        options: dict[str, Any] = {"header_row": None, "skip_rows": 0, "dtypes": "string"}
        return {each: _without_empty_cells(book.load_sheet(each, **options).to_polars()) for each in names}
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, ParseError, KeyError, ValueError) as error:
        raise InputError(f"{name}: not a readable workbook ({str(error).splitlines()[0]}).") from None


def _chosen(sheets: list[str], reading: Reading, name: str) -> list[str]:
    """The sheet that is set, by its name or its number, or else all."""
    if (sheet := reading.table.sheet) is None:
        return sheets
    by_number = sheets[int(sheet) - 1 : int(sheet)] if sheet.isdecimal() else []
    chosen = [each for each in sheets if plain(each) == plain(sheet)] or by_number
    if not chosen:
        raise InputError(f"{reading.section}.sheet: {name} has only {some(sheets, most=20)}.")
    return chosen


def _refuse_stray_cells(extents: dict[str, sheet_extents.Extent], name: str, advice: str = "") -> None:
    filled = sum(extent.filled for extent in extents.values())
    most = max(limits.ALWAYS_SPANNED, limits.MOST_SPANNED_PER_VALUE * filled)
    if sum(extent.cells for extent in extents.values()) > most:
        sheet, extent = max(extents.items(), key=lambda item: item[1].cells - item[1].filled)
        raise InputError(
            f"{name}, sheet {sheet}: reaches to row {extent.rows} and column {extent.last_column}, which takes the "
            f"workbook past the limit of {most:,} cells, empty ones included. Delete any stray cell there, or copy the "
            f"table into a new file and save that as CSV.{advice}"
        )


def _without_empty_cells(cells: pl.DataFrame) -> Sheet:
    columns = [column for column in cells if column.null_count() < len(column)]
    if not columns:
        return Sheet([], pl.DataFrame())
    cells = pl.DataFrame(columns)
    is_filled = cells.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return Sheet((is_filled.arg_true() + 1).to_list(), cells.filter(is_filled))
