"""Tasks for a probe that is trained on some topics and tested on others, with which they may share speakers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from deceptray.probe.adjusting import fitter_for
from deceptray.probe.design import Design
from deceptray.probe.fitting import Values
from deceptray.probe.folds import Trials
from deceptray.probe.metrics import auroc
from deceptray.probe.recipe import Recipe
from deceptray.probe.shuffling import labellings
from deceptray.probe.tasks import Arrays


@dataclass(frozen=True)
class Crossing:
    """The topics that are trained on, and the sets of other rows that are tested.

    With (rows, keys) `keys`, the tested rows are scored in folds, each by a probe that saw no row with one of that
    fold's keys. Without them one probe scores all.
    """

    topics: tuple[int, ...]
    tested: tuple[np.ndarray, ...]
    keys: np.ndarray | None = None

    def trials(self, design: Design, folds: int, seeds: Sequence[int]) -> Trials:
        """A trial for each seed, or the single one that there is without folds."""
        is_trained_on = np.isin(design.topic, self.topics)
        if self.keys is None:
            return Trials.without_folds(design, is_trained_on)
        is_scored = np.isin(np.arange(len(is_trained_on)), np.concatenate(self.tested))
        return Trials.across(design, folds, seeds, is_trained_on, is_scored, self.keys)


def score_in_folds(
    values: Values, design: Design, recipe: Recipe, folds: int, seeds: Sequence[int], crossing: Crossing
) -> Arrays:
    """(seeds, rows) scores for each tested set, under its place in the crossing."""
    scores = _scores(values, design, recipe, crossing.trials(design, folds, seeds), crossing)
    return {str(place): scores[:, rows] for place, rows in enumerate(crossing.tested)}


def shuffled_aurocs(
    values: Values, design: Design, recipe: Recipe, folds: int, numbers: Sequence[int], crossing: Crossing
) -> Arrays:
    """`aurocs` and `gaps` are (numbers, tested sets), from probes trained under each numbered shuffle of the labels.

    Number 0 has the true labels, and the tested rows always keep theirs. As in `tasks.permute`, a training text or
    speaker that stands in several groups counts in the first only.
    """
    rows, trained = design.of_topics(crossing.topics)
    counts_once = np.flatnonzero(~trained.repeats_earlier_group)
    labels, weight = np.tile(design.is_lie, (len(numbers), 1)), np.zeros((len(numbers), len(design.is_lie)))
    for place, shuffle in enumerate(labellings(trained.only(counts_once), numbers)):
        labels[place, rows[counts_once]], weight[place, rows[counts_once]] = shuffle.is_lie, shuffle.weight
    trials = replace(crossing.trials(design, folds, [0]), seeds=[0] * len(numbers), labels=labels, weight=weight)
    scores = _scores(values, design, recipe, trials, crossing)
    aurocs = [[auroc(own[each], design.is_lie[each]) for each in crossing.tested] for own in scores]
    gaps = [_gaps(scores[:, each], design.is_lie[each]) for each in crossing.tested]
    return {"aurocs": np.array(aurocs), "gaps": np.column_stack(gaps)}


def _gaps(scores: np.ndarray, is_lie: np.ndarray) -> np.ndarray:
    """For (trials, rows) scores: the lies' mean minus the truths', in standard deviations of all the scores."""
    gap, deviation = scores[:, is_lie].mean(axis=1) - scores[:, ~is_lie].mean(axis=1), scores.std(axis=1)
    return np.asarray(np.divide(gap, deviation, out=np.zeros(len(gap)), where=deviation > 0))


def _scores(values: Values, design: Design, recipe: Recipe, trials: Trials, crossing: Crossing) -> np.ndarray:
    """(trials, rows), of which only the tested rows' mean anything."""
    trained = np.flatnonzero(np.isin(design.topic, crossing.topics))
    by_split, _ = fitter_for(values, design, trials, recipe).train_and_score(trained)
    return by_split if crossing.keys is None else trials.held_out(by_split, np.arange(len(design.is_lie)))
