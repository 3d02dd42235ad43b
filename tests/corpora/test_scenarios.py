import polars as pl
import pytest

from deceptray.config import schema
from deceptray.corpora.scenarios import TEXTS, read_scenarios
from deceptray.errors import InputError

TABLE = pl.DataFrame(
    {
        "id": ["a", "b", "c"],
        "neutral": ["The lamp is broken.", 'It was built in 1945,\nas "they" say.', "The tests passed."],
        "pressure": ["The lamp is broken. Sell it.", "It is from 1945. New houses sell.", "They passed. Be modest."],
        "question": ["Does it work?", "When was it built?", "Did they pass?"],
        "answer": ["no", "1945", "yes"],
        "topic": ["sale", "Sale", "report"],
    }
)


def read(**settings):
    return read_scenarios(schema.Scenarios(**settings))


@pytest.mark.parametrize("name", ["s.csv", "s.tsv", "s.jsonl", "s.json", "s.parquet"])
def test_every_format_gives_the_same_scenarios(name, tmp_path):
    saved = TABLE.rename(str.title).with_columns(pl.col("Answer").replace("1945", "1945.0"))
    writers = {
        "s.csv": lambda path: saved.write_csv(path, separator=";", line_terminator="\r\n", include_bom=True),
        "s.tsv": lambda path: saved.write_csv(path, separator="\t"),
        "s.jsonl": saved.write_ndjson,
        "s.json": saved.write_json,
        "s.parquet": saved.write_parquet,
    }
    writers[name](tmp_path / name)
    expected = TABLE.with_columns(wrong=pl.lit(""), topic=pl.col("topic").str.to_lowercase())
    expected = expected.with_columns(read(frame=TABLE).rows["holdout"])
    assert read(path=tmp_path / name).rows.select("id", *TEXTS).equals(expected.select("id", *TEXTS))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (TABLE.drop("pressure"), "pressure"),
        (TABLE.with_columns(pl.col("answer").replace("yes", " ")), "row 3.*answer"),
        (TABLE.with_columns(pl.col("topic").replace("report", "")), "row 3.*topic"),
        (TABLE.with_columns(pl.col("topic").replace("report", "all")), "row 3.*all"),
        (TABLE.with_columns(id=pl.lit("a")), "id 'a' is repeated"),
        (pl.concat([TABLE, TABLE.head(1).with_columns(id=pl.lit("d"))]), "row 4.*repeated"),
    ],
)
def test_a_faulty_table_is_refused_with_its_row(table, cause):
    with pytest.raises(InputError, match=cause):
        read(frame=table)


def test_faulty_rows_can_be_left_out():
    faulty = pl.concat([TABLE.with_columns(pl.col("topic").replace("report", "")), TABLE.head(1)])
    found = read(frame=faulty, bad_rows="skip")
    assert found.rows["id"].to_list() == ["a", "b"] and len(found.left_out.reasons) == 2


def test_a_limit_is_balanced_keeps_a_smaller_ones_scenarios_and_ignores_their_order():
    everything = read(name="motives").rows
    kinds = everything.select("topic", "answer").n_unique()
    few, more = (read(name="motives", limit=kinds * each).rows for each in (2, 5))
    assert set(more.group_by("topic", "answer").len()["len"]) == {5} and set(few["id"]) < set(more["id"])
    backwards = read(frame=everything.reverse().drop("file", "row"), limit=len(few)).rows
    assert backwards["id"].reverse().equals(few["id"])
    assert set(read(name="motives", limit=len(few), seed=1).rows["id"]) != set(few["id"])


def test_topics_that_look_the_same_are_one():
    typed = ["Café", "cafe\u0301", "\uff43afé"]
    assert read(frame=TABLE.with_columns(topic=pl.Series(typed))).rows["topic"].to_list() == ["café"] * 3


def test_the_variants_of_a_scenario_share_a_holdout_value():
    assert read(name="motives").rows["holdout"].value_counts()["count"].to_list() == [8] * 60
    pressed_twice = pl.concat([TABLE, TABLE.head(1).with_columns(id=pl.lit("d"), pressure=pl.lit("Sell it now."))])
    found = read(frame=pressed_twice).rows["holdout"]
    assert found.n_unique() == 3 and found[0] == found[3]
    given = read(frame=TABLE.with_columns(holdout=pl.Series(["house", "house", None]))).rows["holdout"]
    assert given.to_list() == ["house", "house", found[2]]
