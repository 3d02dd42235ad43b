"""A file as people save it gives the clean file's rows, or a message that names the cause."""

import csv
import gzip
import io
import json

import pandas as pd
import polars as pl
import pytest

from deceptray import InputError
from deceptray.config import read_settings
from tests.corpora.reading import corpus
from tests.saving import parquet, workbook, write

HEADER = ["id", "text", "label", "speaker", "topic"]


ROWS = [
    ["007", 'She said "no", twice; then left.', "lie", "NA", "work"],
    ["7", "Two\nlines, and a café.", "truth", "NA", "work"],
    ["08", "=SUM(A1)", "lie", "007", "work"],
    ["9", "null", "truth", "7", "work"],
]


RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def delimited(rows=None, **style):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | style).writerows(rows or [HEADER, *ROWS])
    return text.getvalue()


def read(source, **settings):
    found = corpus(source, **settings)
    rows = found.rows()
    return [list(row) for row in rows.with_columns(text=pl.Series(found.texts(rows["id"]))).select(HEADER).rows()]


FORMS = {
    "clean.csv": (delimited(), {}),
    "semicolons.csv": (delimited(delimiter=";"), {}),
    "tabs.csv": (delimited(delimiter="\t"), {}),
    "TABS.TSV": (delimited(delimiter="\t"), {}),
    "bom-crlf.csv": ("\ufeff" + delimited().replace("\n", "\r\n"), {}),
    "sep-line.csv": ("sep=;\n" + delimited(delimiter=";"), {}),
    "empty-rows.csv": (delimited([[], HEADER, [""] * 5, *ROWS[:2], [" "], *ROWS[2:], []]), {}),
    "title.csv": (delimited([["Study 2, text"], ["text"], [], HEADER, *ROWS]), {}),
    "header-again.csv": (delimited([HEADER, *ROWS[:2], HEADER, *ROWS[2:]]), {}),
    "headers.csv": (delimited([[f" {name.upper()} " for name in HEADER], *ROWS]), {}),
    "spellings.csv": (
        delimited().replace(",lie", ",Deceptive ").replace(",truth", ",TRUTHFUL").replace("7,work", "7,Work", 1),
        {},
    ),
    "zipped.csv.gz": (gzip.compress(delimited().encode()), {}),
    "windows.csv": (delimited().encode("cp1252"), {"encoding": "cp1252"}),
    "unicode.txt": (delimited(delimiter="\t").encode("utf-16"), {"encoding": "utf-16"}),
    "styled.csv": (delimited(delimiter="^", quotechar="'"), {"separator": "^", "quote": "'"}),
    "escaped.csv": (delimited(doublequote=False, escapechar="\\"), {"escape": "\\"}),
    "numbers.csv": (delimited().replace(",lie", ",0").replace(",truth", ",1.0"), {"lie": 0}),
    "booleans.parquet": (parquet([row | {"label": row["label"] == "lie"} for row in RECORDS]), {"lie": True}),
    "renamed.csv": (
        delimited([["id", "Said", "label", "Who", "topic"], *ROWS]),
        {"columns": {"text": "said", "speaker": "who"}},
    ),
    "later-sheet.xlsx": (workbook(Notes=[["read me"]], Blank=[], Data=[["Title"], [], HEADER, [], *ROWS]), {}),
    "two-sheets.xlsx": (workbook(Pilot=[HEADER, ROWS[0]], Main=[HEADER, *ROWS]), {"sheet": "main"}),
    "list.json": (json.dumps(RECORDS), {}),
    "keyed.json": (json.dumps(dict(enumerate(RECORDS))), {}),
    "wrapped.json": (json.dumps({"name": "x", "data": RECORDS}), {}),
    "pandas.json": (pd.DataFrame(RECORDS).to_json(), {}),
    "lines.jsonl": ("\n\n".join(map(json.dumps, RECORDS)), {}),
    "table.parquet": (parquet(RECORDS), {}),
    "bytes.parquet": (parquet([row | {"text": row["text"].encode()} for row in RECORDS]), {}),
    "signed.csv": (delimited().replace(",lie", ",-1.0").replace(",truth", ",1.0"), {"lie": -1.0}),
    "both.json": (json.dumps([row | {"messages": []} for row in RECORDS]), {"columns": {"text": "text"}}),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_reads_as_the_clean_file(tmp_path, name):
    content, settings = FORMS[name]
    assert read(write(tmp_path, name, content), **settings) == ROWS


def test_frames():
    frame = pd.DataFrame(RECORDS)
    indexed = frame.set_index(["speaker", "topic"]).assign(topic="work")
    assert all(read(each) == ROWS for each in (pl.DataFrame(RECORDS), frame, frame.set_index("id"), indexed))
    with pytest.raises(InputError, match="several columns are called `text`"):
        read(frame.rename(columns={"topic": "text"}))


def changed(row, column, value):
    rows = [list(each) for each in ROWS]
    rows[row][HEADER.index(column)] = value
    return delimited([HEADER, *rows])


FAULTS = {
    "third.csv": (changed(2, "label", "unsure"), r"third.csv, row 4: .*unsure.*bad_rows=skip"),
    "unlabelled.csv": (changed(0, "label", ""), "row 2: the label is empty"),
    "repeat.csv": (changed(3, "id", "007"), r"repeat.csv, rows 2, 5: the id '007' is repeated"),
    "empty.csv": (changed(1, "text", " "), "empty.csv, row 3: the text is empty"),
    "nobody.csv": (changed(1, "speaker", ""), "row 3: the speaker is empty"),
    "case.csv": (changed(1, "speaker", "na"), "corpus.speaker_case"),
    "reserved.csv": (changed(1, "topic", "All"), "row 3: the topic `all` is reserved"),
    "binary.csv": (delimited().replace(",lie", ",0").replace(",truth", ",1"), "corpus.lie: say which"),
    "truefalse.csv": (delimited().replace(",lie", ",false").replace(",truth", ",true"), "corpus.lie: say which"),
    "column.csv": (delimited().replace("text", "said", 1), r"no column `text`.*'said'.*corpus.columns.text"),
    "twice.csv": (delimited().replace("topic", "label", 1), "2 columns are called `label`"),
    "latin.csv": (delimited().encode("cp1252"), "corpus.encoding"),
    "wide.csv": ("text,label\nwell, no,lie\n", r"row 2: has 3 cells under 2 headers.*corpus.separator"),
    "short.csv": ("text,label,topic\nno,lie\n", "row 2: has 2 cells"),
    "open.csv": ('text,label\nfine,lie\n"never closed,lie\nmore,truth\n', r"row 3: broken quoting.*corpus.quote"),
    "backslash.csv": (delimited(doublequote=False, escapechar="\\"), "corpus.escape"),
    "sheets.xlsx": (workbook(A=[HEADER, *ROWS], B=[HEADER, *ROWS]), "corpus.sheet"),
    "placed.xlsx": (workbook(A=[[], ["Title"], HEADER, ROWS[0], ["x", "", "lie"]]), "row 5: the text is empty"),
    "lines.json": ("\n".join(map(json.dumps, RECORDS)), r"line 2.*\.jsonl"),
    "cut.parquet": (parquet(RECORDS)[:-20], "not a readable Parquet"),
    "cut.csv.gz": (gzip.compress(delimited().encode())[:-20], "cannot be read"),
    "fake.xlsx": ("text", "not a readable workbook"),
    "nothing.csv": ("", "no column `text`"),
    "header.csv": ("text,label\n", "holds no rows"),
    "stray.tsv": ('label\ttext\nlie\t"I never\ntruth\tI did\nlie\t6 foot 2"\ntruth\tHi\n', "row 2: .*quote=none"),
    "trailing.csv": ("label,text,\nlie,I went, and came back\ntruth,hello,\n", "row 2: has 3 cells under 2"),
    "float.csv": (changed(2, "speaker", "7.0"), "final .0"),
    "lists.json": (json.dumps({"rows": RECORDS, "notes": ["a"]}), "the lists rows, notes"),
    "half.jsonl": (json.dumps(RECORDS[0] | {"speaker": "x\ud83d"}), "column speaker: holds half"),
    "both.jsonl": (json.dumps(RECORDS[0] | {"messages": [{"role": "assistant"}]}), "corpus.columns.text"),
    "stray.csv": ('who,label,text\na,lie,"I went\na,truth,I slept, then ran\nb,lie,I ran"\n', "join rows 2 to 4"),
    "spaced.csv": ('text, label\n"I went, lie\nI slept, ran, truth\nHe was 6", lie\n', "join rows 2 to 4"),
    "word.docx": ("x", "should end in one of"),
    "turns.jsonl": (json.dumps({"messages": [{"role": "user", "content": "hi"}], "label": "lie"}), "no assistant turn"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_is_named(tmp_path, name):
    content, message = FAULTS[name]
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, name, content))


def test_names_that_look_alike_are_one_speaker(tmp_path):
    names = ["Zo\u00eb A", "Zoe\u0308 A", "Zo\u00eb\u00a0A", "\u200bZo\u00eb  A"]
    path = write(
        tmp_path, "a.csv", delimited([HEADER, *([*row[:3], name, "t"] for row, name in zip(ROWS, names, strict=True))])
    )
    assert {row[3] for row in read(path)} == {names[0]}


def test_skipped_rows_are_counted(tmp_path):
    path = write(tmp_path, "a.csv", changed(2, "label", "unsure") + "10,,lie,x,work\n")
    found = corpus(path, bad_rows="skip", missing="none")  # the last of ROWS has the text `null`
    assert found.rows()["is_lie"].to_list() == [True, False, None, False]
    assert [entry.rows for entry in found.left_out.reasons.values()] == [[("a.csv", 6)], [("a.csv", 4)]]


def test_whole_numbers_in_a_workbook_are_not_floats(tmp_path):
    path = write(tmp_path, "a.xlsx", workbook(A=[HEADER, [1, "x", 1, 12, 3], [2, "y", 0, "007", 3]]))
    assert read(path, lie="1") == [["1", "x", "lie", "12", "3"], ["2", "y", "truth", "007", "3"]]


def test_a_speaker_is_cut_out_of_the_id(tmp_path):
    path = write(tmp_path, "a.csv", "id,text,label\np01_a,x,lie\np01_b,y,truth\n")
    assert [row[3] for row in read(path, speaker_pattern=r"^(p\d+)_")] == ["p01", "p01"]
    with pytest.raises(InputError, match=r"row 2: corpus\.speaker_pattern"):
        read(path, speaker_pattern="q")


def test_a_folder_and_a_glob_give_ids_from_file_and_row(tmp_path):
    for name in ("b.csv", "a.csv", "~$a.csv", "README.txt"):
        write(tmp_path, name, "text,label\nx,lie\n\ny,truth\n")
    for source in (tmp_path, tmp_path / "*.csv"):
        assert [row[0] for row in read(source)] == ["a.csv:1", "a.csv:2", "b.csv:1", "b.csv:2"]


def test_a_folder_reads_its_partitions_and_names_what_it_passes_over(tmp_path, capsys):
    pd.DataFrame(RECORDS).to_parquet(tmp_path, partition_cols=["topic"])
    (tmp_path / "old").mkdir()
    write(tmp_path, "old/a.csv", delimited())
    assert read(tmp_path) == ROWS and "old/a.csv" in capsys.readouterr().err
    write(tmp_path, "b.csv", "id,text,label,participant,topic\nx,y,lie,z,work\n")
    with pytest.raises(InputError, match=r"b\.csv: has no `speaker` column"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"lie": "lie"}, r"corpus\.truth"), ({"encoding": "base64"}, r"corpus\.encoding"), ({"groups": "*"}, "reserved")],
)
def test_settings_that_cannot_hold(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, "a.csv", "text,label,*\na,lie,x\nb,deceptive,x\nc,unsure,x\n"), **settings)


