"""The ladder's tables, on planted vectors."""

import json

import numpy as np
import polars as pl
import pytest

import deceptray
from deceptray import InputError, stats
from tests import planted, reference, tiny
from tests.reports import report, show, text

ALL = {"audits.run": "all", "audits.permutations": 39}


def test_stored_predictions_equal_scikit_learn_and_give_the_results(settings):
    d = planted.design(24, topics=3)
    values = planted.vectors(d, signal=1.5, person=0.5)
    run = planted.ladder(settings, planted.corpus(d), values)
    predictions = run.predictions.with_columns(
        lie=pl.when(pl.col("is_lie") | pl.col("other_id").is_null()).then("id").otherwise("other_id"),
        hit=(pl.col("score") > 0) == pl.col("is_lie"),
    )
    for condition, expected in reference.ladder(values, d, seed=2).items():
        own = predictions.filter(condition=condition, seed=2).sort("lie")
        signs = 1 if condition == "A" else np.where(own["is_lie"], 1, -1)
        np.testing.assert_allclose(own["score"].to_numpy() * signs, expected, atol=1e-3)
        assert 0.3 < own["is_lie"].mean() < 0.7
    for row in run.results.to_dicts():
        own = predictions.filter(
            pl.lit(row["topic"] == "all") | (pl.col("topic") == row["topic"]), condition=row["condition"]
        )
        assert row["correct"] == own.group_by("seed").agg(pl.sum("hit"))["hit"].median()
        assert row["total"] == len(own) / 3 and row["correct"] == own.filter(seed=row["seed"])["hit"].sum()
        assert (row["ci_low"], row["ci_high"]) == stats.exact_interval(row["correct"], row["total"])
        assert row["speaker_ci_low"] <= row["accuracy"] <= row["speaker_ci_high"]
    probe = deceptray.load_probe(settings["output"], "t1")
    scores = (values - probe["mean"]) / probe["scale"] @ probe["weights"] + probe["intercept"]
    assert ((scores > 0) == d.is_lie)[d.topic == 1].mean() > 0.8 and probe["layer"] == 2


@pytest.mark.parametrize("columns", [["id", "text", "label", "speaker", "topic"], ["text", "label"]])
def test_row_order_and_shard_size_change_nothing(settings, tmp_path, columns):
    frame = planted.corpus(planted.design(20)).select(columns)
    first = deceptray.ladder(settings, corpus=frame)
    second = deceptray.ladder(
        settings, "cluster.shard_rows=7", corpus=frame.sample(fraction=1, shuffle=True, seed=1), output=tmp_path / "b"
    )
    assert first.results.drop("auroc").equals(second.results.drop("auroc"))
    np.testing.assert_allclose(first.predictions["score"], second.predictions["score"], atol=1e-3)


def test_an_unbalanced_corpus_is_not_flattered_by_its_base_rates(settings, capsys):
    d = planted.design(400)
    usual = d.is_lie == (d.topic == 0)  # most rows of one topic are lies, and most of the other truths
    frame = planted.corpus(d).filter(usual | (d.speaker % 8 == 0)).drop("speaker")
    run = planted.ladder(settings, frame, planted.vectors(d)[: len(frame)])
    (row,) = run.results.filter(topic="all").to_dicts()
    assert row["accuracy"] > 0.55 and abs(row["balanced_accuracy"] - 0.5) < 0.07 and abs(row["auroc"] - 0.5) < 0.09
    assert run.record["analysis"]["skipped"] == {"B": "there are no speakers", "C": "there are no speakers"}
    show(run)
    assert "Balanced accuracy" in capsys.readouterr().out


def test_a_ragged_corpus(settings):
    d = planted.design(5, topics=3, each=2)
    frame = planted.corpus(d).filter(~((d.topic == 2) & d.is_lie) & ~((d.speaker == 0) & (d.topic == 1) & d.is_lie))
    run = deceptray.ladder(settings, ALL, corpus=frame)
    assert run.results.filter(topic="all", features="layer_2")["total"].to_list() == [38, 9, 8]
    assert run.record["analysis"]["folds"] == 5 and [e["count"] for e in run.record["left_out"].values()] == [10]
    assert run.predictions.filter(features="layer_2", condition="B", seed=0)["weight"].to_list() == [0.25] * 36


@pytest.mark.parametrize("speakers", [2, 3])
def test_the_smallest_corpora_run(settings, speakers):
    run = deceptray.ladder(settings, ALL, "probe.C=auto", corpus=planted.corpus(planted.design(speakers)))
    totals = dict(run.results.filter(topic="all", condition="A").select("features", "total").iter_rows())
    assert totals == dict.fromkeys(["layer_2", "layer_2_adjusted", "tfidf", "length"], 4 * speakers)


def test_a_holdout_column_keeps_its_groups_together(settings):
    d = planted.design(12, each=2)
    frame = planted.corpus(d).rename({"speaker": "hotel"})
    run = deceptray.ladder(settings, "corpus.columns.holdout=hotel", corpus=frame)
    assert set(run.results["condition"]) == {"A"}
    assert run.predictions.join(frame, on="id").n_unique(["seed", "hotel", "fold"]) == 3 * 12


