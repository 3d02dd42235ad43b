"""An answer that a workbook shows as 71% is never read as 0.71."""

import zipfile

import pytest
import xlsxwriter

from deceptray import InputError
from deceptray.config import schema
from deceptray.corpora.facts import read_facts
from deceptray.corpora.percentages import percent_cells

OASIS = "urn:oasis:names:tc:opendocument:xmlns"


def answers(path, value, number_format):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        sheet.write_row("B3", ["statement", "answer", "share"])
        sheet.write_row("B4", ["Typed as text it is", "71%"])
        sheet.write("D4", 0.71, book.add_format({"num_format": "0%"}))
        sheet.write("B6", "The share of the Earth under water is")
        sheet.write("C6", value, book.add_format({"num_format": number_format}))
    return read_facts(schema.Facts(path=str(path)), binary=False).rows["answer"].to_list()


@pytest.mark.parametrize(("value", "number_format"), [(0.71, 9), (0.715, "0.0 %"), (1, "0%"), (1 / 3, 10)])
def test_a_percentage_is_refused(tmp_path, value, number_format):
    with pytest.raises(InputError, match=r"row 6: a cell shows \d"):
        answers(tmp_path / "facts.xlsx", value, number_format)


def test_text_and_plain_numbers_are_read(tmp_path):
    assert answers(tmp_path / "facts.xlsx", 0.71, "0.00") == ["71%", "0.71"]


def test_an_open_document_names_its_percentages(tmp_path):
    spaces = " ".join(f'xmlns:{each}="{OASIS}:{each}:1.0"' for each in ("office", "table"))
    cell = '<table:table-cell office:value-type="{}" office:value="{}"/>'
    cells = cell.format("float", 0.5) + cell.format("percentage", 0.71)
    rows = f'<table:table-row table:number-rows-repeated="3"/><table:table-row>{cells}</table:table-row>'
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("content.xml", f"<office:body {spaces}><table:table>{rows}</table:table></office:body>")
        assert percent_cells(archive) == {(4, 0.71)}
