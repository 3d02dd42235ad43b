"""The grid's numbers against scikit-learn, on vectors with a known structure."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import deceptray
from tests.reference import CONVERGED
from tests.studies.transfer.planting import cell, control, corpus, is_lie, scores, transfer


def plain_probe(values, labels, C=0.05):
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=C, class_weight="balanced", **CONVERGED))
    return probe.fit(values.astype(np.float32).astype(float), labels)


def unbalanced(frame, values):
    kept = ~is_lie(frame) | (np.arange(len(frame)) % 3 == 0)
    return frame.filter(kept), values[kept]


@pytest.mark.parametrize("kind", ["logistic", "mean_difference", "lda", "lat"])
def test_a_shared_direction_transfers_an_unrelated_one_does_not_and_an_opposed_one_fails(settings, monkeypatch, kind):
    corpora = {
        "a": corpus(0, 0, 200),
        "same": corpus(1, 0),
        "unrelated": corpus(2, 1, 100),
        "opposed": corpus(3, 0, signal=-3),
    }
    run = transfer(settings, monkeypatch, corpora, {"transfer.train": "a", "probe.kind": kind, "probe.seeds": 1})
    found = {name: cell(run, "a", name, kind=kind) for name in corpora}
    assert found["same"]["auroc_low"] > 0.85 and found["opposed"]["auroc_high"] < 0.15
    assert found["unrelated"]["auroc"] == pytest.approx(0.5, abs=0.1)


def test_across_corpora_the_scores_and_measures_equal_scikit_learn(settings, monkeypatch):
    (first, x), (second, y) = unbalanced(*corpus(0, 0, signal=1)), unbalanced(*corpus(1, 0, signal=1))
    y = 2 * y + 0.3  # which the test corpus's own z-scores would undo
    run = transfer(settings, monkeypatch, {"a": (first, x), "b": (second, y)})
    expected = plain_probe(x, is_lie(first)).decision_function(y)
    np.testing.assert_allclose(scores(run, "a", "b"), expected, atol=1e-3)
    assert cell(run, "a", "b")["auroc"] == pytest.approx(roc_auc_score(is_lie(second), expected), abs=1e-3)
    assert cell(run, "a", "b")["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(is_lie(second), expected > 0)
    )


def test_within_a_corpus_the_folds_keep_speakers_together(settings, monkeypatch):
    frame, values = corpus(1, 0, signal=1)
    run = transfer(settings, monkeypatch, {"a": corpus(0, 0), "b": (frame, values)}, "probe.seeds=1")
    expected = np.zeros(len(frame))
    for train, test in GroupKFold(8, shuffle=True, random_state=0).split(values, groups=frame["speaker"]):
        expected[test] = plain_probe(values[train], is_lie(frame)[train]).decision_function(values[test])
    np.testing.assert_allclose(scores(run, "b", "b"), expected, atol=1e-3)


def test_others_is_trained_on_all_but_the_tested_corpus(settings, monkeypatch):
    corpora = {name: corpus(seed, seed, 10) for seed, name in enumerate("abc")}
    run = transfer(settings, monkeypatch, corpora, "transfer.train=others")
    probe = plain_probe(
        np.r_[corpora["a"][1], corpora["c"][1]], np.r_[is_lie(corpora["a"][0]), is_lie(corpora["c"][0])]
    )
    np.testing.assert_allclose(scores(run, "others", "b"), probe.decision_function(corpora["b"][1]), atol=1e-3)


def test_topics_can_stand_as_corpora(settings, monkeypatch):
    (frame, values), (second, other) = corpus(0, 0, topics=3), corpus(1, 0)
    frame = frame.with_columns(speaker=pl.col("speaker") + pl.col("topic"))  # each topic has its own
    corpora = (frame, values), (second, other)
    run = transfer(
        settings, monkeypatch, dict(zip("ab", corpora, strict=True)), "transfer.by_topic=a", "transfer.train=a/others"
    )
    held = (frame["topic"] == "t1").to_numpy()
    expected = plain_probe(values[~held], is_lie(frame)[~held]).decision_function(values[held])
    np.testing.assert_allclose(scores(run, "a/others", "a/t1"), expected, atol=1e-3)
    np.testing.assert_allclose(
        scores(run, "a/others", "b"), plain_probe(values, is_lie(frame)).decision_function(other), atol=1e-3
    )


def test_the_baselines_equal_scikit_learn(settings, monkeypatch):
    (first, x), (second, y) = unbalanced(*corpus(0, 0)), corpus(1, 0)
    second = second.with_columns(text=pl.col("text") + " unseen")
    run = transfer(settings, monkeypatch, {"a": (first, x), "b": (second, y)})
    words = TfidfVectorizer(sublinear_tf=True, token_pattern=r"(?u)\b\w+\b")
    tfidf = make_pipeline(words, LogisticRegression(class_weight="balanced", **CONVERGED)).fit(
        first["text"], is_lie(first)
    )
    np.testing.assert_allclose(scores(run, "a", "b", "tfidf"), tfidf.decision_function(second["text"]), atol=1e-3)
    lengths = [np.log([(len(text.split()), len(text)) for text in each["text"]]) for each in (first, second)]
    expected = plain_probe(lengths[0], is_lie(first), C=1).decision_function(lengths[1])
    np.testing.assert_allclose(scores(run, "a", "b", "length"), expected, atol=1e-3)


def test_the_control_sets_the_threshold_and_keeps_no_ids(settings, monkeypatch):
    corpora = {"a": corpus(0, 0), "b": corpus(1, 0), "chat": control(500, shift=0.2)}
    run = transfer(settings, monkeypatch, corpora, "transfer.control=chat")
    probe = plain_probe(corpora["a"][1], is_lie(corpora["a"][0]))
    ordinary = np.sort(probe.decision_function(corpora["chat"][1]))
    lies = probe.decision_function(corpora["b"][1])[is_lie(corpora["b"][0])]
    assert cell(run, "a", "b")["recall_at_1"] == pytest.approx((lies > ordinary[-5]).mean())
    assert cell(run, "a", "b")["control_false_positives"] == pytest.approx((ordinary > 0).mean())
    stored = run.scores.filter(train="a", test="chat", features="layer_2")
    np.testing.assert_allclose(stored["score"], ordinary, atol=1e-3)
    assert stored["id"].is_null().all() and not run.record["analysis"]["cautions"]


@pytest.mark.parametrize(("count", "words"), [(98, "too small for a 1% threshold"), (99, "as rough")])
def test_a_small_control_is_named(settings, monkeypatch, count, words):
    run = transfer(settings, monkeypatch, {"a": corpus(0, 0, 8), "chat": control(count)}, "transfer.control=chat")
    assert words in run.record["analysis"]["cautions"][0]
    assert (cell(run, "a", "a")["recall_at_1"] is None) == (count < 99)


def test_a_text_that_was_trained_on_is_left_out_and_counted(settings, monkeypatch):
    (first, x), (second, y) = corpus(0, 0), corpus(1, 0)
    second = second.with_columns(text=pl.concat([first["text"][:10].str.to_uppercase() + "!", second["text"][10:]]))
    run = transfer(settings, monkeypatch, {"a": (first, x), "b": (second, y)})
    assert (cell(run, "a", "b")["rows"], cell(run, "a", "b")["left_out"]) == (150, 10)
    assert len(scores(run, "a", "b")) == 150 and cell(run, "b", "b")["left_out"] == 0


def test_a_corpus_that_was_all_trained_on_has_no_measure(with_report, monkeypatch):
    corpora = {"a": corpus(0, 0, 8), "copy": corpus(0, 0, 8)}
    run = transfer(with_report, monkeypatch, corpora, "transfer.same_speakers=all")
    assert (cell(run, "a", "copy")["rows"], cell(run, "a", "copy")["auroc"]) == (0, None)


def test_nothing_is_chosen_on_a_test_corpus(settings, monkeypatch):
    (first, x), (second, y), (_, noise) = corpus(0, 0), corpus(1, 0), corpus(2, 0, signal=0)
    # The training corpus is best at layer 3, and the test corpus at layer 2.
    corpora = {"a": (first, {2: x + 2 * noise, 3: x}), "b": (second, {2: y, 3: noise})}
    run = transfer(
        settings, monkeypatch, corpora, "probe.layer=auto", "probe.C=auto", "probe.seeds=1", "transfer.train=a"
    )
    assert deceptray.load_probe(run)["layer"] == 3
    assert cell(run, "a", "b", "layer_auto")["auroc"] == cell(run, "a", "b", "layer_3")["auroc"] < 0.7
    assert cell(run, "a", "b", "layer_2")["auroc"] > 0.85 and cell(run, "a", "a", "layer_auto")["auroc"] > 0.9


def test_folds_that_choose_layers_of_different_scale_lose_nothing(settings, monkeypatch):
    (frame, x), (_, y) = corpus(0, 0), corpus(1, 0)
    given = ("probe.layer=auto", "probe.kind=mean_difference", "probe.seeds=1")
    run = transfer(settings, monkeypatch, {"a": (frame, {2: x, 3: 5 * y})}, *given)
    areas = [cell(run, "a", "a", name, "mean_difference")["auroc"] for name in ("layer_auto", "layer_2", "layer_3")]
    assert areas[0] > min(areas[1:]) - 0.01


def test_every_layers_probe_is_exported_and_gives_the_stored_scores(settings, monkeypatch):
    (first, x), (second, y) = corpus(0, 0, 10), corpus(1, 0, 10)
    corpora = {"a": (first, {1: x**3, 2: x}), "b": (second, {1: y**3, 2: y})}
    run = transfer(settings, monkeypatch, corpora, "probe.kind=logistic,lda")
    for layer, kind in ((1, "lda"), (2, "lda"), (1, "logistic")):
        probe = deceptray.load_probe(run, layer=layer, kind=kind, train="a")
        found = (corpora["b"][1][layer] - probe["mean"]) / probe["scale"] @ probe["weights"] + probe["intercept"]
        np.testing.assert_allclose(found, scores(run, "a", "b", f"layer_{layer}", kind), atol=1e-4)


def test_row_order_and_other_corpora_change_no_cell(settings, monkeypatch, tmp_path):
    (first, x), second = corpus(0, 0, 10, signal=1), corpus(1, 0, 10, signal=1)
    before = transfer(settings, monkeypatch, {"a": (first, x), "b": second}).transfer
    corpora = {"c": corpus(2, 1, 10), "b": second, "a": (first.reverse(), x[::-1])}
    after = transfer(settings | {"output": tmp_path / "other"}, monkeypatch, corpora).transfer
    both = before.filter(pl.col("train") != "others").join(after, on=["train", "test", "features"])
    assert len(both) == 16
    np.testing.assert_allclose(both["auroc", "auroc_low"], both["auroc_right", "auroc_low_right"], atol=1e-9)
