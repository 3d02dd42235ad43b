"""Tables in the forms in which people save them."""

import io

import polars as pl
import xlsxwriter


def workbook(**sheets):
    data = io.BytesIO()
    with xlsxwriter.Workbook(data, {"strings_to_formulas": False}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return data.getvalue()


def parquet(records):
    data = io.BytesIO()
    pl.DataFrame(records).write_parquet(data)
    return data.getvalue()


def write(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name
