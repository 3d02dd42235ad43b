"""Conditions A, B and C, for every fold of several trials at once."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from deceptray.probe import solver
from deceptray.probe.design import Design, Pairs
from deceptray.probe.folds import Trials
from deceptray.probe.kinds import KINDS
from deceptray.probe.kinds.kind import Targets
from deceptray.probe.metrics import weighted_accuracy
from deceptray.probe.recipe import Recipe
from deceptray.probe.vectors import Vectors
from deceptray.probe.words import Words

BATCH_CELLS = 2**22  # fits × (rows or columns) that are solved at a time
Values: TypeAlias = np.ndarray | sparse.csr_array  # a vector for each row, or word counts


@dataclass(frozen=True)
class Scores:
    """Each split's score for each item, which is a statement or a pair. Both arrays are (splits, items)."""

    outer: np.ndarray  # from the fit on all of a split's training rows
    inner: np.ndarray  # for training items: from the fit that left their inner fold out


class CrossValidation:
    """One recipe's probes on one set of features, fitted in every split of some trials."""

    def __init__(self, values: Values, design: Design, trials: Trials, recipe: Recipe) -> None:
        if recipe.strict:
            trials = trials.without_copies(design)
        self.design = design
        self.trials = trials
        self.recipe = recipe if KINDS[recipe.kind].fits_pairs else replace(recipe, pairs="scores")
        self._features: Words | Vectors
        if isinstance(values, np.ndarray):
            self._features = Vectors(values, design.original, trials.train if recipe.strict else None)
        else:
            self._features = Words(values, trials.train)
        self._rows = np.arange(len(design.is_lie))
        self._needs_inner_margins = recipe.validate or (recipe.strict and "C" in recipe.conditions)

    @cached_property
    def pairs(self) -> Pairs:
        """The pairs, with their signs under each trial's labels."""
        return self.design.pairs(self.trials.labels)

    def held_out_scores(self) -> dict[str, np.ndarray]:
        """By condition: (trials, rows) for A, (trials, pairs) for B and C. Above 0, the (first) row is the lie.

        C comes with its `coefficients`. A recipe that validates adds each split's `inner_A` and `inner_B` accuracy.
        """
        trials, conditions = self.trials, self.recipe.conditions
        found = {}
        if "A" in conditions:
            found["A"] = trials.held_out(self._single_scores.outer, self._rows)
        if "B" in conditions:
            found["B"] = trials.held_out(self._margins.outer, self.pairs.first)
        if "C" in conditions:
            found["C"], found["coefficients"] = self._with_references()
        if self.recipe.validate and "A" in conditions:
            labels = trials.labels[trials.trial]
            weights = self.design.balancing_weights(labels, trials.train)
            found["inner_A"] = weighted_accuracy(self._single_scores.inner, 2.0 * labels - 1, weights)
        if self.recipe.validate and ("B" in conditions or "C" in conditions):
            pairs = self.pairs
            weights = pairs.weight[trials.trial] * _both(trials.train, pairs.first, pairs.second)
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
                sign, weights = self.pairs.sign, self.pairs.weight
            found[condition] = weighted_accuracy(scores[condition], sign, weights)
        return found

    @cached_property
    def _single_scores(self) -> Scores:
        with_inner = self.recipe.validate or (self.recipe.pairs == "scores" and self._needs_inner_margins)
        return self._fit_and_score(self._rows, None, with_inner)

    @cached_property
    def _margins(self) -> Scores:
        first, second = self.pairs.first, self.pairs.second
        if self.recipe.pairs == "scores":
            outer, inner = self._single_scores.outer, self._single_scores.inner
            margins = Scores(outer[:, first] - outer[:, second], inner[:, first] - inner[:, second])
        else:
            margins = self._fit_and_score(first, second, self._needs_inner_margins)
        same_text = self.design.text[first] == self.design.text[second]
        margins.outer[:, same_text] = 0
        margins.inner[:, same_text] = 0
        return margins

    def _fit_and_score(self, first: np.ndarray, second: np.ndarray | None, with_inner: bool) -> Scores:
        """Score the rows `first`, or their differences from the rows `second`, with each split's probes."""
        trials, kind = self.trials, KINDS[self.recipe.kind]
        count = len(trials.trial)
        scores = Scores(outer=np.zeros((count, len(first))), inner=np.zeros((count, len(first))))
        for items in self.recipe.training_sets(self.design.topic[first]):
            firsts, seconds = first[items], None if second is None else second[items]
            examples = self._features.examples(firsts, seconds)
            at_once = max(1, BATCH_CELLS // max(len(items), examples.width))
            for start in range(0, count, at_once):
                splits = np.arange(start, min(start + at_once, count))
                is_training = _both(trials.train[splits], firsts, seconds)
                targets = self._targets(splits, items, is_training, examples.are_pairs)
                scores.outer[np.ix_(splits, items)] += kind.scores(examples, targets, self.recipe.C)
                if not with_inner:
                    continue
                for fold, inner_train in enumerate(trials.inner_train):
                    is_left_out = trials.inner[splits][:, firsts] == fold
                    is_training = _both(inner_train[splits], firsts, seconds)
                    targets = self._targets(splits, items, is_training, examples.are_pairs)
                    scores.inner[np.ix_(splits, items)] += kind.scores(examples, targets, self.recipe.C) * is_left_out
        return scores

    def _targets(self, splits: np.ndarray, items: np.ndarray, used: np.ndarray, are_pairs: bool) -> Targets:
        own = np.ix_(self.trials.trial[splits], items)
        if are_pairs:
            return Targets(splits, self.pairs.sign[own], self.pairs.weight[own] * used)
        labels, design = self.trials.labels[own], self.design.only(items)
        weights = design.balancing_weights(labels, self.trials.weight[own] * used)
        return Targets(splits, 2.0 * labels - 1, weights, design)

    def _projections(self, pair: np.ndarray, reference_row: np.ndarray) -> np.ndarray:
        """(splits, entries): each entry's pair, projected on the lie direction of the cell that holds its reference."""
        design, trials = self.design, self.trials
        first, second = self.pairs.first[pair], self.pairs.second[pair]
        directions = design.directions()[design.cell[reference_row]]
        projections = self._features.projections(first, second, directions, np.arange(len(trials.trial)))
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
        design, trials, pairs = self.design, self.trials, self.pairs
        pair, reference_row = design.references(pairs)
        projections = self._projections(pair, reference_row)
        train = _both(trials.train, pairs.first, pairs.second)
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
            inputs = np.zeros((len(trials.trial), len(items), design.topics))
            inputs[:, place, design.topic[reference_row[entries]]] = projections[:, entries]
            inputs[:, :, topic] = margins[:, items]
            weight = pairs.weight[trials.trial][:, items] * train[:, items]
            share = weight / np.maximum(weight.sum(axis=1, keepdims=True), 1e-300)
            root_mean_square = np.sqrt(share[:, None] @ np.square(inputs))
            inputs /= np.where(root_mean_square > 0, root_mean_square, np.inf)
            coefficients[:, topic] = solver.fit_few_inputs(inputs, pairs.sign[trials.trial][:, items], weight)
            scores[:, items] = (inputs @ coefficients[:, topic, :, None])[..., 0]
        return trials.held_out(scores, pairs.first), coefficients


def _both(is_used: np.ndarray, first: np.ndarray, second: np.ndarray | None) -> np.ndarray:
    """From (splits, rows) to (splits, items): a pair is used only if both of its rows are."""
    return is_used[:, first] if second is None else is_used[:, first] & is_used[:, second]
