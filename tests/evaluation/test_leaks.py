"""The one rule for what may be trained on reaches both the folds and the tests on other corpora."""

import numpy as np
import polars as pl

from deceptray.evaluation import leaks
from deceptray.probe.folds import Trials
from tests import planted
from tests.simulated import cohort_of


def test_a_text_of_another_corpus_is_scored_only_if_it_is_new():
    trained = pl.DataFrame({"text_hash": ["a", "b"], "words_hash": ["A", None]})
    rows = pl.DataFrame({"text_hash": ["a", "b", "c", "d"], "words_hash": ["A", "B", "A", "D"]})
    assert leaks.may_be_scored(rows, trained).tolist() == [False, False, False, True]


def test_a_column_that_joins_the_rule_is_kept_apart_everywhere(monkeypatch):
    d = planted.design(16, topics=1)
    frame = planted.corpus(d).with_columns(holdout=pl.Series(np.arange(32) % 11))  # which cuts across speakers

    def shares_speakers():
        cohort = cohort_of(frame)
        trials, speaker = Trials.of(cohort.design, 4, [0]).kept_apart(cohort.design), cohort.rows["speaker"].to_numpy()
        in_folds = any(set(speaker[trials.train[fold]]) & set(speaker[trials.fold[0] == fold]) for fold in range(4))
        rows = cohort.rows.with_columns(words_hash="text_hash").sort("speaker")
        return in_folds, leaks.may_be_scored(rows[0], trained=rows[1]).item()

    assert shares_speakers() == (True, True)
    for module in ("leaks", "designs"):
        monkeypatch.setattr(f"deceptray.evaluation.{module}.columns_kept_apart", lambda across_corpora: ["speaker"])
    assert shares_speakers() == (False, False)
    without_speakers = cohort_of(frame.drop("speaker")).design
    assert Trials.of(without_speakers, 4, [0]).kept_apart(without_speakers).train.sum() == 3 * 32