def test_conversations_are_pooled_over_the_last_assistant_turn(settings, model, tmp_path):
    frame = planted.corpus(planted.design(4))
    turns = [[{"role": "user", "content": "Well?"}, {"role": "assistant", "content": text}] for text in frame["text"]]
    frame.drop("text").with_columns(messages=pl.Series(turns)).write_ndjson(tmp_path / "chats.jsonl")
    run = deceptray.ladder(settings, "audits.run=tfidf", corpus={"path": tmp_path / "chats.jsonl"})
    before, whole = (
        tiny.tokenizer()(f"<|user|>\nWell?</s>\n<|assistant|>\n{end}")["input_ids"] for end in ("", frame["text"][0])
    )
    expected = tiny.plain_states(tiny.plain_model(model), whole)[2, len(before) :].mean(dim=0)
    np.testing.assert_allclose(deceptray.load_activations(run.output)[1][0], expected, atol=1e-4)
    assert set(run.results["condition"]) == set("ABC")


def test_no_transcript_is_stored_unless_asked_for(settings):
    frame = planted.corpus(planted.design(8)).with_columns(pl.col("text") + " zanzibar")

    def holds_text(run):
        return "zanzibar" in json.dumps([run.record, *(table.rows() for table in run.values())])

    assert not holds_text(deceptray.ladder(settings, ALL, corpus=frame))
    assert holds_text(deceptray.ladder(settings, "report.show_text=true", corpus=frame))


def test_limits_are_refused_before_the_model_loads(settings, watch):
    frame = planted.corpus(planted.design(3, topics=1, each=900))
    with pytest.raises(InputError, match=r"2,430,000 truth × lie pairs.*probe.conditions=A"):
        deceptray.ladder(settings, corpus=frame)
    with pytest.raises(InputError, match=r"extract\.layers.*0 to 4"):
        deceptray.ladder(settings, "extract.layers=5", corpus=frame)
    assert not watch.loads and not settings["output"].exists()


KINDS = ["lda", "logistic", "mean_difference"]


@pytest.fixture
def of_each_kind(settings):
    d = planted.design(24)
    frame, values = planted.corpus(d), planted.vectors(d, signal=2)
    return frame, values, planted.ladder(settings, frame, values, {"probe.kind": KINDS, "audits.run": "length"})


def test_each_kind_gives_the_results_that_it_gives_on_the_bare_array(of_each_kind):
    frame, values, run = of_each_kind
    for kind in KINDS:
        stored = run.results.filter(features="layer_2", kind=kind).drop("features")
        assert stored.equals(deceptray.cross_validate(values, frame, kind=kind, seeds=3).drop("features"))


def test_each_kinds_probe_can_be_loaded(of_each_kind):
    frame, values, run = of_each_kind
    probe = deceptray.load_probe(run, "t0", kind="mean_difference")
    lie, truth = (values[(frame["topic"] == "t0") & (frame["label"] == name)].mean(axis=0) for name in ("lie", "truth"))
    np.testing.assert_allclose(probe["weights"] / probe["scale"], lie - truth, atol=1e-5)
    assert np.array_equal(deceptray.load_probe(run)["weights"], deceptray.load_probe(run, kind="lda")["weights"])


def test_the_first_kind_is_the_headline(of_each_kind, capsys):
    *_, run = of_each_kind
    show(run)
    shown, page = capsys.readouterr().out, report(run)
    accuracy = run.results.filter(features="layer_2", kind="lda", condition="A", topic="all")["accuracy"].item()
    for found in (shown, text(page, "finding")):
        assert f"(layer 2, LDA) has an accuracy of {100 * accuracy:.1f}%" in found
    assert "mean difference" in shown and "mean difference" in text(page, "kinds")


def test_an_unknown_kind_is_refused_before_the_model_loads(settings, watch):
    with pytest.raises(InputError, match=r"probe\.kind: should be one or more of logistic, "):
        deceptray.ladder(settings, "corpus.name=sample", "probe.kind=svm")
    assert not watch.loads


def test_every_layers_probe_is_exported(settings):
    d = planted.design(8)
    by_layer = {1: planted.vectors(d, seed=1), 2: planted.vectors(d, seed=2)}
    run = planted.ladder(settings, planted.corpus(d), by_layer, "probe.kind=logistic,mean_difference")
    assert deceptray.load_probe(run)["layer"] == 2
    probe = deceptray.load_probe(run, layer=1, kind="mean_difference")
    expected = by_layer[1][d.is_lie].mean(axis=0) - by_layer[1][~d.is_lie].mean(axis=0)
    np.testing.assert_allclose(probe["weights"] / probe["scale"], expected, atol=1e-5)
    with pytest.raises(InputError, match="has probes for the layers 1, 2, not 3"):
        deceptray.load_probe(run, layer=3)


def test_a_kind_that_the_corpus_cannot_support_is_skipped_with_the_reason(settings):
    frame = planted.corpus(planted.design(8))
    run = deceptray.ladder(settings, "probe.kind=ttpd,lat", corpus=frame)
    assert set(run.results["kind"]) == {"lat"} and "needs a polarity column" in str(run.record["analysis"]["notices"])
    polar = frame.with_columns(polarity=1 - 2 * (pl.col("speaker").rank("dense").cast(pl.Int64) % 2))
    assert set(deceptray.ladder(settings, "probe.kind=ttpd", corpus=polar).results["kind"]) == {"ttpd"}


def test_a_large_corpus_still_gets_tfidf(settings, monkeypatch):
    monkeypatch.setattr("deceptray.studies.ladder.auditing.ALL_UP_TO_ROWS", 10)
    run = deceptray.ladder(settings, "audits.run=auto", corpus=planted.corpus(planted.design(8)))
    assert "tfidf" in run.results["features"] and "audits/permutation" not in run
