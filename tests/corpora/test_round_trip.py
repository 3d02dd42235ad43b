"""Any table, written in any supported form, reads back equal."""

import csv
import gzip
import io
import json
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deceptray import InputError
from deceptray.config import schema
from deceptray.corpora.statements import read_statements
from tests.saving import parquet, workbook, write

HEADER = ["text", "label", "speaker", "topic"]
AWKWARD = ["007", "1.0", "NA", "null", "=A1", "true", ",", ";", "|", "\t", '"', "'", "\n", "\\", " ", "é", "話", "😀"]
pieces = st.lists(st.sampled_from([*AWKWARD, "a", "word"]), min_size=1, max_size=5)
cells = pieces.map(lambda each: "".join(each).strip()).filter(bool)
tables = st.lists(st.tuples(cells, st.sampled_from(["lie", "truth"]), cells, cells), min_size=1, max_size=6)


def delimited(rows, **style):
    text = io.StringIO()
    csv.writer(text, **style).writerows([HEADER, *rows])
    return text.getvalue()


def records(rows):
    return [dict(zip(HEADER, row, strict=True)) for row in rows]


FORMS = {
    "comma.csv": delimited,
    "semicolon.csv": partial(delimited, delimiter=";"),
    "bar.csv": partial(delimited, delimiter="|", lineterminator="\n"),
    "quoted.csv": partial(delimited, quoting=csv.QUOTE_ALL),
    "tabs.tsv": partial(delimited, delimiter="\t"),
    "titled.csv": lambda rows: "\ufeffStudy 1\r\n\r\n" + delimited(rows),
    "zipped.csv.gz": lambda rows: gzip.compress(delimited(rows).encode()),
    "list.json": lambda rows: json.dumps(records(rows)),
    "columns.json": lambda rows: pd.DataFrame(records(rows)).to_json(),
    "lines.jsonl": lambda rows: "\n".join(map(json.dumps, records(rows))),
    "table.parquet": lambda rows: parquet(records(rows)),
    "book.xlsx": lambda rows: workbook(Data=[HEADER, *rows]),
}


def read(**source):
    return pl.concat(read_statements(schema.Corpus(**source), labelled=False).batches()).select(HEADER).rows()


@pytest.mark.parametrize("name", FORMS)
@given(rows=tables)
def test_a_file_reads_back_equal(name, rows):
    with tempfile.TemporaryDirectory() as folder:
        path = write(Path(folder), name, FORMS[name](rows))
        try:
            found = read(path=path)
        except InputError as error:  # a cell whose lines look like rows is ambiguous, and the cure must work
            assert "join several rows" in str(error)
            found = read(path=path, quote='"')
        assert found == rows


@pytest.mark.parametrize("frame", [pl.DataFrame, pd.DataFrame])
@given(rows=tables)
def test_a_frame_reads_back_equal(frame, rows):
    assert read(frame=frame(records(rows))) == rows
