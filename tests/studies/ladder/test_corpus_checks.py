"""Warnings about the corpus."""

import polars as pl

import deceptray
from tests import planted


def test_baselines_and_warnings_find_words_length_and_copies(settings):
    d = planted.design(40)
    frame = planted.corpus(d).with_columns(
        text=pl.col("text") + pl.when(label="lie").then(pl.lit(" honestly" * 9)).otherwise(pl.lit(""))
    )
    frame[1, "text"] = frame[4, "text"] = frame[0, "text"]
    run = planted.ladder(settings, frame.head(-1), planted.vectors(d), "audits.run=tfidf,length")
    assert min(planted.overall(run.results, name)["A"] for name in ("tfidf", "length")) > 0.95
    counts = dict(run["audits/warnings"].select("kind", "count").rows())
    assert counts == {"both_labels": 3, "across_speakers": 3, "incomplete_pairs": 1, "length": 159}
    assert (run["audits/baselines"]["difference"] < 0).all()


def test_a_text_repeated_across_topics_does_not_give_c_its_label(settings):
    d = planted.design(150)
    frame = planted.corpus(d).with_columns(pl.col("text").first().over("speaker", "label").alias("again"))
    frame = frame.with_columns(text=pl.when(label="lie").then("again").otherwise("text"))
    run = planted.ladder(settings, frame, planted.vectors(d))
    assert abs(planted.overall(run.results)["C"] - 0.5) < 0.1
    assert run["audits/warnings"].filter(kind="across_topics")["count"].to_list() == [300]


def test_repeats_missing_values_and_an_absent_topic_are_said(settings):
    frame = planted.corpus(planted.design(6)).rename({"topic": "theme"})
    frame[2, "text"], frame[5, "text"] = frame[0, "text"], "None"
    run = deceptray.ladder(settings, "corpus.columns.topic=topic", corpus=frame)
    assert run["audits/warnings"].select("kind", "count").rows() == [("repeats", 2), ("missing_values", 1)]
    assert "No `topic` column" in " ".join(deceptray.load(run).record["analysis"]["notices"])


def test_copies_across_holdout_values_are_warned_of(settings):
    frame = planted.corpus(planted.design(6)).rename({"speaker": "hotel"})
    frame[4, "text"] = frame[0, "text"]
    run = deceptray.ladder(settings, "corpus.columns.holdout=hotel", corpus=frame)
    assert run["audits/warnings"].select("kind", "count").rows() == [("across_holdouts", 2)]
