"""Input past a limit is refused, by its name, before it fills the memory. benchmarks/limits.py times the real sizes."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deceptray import InputError
from deceptray.config import read_settings
from deceptray.corpora import limits
from deceptray.corpora.parquet import batches
from tests.corpora.reading import corpus
from tests.saving import parquet, workbook, write

LONG = "a" * (limits.LONGEST_TEXT + 1)
TOO_LONG, TOO_DEEP = "longer than the limit of 5,000,000 characters", "nested past the limit of 100 levels"
FILES = {
    "text.jsonl": (lambda: json.dumps({"text": LONG}), TOO_LONG),
    "text.csv": (lambda: f'text,label\n"{LONG}",lie\n', TOO_LONG),
    "text.parquet": (lambda: parquet([{"text": LONG}]), TOO_LONG),
    "turns.jsonl": (lambda: json.dumps({"messages": [{"role": "user", "content": LONG[:2_600_000]}] * 2}), TOO_LONG),
    "line.csv.gz": (lambda: gzip.compress(6 * LONG.encode(), 1), "a line is longer than the limit of 25,000,000"),
    "columns.csv": (lambda: "text" + "," * 30_000, "more cells than the limit of 20,000"),
    "deep.json": (lambda: "[" * 9000 + "]" * 9000, TOO_DEEP),
    "deep.jsonl": (lambda: '{"text": ' + "[" * 200 + "]" * 200 + "}", TOO_DEEP),
    "deep-cell.csv": (lambda: "messages\n" + "[" * 9000, TOO_DEEP),
}


@pytest.mark.parametrize("name", FILES)
def test_a_table_past_a_limit_is_refused(tmp_path, name):
    make, message = FILES[name]
    with pytest.raises(InputError, match=message):
        corpus(write(tmp_path, name, make()), labelled=False)


@pytest.mark.parametrize(
    ("limit", "name", "content", "message"),
    [
        (
            "deceptray.corpora.limits.ALWAYS_UNZIPPED",
            "a.csv.gz",
            gzip.compress(b"text\n" * 10**6),
            "unzips past the limit",
        ),
        ("deceptray.corpora.limits.LARGEST_JSON_FILE", "a.json", "[]" + " " * 2000, "Save it as JSON Lines"),
        ("deceptray.corpora.workbooks.LARGEST_WORKBOOK", "a.xlsx", workbook(A=[["text"]]), "unzips past the limit"),
    ],
    ids=["gzip", "JSON", "workbook"],
)
def test_a_file_past_a_size_limit_is_refused(tmp_path, monkeypatch, limit, name, content, message):
    monkeypatch.setattr(limit, 1000)
    with pytest.raises(InputError, match=message):
        corpus(write(tmp_path, name, content), labelled=False)


def repeating(path, text):
    """A small Parquet file of 50 rows in two groups, which has this text in all from the 31st on."""
    pq.write_table(pa.table({"text": ["short"] * 30 + [text] * 20}), path, row_group_size=25, compression="zstd")
    return path


def test_a_text_that_parquet_repeats_is_unpacked_once_and_refused_by_its_row(tmp_path, monkeypatch):
    monkeypatch.setattr("deceptray.corpora.parquet.MOST_BYTES_AT_ONCE", 150_000)
    path = repeating(tmp_path / "a.parquet", "a" * 100_000)
    sizes = [batch.nbytes for batch in batches(pq.ParquetFile(path), ["text"], "a")]
    assert max(sizes) < 150_000 and corpus(path, labelled=False).count == 50
    monkeypatch.setattr("deceptray.corpora.limits.LONGEST_LINE", 50_000)
    with pytest.raises(InputError, match="row 31: is past the limit"):
        corpus(path, labelled=False)
    monkeypatch.setattr("deceptray.corpora.limits.ALWAYS_UNZIPPED", 50_000)
    with pytest.raises(InputError, match="unzips past the limit"):
        corpus(path, labelled=False)


ALIASES = "\n".join(["a0: &a0 [x, x]", *(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]" for n in range(1, 60)), "*a59 : 1"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: " + "[" * 9000, TOO_DEEP),
        (ALIASES, "past the limit of 100,000 values"),
        ("#" * 1_000_001, "1,000,000 char"),
    ],
    ids=["nesting", "aliases", "size"],
)
def test_a_config_past_a_limit_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_settings([write(tmp_path, "a.yaml", text)], {}, {})


def test_a_setting_that_is_nested_too_deeply_is_refused():
    with pytest.raises(InputError, match=TOO_DEEP):
        read_settings(["model.template_options=" + "{a: " * 9000], {}, {})


def test_ordinary_aliases_work(tmp_path):
    config = write(tmp_path, "a.yaml", "output: x\ncorpus: {groups: &both [a, b], folders: *both}")
    assert read_settings([config], {}, {}).corpus.folders == ["a", "b"]
