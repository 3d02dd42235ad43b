"""Tests on other corpora: which rows may be scored and how, and whether probes on shuffled labels do as well."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deceptray import stats
from deceptray.engine.tasks import Task
from deceptray.evaluation.evaluation import Evaluation
from deceptray.evaluation.leaks import shares_left_to_train_on
from deceptray.evaluation.methods import Candidate
from deceptray.probe import across
from deceptray.probe.across import Crossing
from deceptray.probe.design import Design

# Up to this share of a corpus's rows are left out for being tied to a training row. With more, it is scored in folds.
MOST_SHARE_LEFT_OUT = 0.1
MOST_SHUFFLES_PER_TASK = 50  # without folds, where each is a single fit


class AgainstShuffles(NamedTuple):
    """The two-sided p-value of an AUROC, and the middle 95% of those that shuffled training labels give."""

    p: float
    shuffled_low: float
    shuffled_high: float


def is_tied(keys: np.ndarray, rows: np.ndarray, trained: np.ndarray) -> np.ndarray:
    """For each of `rows`, whether a `trained` row has one of its (rows, keys) keys."""
    return np.any([np.isin(key[rows], key[trained]) for key in keys.T], axis=0)


def least_share_trained_on(design: Design, crossing: Crossing, folds: int) -> float:
    """Of a training topic's lies or truths, the smallest share that a fold's probe is trained on, on average."""
    offered, left = (each.trials(design, folds, [0]) for each in (replace(crossing, keys=None), crossing))
    return min(shares_left_to_train_on(design, offered, left).values())


def in_folds(evaluation: Evaluation, candidate: Candidate, crossing: Crossing) -> list[Task]:
    """They give (seeds, rows) scores for each tested set, under its place in the crossing."""
    recipe = replace(candidate.recipe, validate=False)
    return evaluation.maker.trials(candidate.features, across.score_in_folds, recipe, evaluation.seeds, crossing)


def on_shuffled_labels(evaluation: Evaluation, candidate: Candidate, crossing: Crossing, shuffles: int) -> list[Task]:
    """They give the `aurocs` and `gaps` that `against_shuffles` takes."""
    maker, recipe, numbers = evaluation.maker, replace(candidate.recipe, validate=False), range(1 + shuffles)
    if crossing.keys is not None:
        return maker.trials(candidate.features, across.shuffled_aurocs, recipe, len(numbers), crossing)
    parts = [numbers[first : first + MOST_SHUFFLES_PER_TASK] for first in numbers[::MOST_SHUFFLES_PER_TASK]]
    return [maker.task(candidate.features, across.shuffled_aurocs, recipe, 1, part, crossing) for part in parts]


def against_shuffles(aurocs: np.ndarray, gaps: np.ndarray) -> Sequence[AgainstShuffles]:
    """For each tested set, from (1 + shuffles, sets) arrays whose first row has the true labels.

    The test is on the gaps. Where lies and truths lie far apart, many probes tie at an AUROC of 0 or 1.
    """
    p_values = [float(stats.permutation_p(own[0], own[1:])) for own in np.abs(gaps).T.round(9)]
    ends = np.quantile(aurocs[1:], [0.025, 0.975], axis=0).T.tolist()
    return [AgainstShuffles(p, *own) for p, own in zip(p_values, ends, strict=True)]
