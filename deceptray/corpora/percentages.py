"""The cells that a workbook shows as percentages. It stores 71% as 0.71, which is all that the reader gives."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO

from deceptray.corpora.sheet_xml import OFFICE, elements, excel_rows, open_document_rows

BUILT_IN_PERCENT_FORMATS = {"9", "10"}
_LITERAL_TEXT = re.compile(r'"[^"]*"|\\.')  # in a format, a percent sign here does not multiply the number


def percent_cells(archive: zipfile.ZipFile) -> set[tuple[int, float]]:
    """The row number and the stored value of each such cell, in any sheet."""
    names = archive.namelist()
    if "content.xml" in names:
        return set(_in_open_document(archive.open("content.xml")))
    styles = _percent_styles(archive.open("xl/styles.xml")) if "xl/styles.xml" in names else set()
    sheets = [name for name in names if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)] if styles else []
    return {cell for name in sheets for cell in _in_excel_sheet(archive.open(name), styles)}


def _percent_styles(stream: IO[bytes]) -> set[str]:
    formats, styles = set(BUILT_IN_PERCENT_FORMATS), set()
    for listing in elements(stream, "numFmts", "cellXfs"):
        for place, entry in enumerate(listing):
            if "%" in _LITERAL_TEXT.sub("", entry.get("formatCode", "")):
                formats.add(entry.get("numFmtId", ""))
            if listing.tag.endswith("cellXfs") and entry.get("numFmtId") in formats:
                styles.add(str(place))
    return styles


def _in_excel_sheet(stream: IO[bytes], styles: set[str]) -> Iterator[tuple[int, float]]:
    for number, row in excel_rows(stream):
        for cell in row:
            if cell.get("s", "0") in styles and cell.get("t", "n") == "n" and (value := cell.findtext("{*}v")):
                yield number, float(value)


def _in_open_document(stream: IO[bytes]) -> Iterator[tuple[int, float]]:
    for _, numbers, row in open_document_rows(stream):
        for cell in row:
            if cell.get(f"{OFFICE}value-type") == "percentage":
                yield numbers.start, float(cell.get(f"{OFFICE}value", "nan"))
