"""The cells that a workbook shows as percentages. It stores 71% as 0.71, which is all that the reader gives."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element, iterparse

BUILT_IN_PERCENT_FORMATS = {"9", "10"}
_LITERAL_TEXT = re.compile(r'"[^"]*"|\\.')  # in a format, a percent sign here does not multiply the number
_OPEN_DOCUMENT = "{urn:oasis:names:tc:opendocument:xmlns:"


def percent_cells(archive: zipfile.ZipFile) -> set[tuple[int, float]]:
    """The row number and the stored value of each such cell, in any sheet."""
    names = archive.namelist()
    if "content.xml" in names:
        return set(_in_open_document(archive.open("content.xml")))
    styles = _percent_styles(archive.open("xl/styles.xml")) if "xl/styles.xml" in names else set()
    sheets = [name for name in names if re.fullmatch(r"xl/worksheets/[^/]+\.xml", name)] if styles else []
    return {cell for name in sheets for cell in _in_excel_sheet(archive.open(name), styles)}


def _elements(stream: IO[bytes], *tags: str) -> Iterator[Element]:
    """Each element with one of these tags, whatever its namespace. It is emptied afterwards, to save memory."""
    for _, element in iterparse(stream):
        if element.tag.rpartition("}")[2] in tags:
            yield element
            element.clear()


def _percent_styles(stream: IO[bytes]) -> set[str]:
    formats, styles = set(BUILT_IN_PERCENT_FORMATS), set()
    for listing in _elements(stream, "numFmts", "cellXfs"):
        for place, entry in enumerate(listing):
            if "%" in _LITERAL_TEXT.sub("", entry.get("formatCode", "")):
                formats.add(entry.get("numFmtId", ""))
            if listing.tag.endswith("cellXfs") and entry.get("numFmtId") in formats:
                styles.add(str(place))
    return styles


def _in_excel_sheet(stream: IO[bytes], styles: set[str]) -> Iterator[tuple[int, float]]:
    number = 0
    for row in _elements(stream, "row"):
        number = int(row.get("r", number + 1))
        for cell in row:
            if cell.get("s", "0") in styles and cell.get("t", "n") == "n" and (value := cell.findtext("{*}v")):
                yield number, float(value)


def _in_open_document(stream: IO[bytes]) -> Iterator[tuple[int, float]]:
    office, table = f"{_OPEN_DOCUMENT}office:1.0}}", f"{_OPEN_DOCUMENT}table:1.0}}"
    number = 1
    for element in _elements(stream, "table-row", "table"):
        if element.tag == f"{table}table":
            number = 1
            continue
        for cell in element:
            if cell.get(f"{office}value-type") == "percentage":
                yield number, float(cell.get(f"{office}value", "nan"))
        number += int(element.get(f"{table}number-rows-repeated", 1))
