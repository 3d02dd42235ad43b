"""Conditions A, B and C, for every fold of several trials at once."""

from functools import cached_property

import numpy as np

from deceptray.probe import solver
from deceptray.probe.adjusting import fitter_for
from deceptray.probe.design import Design
from deceptray.probe.fitting import Scores, Values, has_both
from deceptray.probe.folds import Trials
from deceptray.probe.metrics import weighted_accuracy
from deceptray.probe.recipe import Recipe


class CrossValidation:
    """The held-out scores of one recipe's probes, on one set of features."""

    def __init__(self, values: Values, design: Design, trials: Trials, recipe: Recipe) -> None:
        self._fitter = fitter_for(values, design, trials, recipe)
        self.design = self._fitter.design
        self.trials = self._fitter.trials
        self.recipe = recipe
        self._rows = np.arange(len(design.is_lie))
        self._needs_inner_margins = recipe.validate or (recipe.strict and "C" in recipe.conditions)

    def held_out_scores(self) -> dict[str, np.ndarray]:
        """By condition: (trials, rows) for A, (trials, pairs) for B and C. Above 0, the (first) row is the lie.

        C comes with its `coefficients`. A recipe that validates adds each split's `inner_A` and `inner_B` accuracy.
        """
        trials, conditions = self.trials, self.recipe.conditions
        found = {}
        if "A" in conditions:
            found["A"] = trials.held_out(self._single_scores.outer, self._rows)
        if "B" in conditions:
            found["B"] = trials.held_out(self._margins.outer, self._fitter.pairs.first)
        if "C" in conditions:
            found["C"], found["coefficients"] = self._with_references()
        if self.recipe.validate and "A" in conditions:
            labels = trials.labels[trials.trial]
            weights = self.design.balancing_weights(labels, trials.train)
            found["inner_A"] = weighted_accuracy(self._single_scores.inner, 2.0 * labels - 1, weights)
        if self.recipe.validate and ("B" in conditions or "C" in conditions):
            pairs = self._fitter.pairs
            weights = pairs.weight[trials.trial] * has_both(trials.train, pairs.first, pairs.second)
            found["inner_B"] = weighted_accuracy(self._margins.inner, pairs.sign[trials.trial], weights)
        return found

    def accuracies(self) -> dict[str, np.ndarray]:
        """Each condition's class-balanced accuracy in each trial."""
        scores, labels = self.held_out_scores(), self.trials.labels
        found = {}
        for condition in self.recipe.conditions:
            if condition == "A":
                sign, weights = 2.0 * labels - 1, self.design.balancing_weights(labels, self.trials.weight)
            else:
                sign, weights = self._fitter.pairs.sign, self._fitter.pairs.weight
            found[condition] = weighted_accuracy(scores[condition], sign, weights)
        return found

    @cached_property
    def _single_scores(self) -> Scores:
        with_inner = self.recipe.validate or (not self.recipe.fits_pairs and self._needs_inner_margins)
        return self._fitter.scores(self._rows, None, with_inner)

    @cached_property
    def _margins(self) -> Scores:
        first, second = self._fitter.pairs.first, self._fitter.pairs.second
        if not self.recipe.fits_pairs:
            outer, inner = self._single_scores.outer, self._single_scores.inner
            margins = Scores(outer[:, first] - outer[:, second], inner[:, first] - inner[:, second])
        else:
            margins = self._fitter.scores(first, second, self._needs_inner_margins)
        same_text = self.design.text[first] == self.design.text[second]
        margins.outer[:, same_text] = 0
        margins.inner[:, same_text] = 0
        return margins

    def _projections(self, pair: np.ndarray, reference_row: np.ndarray) -> np.ndarray:
        """(splits, entries, sorts): the fitter's, of which most have one sort, under each trial's labels."""
        design, trials = self.design, self.trials
        first, second = self._fitter.pairs.first[pair], self._fitter.pairs.second[pair]
        projections = np.stack(self._fitter.projections(pair, reference_row), axis=2)
        # Where a trial has swapped a cell's lies and truths, its direction is reversed.
        is_swapped = trials.labels[:, reference_row] != design.is_lie[reference_row]
        projections[is_swapped[trials.trial]] *= -1
        # A reference that holds one of the pair's own texts would give its label away.
        projections[:, design.cell_holds(reference_row, first) | design.cell_holds(reference_row, second)] = 0
        return projections

    def _with_references(self) -> tuple[np.ndarray, np.ndarray]:
        """C's scores, NaN for a pair whose speaker has no other; and (splits, topics, inputs) coefficients.

        A topic's own column holds the margin, and each other topic's column the projection on it.
        """
        design, trials, pairs = self.design, self.trials, self._fitter.pairs
        pair, reference_row = design.references(pairs)
        projections = self._projections(pair, reference_row)
        train = has_both(trials.train, pairs.first, pairs.second)
        if self.recipe.strict:
            margins = np.where(train, self._margins.inner, self._margins.outer)
        else:
            margins = trials.held_out(self._margins.outer, pairs.first)[trials.trial]

        scores = np.full(margins.shape, np.nan)
        coefficients = np.full((len(trials.trial), design.topics, design.topics), np.nan)
        topic_of_entry = design.topic[pairs.first[pair]]
        for topic in np.unique(topic_of_entry):
            entries = np.flatnonzero(topic_of_entry == topic)
            items, place = np.unique(pair[entries], return_inverse=True)
            by_topic = np.zeros((len(trials.trial), len(items), design.topics, projections.shape[2]))
            by_topic[:, place, design.topic[reference_row[entries]]] = projections[:, entries]
            inputs = by_topic.swapaxes(2, 3).reshape(len(trials.trial), len(items), -1)
            inputs[:, :, topic] = margins[:, items]
            weight = pairs.weight[trials.trial][:, items] * train[:, items]
            share = weight / np.maximum(weight.sum(axis=1, keepdims=True), 1e-300)
            root_mean_square = np.sqrt(share[:, None] @ np.square(inputs))
            inputs /= np.where(root_mean_square > 0, root_mean_square, np.inf)
            fitted = solver.fit_few_inputs(inputs, pairs.sign[trials.trial][:, items], weight)
            coefficients[:, topic] = fitted[:, : design.topics]
            scores[:, items] = (inputs @ fitted[..., None])[..., 0]
        return trials.held_out(scores, pairs.first), coefficients