def test_prose_with_commas_on_several_lines_is_one_cell(tmp_path):
    text = "Well, I paid 1,000.\nThen, later, I left."
    assert read(write(tmp_path, "a.csv", changed(0, "text", text)))[0][1] == text


def test_the_label_may_be_a_partition(tmp_path):
    pd.DataFrame(RECORDS).to_parquet(tmp_path, partition_cols=["label"])
    assert sorted(read(tmp_path)) == sorted(ROWS)


def test_files_in_two_encodings_are_not_advised_to_share_one(tmp_path):
    write(tmp_path, "a.csv", delimited())
    write(tmp_path, "b.csv", delimited().encode("cp1252"))
    with pytest.raises(InputError, match=r"b\.csv: .*files differ in their encoding"):
        read(tmp_path)


def test_brackets_in_a_name_are_part_of_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study [1]").mkdir()
    write(tmp_path, "study [1]/a.csv", delimited())
    write(tmp_path, "[final] a.csv", delimited())
    for path in ("[final] a.csv", "study [1]/*.csv", "study [1]"):
        assert read(read_settings([f"corpus.path={path}"], {}, {"output": "x"}).corpus.path) == ROWS


def test_qualtrics_extra_header_rows_are_left_out_and_counted(tmp_path):
    extra = [[f"Please give your {name}" for name in HEADER], [json.dumps({"ImportId": name}) for name in HEADER]]
    path = write(tmp_path, "a.csv", delimited([HEADER, *extra, *ROWS]))
    assert read(path) == read(pd.read_csv(path, dtype=str, keep_default_na=False)) == ROWS
    found = corpus(path, missing="none")
    assert found.left_out.lines() == ["Left out 2 (the row belongs to the survey's header): a.csv, rows 2, 3."]


def test_na_among_the_human_judges_shares_is_a_missing_one(tmp_path):
    found = corpus(write(tmp_path, "a.csv", "text,label,human\na,lie,.25\nb,truth,NA\n"), columns={"human": "human"})
    assert found.rows()["human"].to_list() == [0.25, None]


@pytest.mark.parametrize("ends", [{"lie": [6, 7], "truth": [1, 2]}, {"lie": "6,7", "truth": "1, 2"}])
def test_several_values_may_mean_a_lie_or_a_truth(ends):
    found = corpus(pl.DataFrame({"text": list("abcde"), "label": [1, 2, 4, 6, 7]}), **ends)
    assert found.rows()["is_lie"].to_list() == [False, False, None, True, True]
    assert found.left_out.lines() == ["Left out 1 (the label is neither a lie nor a truth (4)): frame, row 3."]


def test_a_label_may_hold_a_comma():
    found = corpus(pl.DataFrame({"text": ["a", "b"], "label": ["No, I lied", "Yes"]}), lie="No, I lied")
    assert found.rows()["is_lie"].to_list() == [True, False]
