"""Walk through the XML of a workbook's sheets, for what the library that reads their values does not tell."""

from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element, iterparse

OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def elements(stream: IO[bytes], *tags: str) -> Iterator[Element]:
    """Each element with one of these tags, whatever its namespace. It is emptied afterwards, to save memory."""
    for _, element in iterparse(stream):
        if element.tag.rpartition("}")[2] in tags:
            yield element
            element.clear()


def excel_rows(stream: IO[bytes]) -> Iterator[tuple[int, Element]]:
    """Each row of one sheet, with its number."""
    number = 0
    for row in elements(stream, "row"):
        number = int(row.get("r", number + 1))
        yield number, row


def open_document_rows(stream: IO[bytes]) -> Iterator[tuple[str, range, Element]]:
    """Each row of every sheet, with the sheet's name and the row's numbers. Equal rows in a run are saved as one."""
    sheet, number = "", 1
    for event, element in iterparse(stream, ("start", "end")):
        if event == "start" and element.tag == f"{TABLE}table":
            sheet, number = element.get(f"{TABLE}name", ""), 1
        elif event == "end" and element.tag == f"{TABLE}table-row":
            numbers = range(number, number + int(element.get(f"{TABLE}number-rows-repeated", 1)))
            yield sheet, numbers, element
            number = numbers.stop
            element.clear()
