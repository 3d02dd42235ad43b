"""The units of probing that are sent to workers. Each takes the features and the design, and gives plain arrays."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deceptray.probe.adjusting import fitter_for
from deceptray.probe.conditions import CrossValidation
from deceptray.probe.design import Design
from deceptray.probe.fitting import Fitter, Values
from deceptray.probe.folds import Trials
from deceptray.probe.recipe import Recipe
from deceptray.probe.vectors import blocks

Arrays = dict[str, np.ndarray]


def cross_validate(
    values: Values,
    design: Design,
    recipe: Recipe,
    folds: int,
    seeds: Sequence[int],
    topics: Sequence[int] | None = None,
) -> Arrays:
    """Each seed's held-out scores; see `CrossValidation.held_out_scores`. With `topics`, the others do not exist."""
    if topics is not None:
        rows, design = design.of_topics(topics)
        values, folds = values[rows], min(folds, design.groups)
    return CrossValidation(values, design, Trials.of(design, folds, seeds), recipe).held_out_scores()


def permute(values: Values, design: Design, recipe: Recipe, folds: int, numbers: Sequence[int]) -> Arrays:
    """Each condition's accuracy under each numbered shuffle of the labels. Number 0 has the true labels.

    A text or a speaker that stands in several groups counts in the first only, since groups are shuffled independently.
    """
    if design.repeats_earlier_group.any():
        kept = np.flatnonzero(~design.repeats_earlier_group)
        values, design = values[kept], design.only(kept)
    found = dict.fromkeys(recipe.conditions, np.full(len(numbers), 0.5))
    for wanted, by_topic in (("AB", False), ("C", True)):
        conditions = tuple(name for name in recipe.conditions if name in wanted)
        if not design.is_paired.any():  # only copies formed pairs, so B and C stay at chance
            conditions = tuple(name for name in conditions if name == "A")
        if conditions:
            trials = Trials.of(design, folds, [0]).shuffled(design, numbers, by_topic)
            found |= CrossValidation(values, design, trials, replace(recipe, conditions=conditions)).accuracies()
    return found


def train_on_fewer(
    values: Values, design: Design, recipe: Recipe, folds: int, seeds: Sequence[int], share: float
) -> Arrays:
    """Each condition's accuracy for each seed, when only this share of the training groups is used."""
    return CrossValidation(values, design, Trials.of(design, folds, seeds, share), recipe).accuracies()


def across_topics(values: Values, design: Design, recipe: Recipe, folds: int, seeds: Sequence[int]) -> Arrays:
    """`scores` is (seeds, training topics, rows): each topic's own probe on the held-out rows of every topic."""
    fitter = fitter_for(values, design, Trials.of(design, folds, seeds), recipe)
    every_row = np.arange(len(design.is_lie))
    scores = np.empty((len(seeds), design.topics, len(every_row)))
    for topic in range(design.topics):
        by_split, _ = fitter.train_and_score(np.flatnonzero(design.topic == topic))
        scores[:, topic] = fitter.trials.held_out(by_split, every_row)
    return {"scores": scores}


def train_on_topics(values: Values, design: Design, recipe: Recipe, topics: Sequence[int]) -> Arrays:
    """`scores` for every row, from one probe fitted on all the rows of these topics.

    For vectors the probe comes too: score = ((x − `mean`) / `scale`) · `weights` + `intercept`.
    """
    is_trained_on = np.isin(design.topic, topics)
    fitter = fitter_for(values, design, Trials.without_folds(design, is_trained_on), recipe)
    (scores,), probes = fitter.train_and_score(np.flatnonzero(is_trained_on))
    if probes is None:
        return {"scores": scores}
    z_scores = {"mean": fitter.vectors.mean, "scale": fitter.vectors.deviation}
    return {"scores": scores, "weights": probes.weights[0], "intercept": probes.intercepts[0], **z_scores}


def held_out_probes(values: np.ndarray, design: Design, recipe: Recipe, folds: int, seed: int) -> Arrays:
    """Condition A's probes on raw vectors: `weights` is (folds, topics, width), and each fold's never saw that fold."""
    fitter = Fitter(values, design, Trials.of(design, folds, [seed]), recipe)
    vectors = fitter.vectors
    weights, intercepts = np.zeros((folds, design.topics, values.shape[1])), np.zeros((folds, design.topics))
    for rows in recipe.training_sets(design.topic):
        probes = fitter.probes(rows)
        # A dimension that never varies between whole texts can still vary between tokens, and must count for nothing.
        on_varying = probes.weights * (vectors.inverse_deviation > 0)
        raw, raw_intercepts = on_raw_vectors(on_varying, probes.intercepts, vectors.mean, vectors.deviation)
        topics = np.unique(design.topic[rows])
        weights[:, topics] += raw[:, None]
        intercepts[:, topics] += raw_intercepts[:, None]
    return {"weights": weights, "intercepts": intercepts, "fold": fitter.trials.fold[0]}


def final_probes(values: np.ndarray, design: Design, recipe: Recipe, on_pairs: bool) -> Arrays:
    """Probes fitted on all rows: score = ((x − `mean`) / `scale`) · `weights` + `intercepts`.

    There is one for each topic, which is NaN if the topic has nothing to fit, and a last one for all topics together.
    """
    fitter = Fitter(values, design, Trials.without_folds(design, np.ones(len(values), bool)), recipe)
    vectors = fitter.vectors
    weights = np.full((design.topics + 1, values.shape[1]), np.nan)
    intercepts = np.zeros(design.topics + 1)
    training_rows = [np.flatnonzero(design.topic == topic) for topic in range(design.topics)]
    if design.topics > 1:
        training_rows.append(np.arange(len(values)))
    for index, rows in enumerate(training_rows):
        probe = fitter.pair_probes(rows) if on_pairs and recipe.fits_pairs else fitter.probes(rows)
        if probe:
            weights[index] = probe.weights[0]
            intercepts[index] = 0 if on_pairs else probe.intercepts[0]  # it cancels in a difference of two scores
    if design.topics == 1:
        weights[-1], intercepts[-1] = weights[0], intercepts[0]
    elif recipe.shared == "added":
        weights[:-1] += weights[-1]
        intercepts[:-1] += intercepts[-1]
    return {"weights": weights, "intercepts": intercepts, "mean": vectors.mean, "scale": vectors.deviation}


def on_raw_vectors(
    weights: np.ndarray, intercepts: np.ndarray, mean: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(probes, width) weights on z-scores with their intercepts, as the same probes on raw vectors."""
    return weights / scale, intercepts - (weights * mean / scale).sum(axis=1)


def apply_probes(values: np.ndarray, design: Design, weights: np.ndarray, intercepts: np.ndarray) -> Arrays:
    """`scores` is (probes, rows), from weights on the raw vectors."""
    parts = [weights @ values[part].T + intercepts[:, None] for part in blocks(*values.shape)]
    return {"scores": np.hstack(parts)[:, design.original]}
