"""Wide tables, folders of text files, `datasets` and SPSS."""

import datasets
import pandas as pd
import polars as pl
import pyreadstat
import pytest

from deceptray import InputError
from tests.corpora.reading import corpus, rows_of
from tests.saving import workbook, write

WIDE = [["Job (truth)", "Job (lie)", "lie_trip", "truth_trip"], ["a", "b", "c", "d"], ["e", "f", "g", "h"]]
WIDE_COLUMNS = {"truth": "job (truth),truth_trip", "lie": "lie_trip,job (lie)"}  # in different orders


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "\n".join(map(",".join, WIDE))),
        ("a.csv", "Title\r\n\r\n" + "\r\n;;;\r\n".join(map(";".join, WIDE))),
        ("a.xlsx", workbook(A=[[], *WIDE])),
    ],
    ids=["clean", "from Windows", "workbook"],
)
def test_a_wide_table_gives_a_statement_for_each_cell(tmp_path, name, content):
    rows = rows_of(corpus(write(tmp_path, name, content), columns=WIDE_COLUMNS), "text", "label", "topic", "speaker")
    assert [row[:3] for row in rows[:4]] == [
        ("a", "truth", "job"),
        ("b", "lie", "job"),
        ("d", "truth", "trip"),
        ("c", "lie", "trip"),
    ]
    assert [row[3] for row in rows] == [f"{name}:1"] * 4 + [f"{name}:2"] * 4


def test_a_wide_table_needs_both_columns_of_each_topic():
    with pytest.raises(InputError, match="one of each for every topic"):
        corpus(pl.DataFrame({"a": ["x"], "b": ["y"]}), columns={"truth": "a"})


@pytest.fixture
def text_files(tmp_path):
    for name in ("work/Deceptive/p1.txt", "work/Truthful/p1.TXT"):
        (tmp_path / name).parent.mkdir(parents=True)
        write(tmp_path, name, "\ufeffOne, two.\r\nThree.\r\n")
    write(tmp_path, "README.txt", "Not a statement.")
    return tmp_path


def test_text_files_are_labelled_by_their_folders(text_files):
    found = corpus(text_files, folders="topic,label", columns={"speaker": "name"})
    assert rows_of(found, "id", "text", "label", "topic", "speaker") == [
        ("work/Deceptive/p1.txt", "One, two.\nThree.", "lie", "work", "p1"),
        ("work/Truthful/p1.TXT", "One, two.\nThree.", "truth", "work", "p1"),
    ]


@pytest.mark.parametrize("pattern", ["", "*/*/*.txt"])
def test_without_that_setting_the_message_names_it(text_files, pattern):
    with pytest.raises(InputError, match=r"corpus\.folders=label"):
        corpus(text_files / pattern)


@pytest.mark.parametrize("settings", [{}, {"folders": "label"}])
def test_text_files_without_subfolders_are_told_where_to_go(text_files, settings):
    with pytest.raises(InputError, match=r"corpus\.folders.*lie/|lie/.*corpus\.folders=label"):
        corpus(text_files / "work/Deceptive", **settings)


def test_text_files_beside_a_table_are_not_passed_over_in_silence(text_files, capsys):
    write(text_files, "speakers.csv", "speaker,age\np1,30")
    with pytest.raises(InputError, match="no column `text`"):
        corpus(text_files)
    assert "corpus.folders=label" in capsys.readouterr().err


def dataset():
    features = datasets.Features(
        {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["lie", "truth"])}
    )
    return datasets.Dataset.from_dict({"text": ["a", "b"], "label": [0, 1]}, features)


def saved(folder, table):
    table.save_to_disk(folder / "saved")
    return folder / "saved"


def as_parquet(folder):
    dataset().to_parquet(folder / "a.parquet")
    return folder / "a.parquet"


def as_spss(folder):
    frame = pd.DataFrame({"text": ["a", "b"], "label": [0, 1]})
    pyreadstat.write_sav(frame, folder / "a.sav", variable_value_labels={"label": {0: "Lie", 1: "Truth"}})
    return folder / "a.sav"


WITH_NAMES = {
    "a Dataset": lambda folder: dataset().with_format("numpy"),
    "a DatasetDict": lambda folder: datasets.DatasetDict(train=dataset()),
    "its folder": lambda folder: saved(folder, dataset()),
    "a DatasetDict's folder": lambda folder: saved(folder, datasets.DatasetDict(train=dataset())),
    "its Parquet file": as_parquet,
    "SPSS": as_spss,
}


@pytest.mark.parametrize("name", WITH_NAMES)
def test_labels_are_read_by_their_names_and_cannot_be_inverted_by_number(tmp_path, name):
    source = WITH_NAMES[name](tmp_path)
    for settings in ({}, {"lie": 0}):
        assert rows_of(corpus(source, **settings), "text", "label") == [("a", "lie"), ("b", "truth")]
    with pytest.raises(InputError, match=r"corpus\.lie=1, but the file names that label 'truth'"):
        rows_of(corpus(source, lie=1))


def test_a_datasets_splits_are_a_column():
    found = corpus(datasets.DatasetDict(train=dataset(), test=dataset()), groups="split")
    assert rows_of(found, "split") == [("train",)] * 2 + [("test",)] * 2


def test_a_file_that_is_not_spss_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a readable SPSS file"):
        corpus(write(tmp_path, "a.sav", "text,label"))
