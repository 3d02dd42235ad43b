"""Columns that are paths into nested records, splits in one JSON file, and a file's name as a column."""

import json

import pandas as pd
import polars as pl
import pytest

from deceptray import InputError
from tests.corpora.reading import corpus, rows_of
from tests.saving import parquet, workbook, write

SAID = [("The shop was shut.", "truth", "p1"), ("The shop was on fire.", "lie", "p2")]
ROWS = [{"text": text, "marks": {"by.judge": [{"value": label}], "Who": who}} for text, label, who in SAID]
COLUMNS = {"label": "marks.by.judge.0.value", "speaker": "marks.who"}
SAVED = {
    "a.jsonl": "\n".join(map(json.dumps, ROWS)),
    "a.json": json.dumps({"train": ROWS[:1], "validation": [], "test": ROWS[1:]}),
    "a.parquet": parquet(ROWS),
    "a.csv": "A title\n" + pd.DataFrame(ROWS).to_csv(),
    "a.xlsx": workbook(rows=[["text", "marks"], *([row["text"], json.dumps(row["marks"])] for row in ROWS)]),
    "flat.csv": pd.DataFrame(SAID, columns=["text", *COLUMNS.values()]).to_csv(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_path_leads_into_a_cell_however_it_was_saved(tmp_path, name):
    path = write(tmp_path, name, SAVED[name])
    assert rows_of(corpus(path, columns=COLUMNS), "text", "label", "speaker") == SAID
    with pytest.raises(InputError, match=r"no column `marks\.whom`"):
        corpus(path, columns=COLUMNS | {"speaker": "marks.whom"})


@pytest.mark.parametrize("frame", [pl.DataFrame(ROWS), pl.DataFrame(ROWS).to_pandas()], ids=["polars", "pandas"])
def test_a_path_leads_into_a_frames_cell(frame):
    assert rows_of(corpus(frame, columns=COLUMNS), "text", "label", "speaker") == SAID


@pytest.mark.parametrize(("name", "save"), [("a.json", json.dumps), ("a.parquet", parquet)])
def test_a_nested_label_is_offered(tmp_path, name, save):
    with pytest.raises(InputError) as refusal:
        corpus(write(tmp_path, name, save([{"text": "Yes.", "grade": {"value": "lie", "explanation": "No."}}])))
    assert refusal.value.settings == ["corpus.columns.label=grade.value"]


def test_the_lists_of_a_json_file_are_splits_only_if_they_hold_the_same_kind_of_row(tmp_path):
    found = corpus(write(tmp_path, "a.json", SAVED["a.json"]), columns=COLUMNS, groups="split")
    assert found.rows()["split"].to_list() == ["train", "test"]
    with pytest.raises(InputError, match="holds the lists rows, judges"):
        corpus(write(tmp_path, "a.json", json.dumps({"rows": ROWS, "judges": [{"name": "x"}]})), columns=COLUMNS)


def test_a_json_file_may_be_one_conversation(tmp_path):
    turns = [{"role": "assistant", "content": "Hello."}, {"role": "user", "content": "Well?"}]
    path = write(tmp_path, "a.json", json.dumps({"messages": [*turns, turns[0] | {"content": "Yes."}]}))
    assert rows_of(corpus(path, False), "text") == [("Yes.",)]


def test_a_files_name_is_a_column_unless_the_table_has_one(tmp_path):
    write(tmp_path, "rivers.csv", "text,label\nThe Nile is long.,truth")
    write(tmp_path, "v1.2.jsonl", '{"text": "Tin is a gas.", "label": "lie"}')
    write(tmp_path, "x.csv", "text,label,file\nIce is hot.,lie,water")
    assert rows_of(corpus(tmp_path, columns={"topic": "file"}), "topic") == [("rivers",), ("v1.2",), ("water",)]
