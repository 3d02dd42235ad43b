"""The one rule for what may be trained on reaches both the folds and the tests on other corpora."""

import numpy as np
import polars as pl
import pytest

from deceptray import InputError
from deceptray.evaluation import leaks
from deceptray.probe.folds import Trials
from tests import planted
from tests.simulated import cohort_of


def test_a_text_of_another_corpus_is_scored_only_if_it_is_new():
    trained = pl.DataFrame({"text_hash": ["a", "b"], "words_hash": ["A", None]})
    rows = pl.DataFrame({"text_hash": ["a", "b", "c", "d"], "words_hash": ["A", "B", "A", "D"]})
    assert leaks.is_new_text(rows, trained).tolist() == [False, False, False, True]


def crossed():
    """Each speaker stands under two holdout values."""
    return planted.corpus(planted.design(16, topics=1)).with_columns(holdout=pl.Series(np.arange(32) % 11))


def test_no_fit_trains_on_a_scored_speaker_when_another_column_is_held_out():
    cohort = cohort_of(crossed())
    trials, speaker = Trials.of(cohort.design, 4, [0]).kept_apart(cohort.design), cohort.rows["speaker"].to_numpy()
    for fold in range(4):
        is_scored = trials.fold[0] == fold
        assert np.array_equal(trials.train[fold], ~np.isin(speaker, speaker[is_scored]))
        for inner, train in enumerate(trials.inner_train):
            assert not set(speaker[train[fold]]) & set(speaker[trials.inner[fold] == inner])
    without_speakers = cohort_of(crossed().drop("speaker")).design
    assert Trials.of(without_speakers, 4, [0]).kept_apart(without_speakers).train.sum() == 3 * 32


def test_such_a_speaker_counts_as_one_in_the_interval_and_the_shuffles():
    cohort = cohort_of(crossed())
    assert len(set(cohort.design.tie)) == 16
    assert cohort.rows.filter(~cohort.design.repeats_earlier_group)["speaker"].is_unique().all()


def test_a_true_and_a_false_variant_that_many_speakers_give_are_kept_apart():
    d = planted.design(24, topics=1)
    texts = [f"{f'w{each % 12} ' * 5} {'no' if lie else 'yes'}" for each, lie in zip(d.speaker, d.is_lie, strict=True)]
    assert cohort_of(planted.corpus(d).with_columns(text=pl.Series(texts))).design.has_copy_in_other_group.all()


@pytest.mark.parametrize(
    ("data_sets", "answer", "expected"),
    [
        (("deri", "deri"), None, True),
        (("deri", "deri"), "none", True),
        (("true-false", "counterfact"), None, False),
        ((None, None), "all", True),
        ((None, "deri"), "none", False),
        ((None, None), ["a", "b"], True),
        ((None, None), ["a", "c"], False),
    ],
)
def test_who_shares_names_is_the_users_to_say_unless_both_corpora_are_named(data_sets, answer, expected):
    rows = pl.DataFrame({"speaker": [None, None], "holdout": ["1", "2"]})
    assert leaks.are_same_names(("a", "b"), data_sets, (rows, rows), answer) is expected
    with pytest.raises(InputError, match="both have the holdout 1"):
        leaks.are_same_names(("a", "b"), (None, "deri"), (rows, rows), None)
    assert not leaks.are_same_names(("a", "b"), (None, None), (rows[:1], rows[1:]), None)
