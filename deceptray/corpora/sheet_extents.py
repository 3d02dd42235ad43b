"""How far a workbook's sheets reach.

The reader sets memory aside for every cell from the first to the farthest, so one stray cell can ask for 500 GB. That
aborts the process, and so has to be seen beforehand.
"""

import posixpath
import re
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import IO
from xml.etree.ElementTree import Element

from deceptray.corpora.sheet_xml import OFFICE, TABLE, elements, excel_rows, open_document_rows

# The record with which each sheet of the old binary format declares its first and last row and column.
_DIMENSIONS = re.compile(rb"\x00\x02\x0e\x00(..\x00\x00..[\x00\x01]\x00.\x00.[\x00\x01])\x00\x00", re.DOTALL)
_USUAL_CELL_BYTES = 14  # in that format, where the file's size is all that tells how many cells are filled


@dataclass
class Extent:
    """The last row and the last column of a sheet that hold a value."""

    rows: int = 0
    columns: int = 0
    filled: int = 0  # cells, as far as the file spells each of them out

    @property
    def cells(self) -> int:
        """How many there are from A1 to that row and column."""
        return self.rows * self.columns

    @property
    def last_column(self) -> str:
        """Its letters."""
        letters, number = "", self.columns
        while number:
            number, place = divmod(number - 1, len(ascii_uppercase))
            letters = ascii_uppercase[place] + letters
        return letters

    def include(self, row: int, column: int, filled: int) -> None:
        """Take in a row with so many values, of which the last stands in this column."""
        self.rows, self.columns, self.filled = max(self.rows, row), max(self.columns, column), self.filled + filled


def of_excel(archive: zipfile.ZipFile, sheets: Sequence[str]) -> dict[str, Extent]:
    """Of these sheets of an .xlsx file. The size that a sheet declares is often wrong, so its cells are looked at."""
    parts = {name.replace("\\", "/").lower(): name for name in archive.namelist()}

    def linked_from(part: str) -> Iterator[tuple[Element, str]]:
        """Each link in this part of the archive, with the part to which it leads."""
        folder, name = posixpath.split(part)
        for link in elements(archive.open(parts[posixpath.join(folder, "_rels", f"{name}.rels")]), "Relationship"):
            yield link, posixpath.normpath(posixpath.join("/", folder, link.get("Target", ""))).lstrip("/").lower()

    book = {link.get("Type", "").rpartition("/")[2]: part for link, part in linked_from("")}["officeDocument"]
    by_id = {link.get("Id"): part for link, part in linked_from(book)}
    extents = {}
    for sheet in elements(archive.open(parts[book]), "sheet"):
        if (name := sheet.get("name", "")) in sheets:
            link_id = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            extents[name] = _of_excel_sheet(archive.open(parts[by_id[link_id]]))
    return extents


def _of_excel_sheet(stream: IO[bytes]) -> Extent:
    extent = Extent()
    for number, row in excel_rows(stream):
        if filled := [place for place, cell in enumerate(row) if len(cell)]:  # the others have only a format
            extent.include(number, _excel_column(row, filled[-1]), len(filled))
    return extent


def _excel_column(row: Element, place: int) -> int:
    """The column of a row's cell. One without an address follows the cell before it."""
    for earlier in range(place, -1, -1):
        if address := row[earlier].get("r"):
            column = 0
            for letter in address.upper().rstrip("0123456789"):
                column = len(ascii_uppercase) * column + ascii_uppercase.index(letter) + 1
            return column + place - earlier
    return place + 1


def of_open_document(archive: zipfile.ZipFile) -> dict[str, Extent]:
    """Of every sheet of an .ods file."""
    extents: dict[str, Extent] = defaultdict(Extent)
    for sheet, numbers, row in open_document_rows(archive.open("content.xml")):
        if filled := list(_filled_columns(row)):
            extents[sheet].include(numbers.stop - 1, filled[-1], len(filled))
    return extents


def _filled_columns(row: Element) -> Iterator[int]:
    column = 0
    for cell in row:
        column += int(cell.get(f"{TABLE}number-columns-repeated", 1))
        if cell.get(f"{OFFICE}value-type") or cell.get(f"{TABLE}formula"):
            yield column


def of_binary(content: bytes) -> dict[str, Extent]:
    """Of every sheet of an .xls file, by its number. These are as declared, so cells with only a format count too."""
    records = _DIMENSIONS.findall(content)
    extents = {}
    for number, record in enumerate(records, 1):
        _, rows, _, columns = struct.unpack("<IIHH", record)
        extents[str(number)] = Extent(rows, columns, filled=len(content) // _USUAL_CELL_BYTES // len(records))
    return extents
