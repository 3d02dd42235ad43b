"""The units of probing that are sent to workers. Each takes the features and the design, and gives plain arrays."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from deceptray.probe.conditions import CrossValidation, Values
from deceptray.probe.design import Design
from deceptray.probe.folds import Trials
from deceptray.probe.kinds import KINDS
from deceptray.probe.kinds.kind import LinearProbes, Targets
from deceptray.probe.recipe import Recipe
from deceptray.probe.vectors import Vectors, blocks

Arrays = dict[str, np.ndarray]


def cross_validate(values: Values, design: Design, recipe: Recipe, folds: int, seeds: Sequence[int]) -> Arrays:
    """Each seed's held-out scores; see `CrossValidation.held_out_scores`."""
    return CrossValidation(values, design, Trials.of(design, folds, seeds), recipe).held_out_scores()


def permute(values: Values, design: Design, recipe: Recipe, folds: int, numbers: Sequence[int]) -> Arrays:
    """Each condition's accuracy under each numbered shuffle of the labels. Number 0 has the true labels.

    A text with copies in several groups counts in the first of them only, since groups are shuffled independently.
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
            trials = Trials.permuted(design, folds, numbers, by_topic)
            found |= CrossValidation(values, design, trials, replace(recipe, conditions=conditions)).accuracies()
    return found


def train_on_fewer(
    values: Values, design: Design, recipe: Recipe, folds: int, seeds: Sequence[int], share: float
) -> Arrays:
    """Each condition's accuracy for each seed, when only this share of the training groups is used."""
    return CrossValidation(values, design, Trials.of(design, folds, seeds, share), recipe).accuracies()


def across_topics(values: np.ndarray, design: Design, recipe: Recipe, folds: int, seeds: Sequence[int]) -> Arrays:
    """`scores` is (seeds, training topics, rows): each topic's own probe on the held-out rows of every topic."""
    trials = Trials.of(design, folds, seeds)
    if recipe.strict:
        trials = trials.without_copies(design)
    vectors = Vectors(values, design.original, trials.train if recipe.strict else None)
    every_row = np.arange(len(values))
    scores = np.empty((len(seeds), design.topics, len(values)))
    for topic in range(design.topics):
        probes = fit_statements(vectors, design, recipe, design.topic == topic, trials.train)
        for part in blocks(*values.shape):
            scores[:, topic, part] = trials.held_out(probes.score(vectors.z(part)), every_row[part])
    return {"scores": scores}


def held_out_probes(values: np.ndarray, design: Design, recipe: Recipe, folds: int, seed: int) -> Arrays:
    """Condition A's probes on raw vectors: `weights` is (folds, topics, width), and each fold's never saw that fold."""
    trials = Trials.of(design, folds, [seed])
    if recipe.strict:
        trials = trials.without_copies(design)
    vectors = Vectors(values, design.original, trials.train if recipe.strict else None)
    weights, intercepts = np.zeros((folds, design.topics, values.shape[1])), np.zeros((folds, design.topics))
    for rows in recipe.training_sets(design.topic):
        probes = fit_statements(vectors, design, recipe, np.isin(np.arange(len(values)), rows), trials.train)
        # A dimension that never varies between whole texts can still vary between tokens, and must count for nothing.
        on_varying = probes.weights * (vectors.inverse_deviation > 0)
        raw, raw_intercepts = on_raw_vectors(on_varying, probes.intercepts, vectors.mean, vectors.deviation)
        topics = np.unique(design.topic[rows])
        weights[:, topics] += raw[:, None]
        intercepts[:, topics] += raw_intercepts[:, None]
    return {"weights": weights, "intercepts": intercepts, "fold": trials.fold[0]}


def final_probes(values: np.ndarray, design: Design, recipe: Recipe, on_pairs: bool) -> Arrays:
    """Probes fitted on all rows: score = ((x − `mean`) / `scale`) · `weights` + `intercepts`.

    There is one for each topic, which is NaN if the topic has nothing to fit, and a last one for all topics together.
    """
    vectors = Vectors(values, design.original, None)
    weights = np.full((design.topics + 1, values.shape[1]), np.nan)
    intercepts = np.zeros(design.topics + 1)
    training_rows = [design.topic == topic for topic in range(design.topics)]
    if design.topics > 1:
        training_rows.append(np.ones(len(values), bool))
    for index, is_used in enumerate(training_rows):
        if on_pairs and recipe.pairs == "difference" and KINDS[recipe.kind].fits_pairs:
            probe = _fit_pairs(vectors, design, recipe, is_used)
        else:
            probe = fit_statements(vectors, design, recipe, is_used, train=np.ones((1, len(values)), bool))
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


def fit_statements(
    vectors: Vectors, design: Design, recipe: Recipe, is_used: np.ndarray, train: np.ndarray
) -> LinearProbes:
    """Condition A's probe on some rows, for each split in `train`."""
    rows = np.flatnonzero(is_used)
    labels, own = np.tile(design.is_lie[rows], (len(train), 1)), design.only(rows)
    weight = own.balancing_weights(labels, train[:, rows])
    targets = Targets(splits=np.arange(len(train)), sign=2.0 * labels - 1, weight=weight, design=own)
    return KINDS[recipe.kind].fit(vectors.examples(rows), targets, recipe.C)


def _fit_pairs(vectors: Vectors, design: Design, recipe: Recipe, is_used: np.ndarray) -> LinearProbes | None:
    """Condition B's probe on all the pairs among some rows, if they form any."""
    pairs = design.pairs()
    items = is_used[pairs.first]
    if not items.any():
        return None
    targets = Targets(splits=np.zeros(1, int), sign=pairs.sign[:, items], weight=pairs.weight[:, items])
    return KINDS[recipe.kind].fit(vectors.examples(pairs.first[items], pairs.second[items]), targets, recipe.C)
