"""A stray cell far from the table never fills the memory. benchmarks/limits.py measures that."""

import io
import re
import struct
import zipfile

import pytest
import xlsxwriter

from deceptray import InputError
from tests.corpora.reading import corpus, rows_of
from tests.saving import write

TABLE = [["text", "label"], ["a", "lie"], ["b", "truth"]]
READ = [("a", 3), ("b", 4)]
OASIS = "urn:oasis:names:tc:opendocument:xmlns"


def excel(cell, sheet="Data", value="x"):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data) as book:
        sheets = {name: book.add_worksheet(name) for name in ("Notes", "Data")}
        for index, row in enumerate(TABLE, 1):
            sheets["Data"].write_row(index, 0, row)
        sheets["Notes"].write("A1", "read me")
        sheets[sheet].write(cell, value, book.add_format({"bold": True}))
    return data.getvalue()


def zipped(parts):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return data.getvalue()


def rewritten(content, pattern, replacement):
    archive = zipfile.ZipFile(io.BytesIO(content))
    return zipped({name: re.sub(pattern, replacement, archive.read(name)) for name in archive.namelist()})


def open_document(rows_between, columns_between, value="x"):
    """As LibreOffice saves it, with each run of empty rows or cells as one."""

    def cell(text):
        return f'<table:table-cell office:value-type="string"><text:p>{text}</text:p></table:table-cell>'

    gap = f'<table:table-cell table:number-columns-repeated="{columns_between}"/>'
    rows = [gap, *("".join(map(cell, row)) for row in TABLE)]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    body += f'<table:table-row table:number-rows-repeated="{rows_between}">{gap}</table:table-row>'
    body += f"<table:table-row>{gap}{cell(value) if value else ''}</table:table-row>"
    spaces = " ".join(f'xmlns:{each}="{OASIS}:{each}:1.0"' for each in ("office", "table", "text"))
    sheets = f'<office:spreadsheet><table:table table:name="Data">{body}</table:table></office:spreadsheet>'
    content = f"<office:document-content {spaces}><office:body>{sheets}</office:body></office:document-content>"
    mimetype = "application/vnd.oasis.opendocument.spreadsheet"
    return zipped({"mimetype": mimetype, "META-INF/manifest.xml": "<manifest/>", "content.xml": content})


FAR = {
    "corner.xlsx": (lambda: excel("XFD1048576"), "sheet Data: reaches to row 1048576 and column XFD"),
    "other.xlsx": (lambda: excel("XFD5001", "Notes"), r"sheet Notes: .* row 5001 and column XFD.*corpus\.sheet"),
    "undeclared.xlsx": (
        lambda: rewritten(excel("ZZ900000"), rb'ref="[A-Z0-9:]+"', b'ref="A1"'),
        "900000 and column ZZ",
    ),
    "corner.ods": (lambda: open_document(4996, 16383), "sheet Data: reaches to row 5001 and column XFD"),
    "corner.xls": (
        lambda: b"\xd0\xcf" + struct.pack("<HHIIHHH", 0x200, 14, 0, 65536, 0, 256, 0),
        "65536 and column IV",
    ),
}


@pytest.mark.parametrize("name", FAR)
def test_a_far_cell_is_refused_with_its_place(tmp_path, name):
    make, message = FAR[name]
    with pytest.raises(InputError, match=message):
        corpus(write(tmp_path, name, make()))


HARMLESS = {
    "near.xlsx": lambda: excel("H500"),
    "formatted.xlsx": lambda: excel("XFD1048576", value=None),
    "no-addresses.xlsx": lambda: rewritten(excel("A9", "Notes"), rb'<c r="\w+"', b"<c"),
    "absolute-links.xlsx": lambda: rewritten(excel("H500"), rb'Target="worksheets', b'Target="/xl/worksheets'),
    "near.ods": lambda: open_document(500, 7),
    "formatted.ods": lambda: open_document(1_048_000, 16383, value=None),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_note_beside_the_table_or_a_far_format_changes_nothing(tmp_path, name):
    assert rows_of(corpus(write(tmp_path, name, HARMLESS[name]())), "text", "row") == READ


def test_naming_the_sheet_passes_over_a_far_cell_on_another(tmp_path):
    assert rows_of(corpus(write(tmp_path, "a.xlsx", excel("XFD1048576", "Notes")), sheet="Data"), "text", "row") == READ


def test_a_workbook_that_is_full_may_span_more(tmp_path, monkeypatch):
    monkeypatch.setattr("deceptray.corpora.limits.ALWAYS_SPANNED", 5)
    assert corpus(write(tmp_path, "a.xlsx", excel("A2", "Notes"))).count == 2
