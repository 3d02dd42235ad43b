"""What a cell's probe may be trained on, and what its verdict rests on."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

import deceptray
from benchmarks import null_corpora, nulls
from deceptray import InputError
from deceptray.evaluation.verdicts import BETTER, UNCLEAR, WORSE, verdict
from deceptray.probe.across import Crossing, shuffled_aurocs
from deceptray.probe.recipe import Recipe
from deceptray.probe.shuffling import labellings
from tests import planted, reports
from tests.studies.transfer.planting import cell, control, corpus, is_lie, scores, transfer
from tests.studies.transfer.test_numbers import plain_probe


def first_sentence(run):
    return reports.made(run).finding.findings[0]


def without_each_fold(trained, tested, column):
    """scikit-learn's scores, where a fold's probe saw no row with one of that fold's values of `column`."""
    (first, x), (second, y) = trained, tested
    expected = np.zeros(len(second))
    for _, fold in GroupKFold(8, shuffle=True, random_state=0).split(y, groups=second[column]):
        used = ~first[column].is_in(second[column][fold].implode()).to_numpy()
        expected[fold] = plain_probe(x[used], is_lie(first)[used]).decision_function(y[fold])
    return expected


@pytest.mark.parametrize("column", ["speaker", "hotel"])
def test_speakers_and_holdout_values_are_held_out_between_topics(settings, monkeypatch, column):
    frame, values = corpus(0, 0, 24, signal=1)
    frame, held = frame.rename({"speaker": column}), (frame["topic"] == "t1").to_numpy()
    given = {
        "transfer.by_topic": "a",
        "probe.seeds": 1,
        "corpora.a.columns.holdout": "hotel" if column == "hotel" else None,
    }
    run = transfer(settings, monkeypatch, {"a": (frame, values)}, given)
    expected = without_each_fold((frame.filter(~held), values[~held]), (frame.filter(held), values[held]), column)
    np.testing.assert_allclose(scores(run, "a/t0", "a/t1"), expected, atol=1e-3)
    assert cell(run, "a/t0", "a/t1")["in_folds"]


def test_between_corpora_the_users_answer_decides(settings, monkeypatch):
    (first, x), (second, y) = corpus(0, 0, 24), corpus(1, 0, 24)
    corpora = {"a": (first, x), "b": (second.with_columns(first["speaker"]), y)}
    same = transfer(settings, monkeypatch, corpora, "transfer.same_speakers=all", "probe.seeds=1")
    np.testing.assert_allclose(scores(same, "a", "b"), without_each_fold(*corpora.values(), "speaker"), atol=1e-3)
    other = transfer(settings, monkeypatch, corpora, "transfer.same_speakers=none")
    np.testing.assert_allclose(scores(other, "a", "b"), plain_probe(x, is_lie(first)).decision_function(y), atol=1e-3)


def test_a_few_near_copies_are_left_out_of_a_test_and_of_the_control(settings, monkeypatch):
    (first, x), (second, y), (chat, z) = corpus(0, 0), corpus(1, 0), control(30)
    copies = first["text"][:6] + " indeed"
    second, chat = (each.with_columns(text=pl.concat([copies, each["text"][6:]])) for each in (second, chat))
    run = transfer(settings, monkeypatch, {"a": (first, x), "b": (second, y), "c": (chat, z)}, "transfer.control=c")
    assert (cell(run, "a", "b")["left_out"], cell(run, "a", "b")["in_folds"], len(scores(run, "a", "c"))) == (
        6,
        False,
        24,
    )


def test_a_cell_with_nothing_left_to_train_on_is_refused(settings, monkeypatch):
    frame, values = corpus(0, 0, 12)
    frame = frame.with_columns(speaker=pl.lit("only one"), item=pl.int_range(pl.len()))
    with pytest.raises(InputError, match="Too little"):
        transfer(settings, monkeypatch, {"a": (frame.drop("item"), values)}, "transfer.by_topic=a")
    with pytest.raises(InputError, match="Too little"):
        transfer(settings, monkeypatch, {"a": (frame, values)}, "corpora.a.columns.holdout=item")


def test_the_shuffled_probes_equal_scikit_learns():
    d = planted.design(20)
    values, trained = planted.vectors(d, signal=1), d.topic == 0
    crossing = Crossing((0,), (np.flatnonzero(~trained),))
    found = shuffled_aurocs(values, d, Recipe(conditions=("A",)), 1, range(4), crossing)["aurocs"][:, 0]
    probes = [plain_probe(values[trained], each.is_lie) for each in labellings(d.of_topics([0])[1], range(4))]
    expected = [roc_auc_score(d.is_lie[~trained], probe.decision_function(values[~trained])) for probe in probes]
    np.testing.assert_allclose(found, expected, atol=3e-3)
    assert len(set(found)) == 4


@pytest.mark.parametrize("kind", ["logistic", "mean_difference"])
def test_a_signal_so_strong_that_many_directions_rank_it_still_beats_the_shuffles(settings, monkeypatch, kind):
    corpora = {"a": corpus(0, 0, signal=12), "b": corpus(1, 0, signal=12)}
    run = transfer(settings, monkeypatch, corpora, {"probe.kind": kind, "transfer.train": "a"})
    assert verdict(cell(run, "a", "b", kind=kind)) == BETTER


def test_a_verdict_needs_both_the_interval_and_the_shuffles():
    cases = [(0.55, 0.7, 0.01), (0.3, 0.45, 0.05), (0.55, 0.7, 0.06), (0.45, 0.7, 0.01), (0.55, 0.7, None)]
    found = [verdict({"auroc_low": low, "auroc_high": high, "p": p}) for low, high, p in cases]
    assert found == [BETTER, WORSE, UNCLEAR, UNCLEAR, UNCLEAR]


def test_an_easy_test_corpus_fools_the_interval_but_not_the_shuffles():
    null = nulls.NULLS["Meaningless training labels, and an easy test corpus"]
    tables = [nulls.transfer_on_arrays(null, null.draw(np.random.default_rng(seed))) for seed in range(8)]
    cells = pl.concat(tables).filter(features="layer_1").to_dicts()
    assert sum(not each["auroc_low"] < 0.5 < each["auroc_high"] for each in cells) >= 3
    assert sum(verdict(each) != UNCLEAR for each in cells) <= 1


@pytest.mark.parametrize("study", ["transfer", "within", "ladder"])
def test_a_headline_that_the_prompt_explains_says_so_first(settings, study):
    frames = {name: frame for name, (frame, _) in null_corpora.instructed(np.random.default_rng(0)).items()}
    if study == "ladder":
        run = deceptray.ladder(settings, "audits.run=prompt,length", corpus=frames["a"])
    else:
        run = deceptray.transfer(settings, {"corpora": frames if study == "transfer" else {"a": frames["a"]}})
        assert cell(run, "a", "a", "prompt")["auroc"] == 1
    assert "not shown to beat the prompt alone" in first_sentence(run)


def test_a_headline_that_no_baseline_explains_names_none(settings, monkeypatch):
    run = transfer(settings, monkeypatch, {"a": corpus(0, 0), "b": corpus(1, 0)})
    assert "may explain" not in first_sentence(run) and "prompt" not in run.transfer["features"]
    assert cell(run, "a", "b")["p"] == 0.01
