"""Where every probe is fitted: in a cross-validation, on shuffled labels, or once on a whole corpus."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy import sparse

from deceptray.probe.covariates import WithCovariates
from deceptray.probe.design import Design, Pairs
from deceptray.probe.folds import Trials
from deceptray.probe.kinds.kind import LinearProbes, Targets
from deceptray.probe.recipe import Recipe
from deceptray.probe.vectors import Vectors, blocks
from deceptray.probe.words import Words

BATCH_CELLS = 2**22  # fits × (rows or columns) that are solved at a time
Values: TypeAlias = np.ndarray | sparse.csr_array | WithCovariates  # the second is for word counts


@dataclass(frozen=True)
class Scores:
    """Each split's score for each item, which is a statement or a pair. Both arrays are (splits, items)."""

    outer: np.ndarray  # from the fit on all of a split's training rows
    inner: np.ndarray  # for training items: from the fit that left their inner fold out


class Fitter:
    """One recipe's probes on one set of features, in every split of some trials.

    Whatever is learned from the features, be it z-scores or a vocabulary, is learned here from each split's training
    rows. Only the published protocol takes its z-scores from all rows.
    """

    def __init__(self, values: np.ndarray | sparse.csr_array, design: Design, trials: Trials, recipe: Recipe) -> None:
        self.design = design
        self.recipe = recipe
        self.trials = trials = trials.kept_apart(design) if recipe.strict else trials
        self.features: Words | Vectors
        if not isinstance(values, np.ndarray):
            self.features = Words(values, trials.train)
        elif trials.trained_on is not None and trials.scored is None:
            self.features = Vectors(values, design.original, None, among=trials.trained_on)
        else:
            self.features = Vectors(values, design.original, trials.train if recipe.strict else None)
        self._splits = np.arange(len(trials.trial))

    @property
    def vectors(self) -> Vectors:
        """The features, for whatever needs a probe's weights. Word counts give only scores."""
        if not isinstance(self.features, Vectors):
            raise TypeError("A probe on word counts has no weights to keep.")
        return self.features

    @cached_property
    def pairs(self) -> Pairs:
        """The pairs, with their signs under each trial's labels."""
        return self.design.pairs(self.trials.labels)

    def scores(self, first: np.ndarray, second: np.ndarray | None, with_inner: bool) -> Scores:
        """Score all the rows, or all the pairs' differences, each with the probes that the recipe has for its topic."""
        trials, count = self.trials, len(self._splits)
        scores = Scores(outer=np.zeros((count, len(first))), inner=np.zeros((count, len(first))))
        for items in self.recipe.training_sets(self.design.topic[first]):
            firsts, seconds = first[items], None if second is None else second[items]
            examples = self.features.examples(firsts, seconds)
            at_once = max(1, BATCH_CELLS // max(len(items), examples.width))
            for start in range(0, count, at_once):
                splits = self._splits[start : start + at_once]
                is_training = has_both(trials.train[splits], firsts, seconds)
                targets = self._targets(splits, items, is_training, examples.are_pairs)
                scores.outer[np.ix_(splits, items)] += self.recipe.scores(examples, targets)
                if not with_inner:
                    continue
                for fold, inner_train in enumerate(trials.inner_train):
                    is_left_out = trials.inner[splits][:, firsts] == fold
                    is_training = has_both(inner_train[splits], firsts, seconds)
                    targets = self._targets(splits, items, is_training, examples.are_pairs)
                    scores.inner[np.ix_(splits, items)] += self.recipe.scores(examples, targets) * is_left_out
        return scores

    def probes(self, rows: np.ndarray) -> LinearProbes:
        """Condition A's probe for each split, trained on those of these rows that the split may train on."""
        targets = self._targets(self._splits, rows, self.trials.train[:, rows], are_pairs=False)
        return self.recipe.probe_kind.fit(self.vectors.examples(rows), targets, self.recipe.C)

    def pair_probes(self, rows: np.ndarray) -> LinearProbes | None:
        """The same for condition B, if these rows form any pair."""
        items = np.flatnonzero(np.isin(self.pairs.first, rows))
        if len(items) == 0:
            return None
        first, second = self.pairs.first[items], self.pairs.second[items]
        targets = self._targets(self._splits, items, has_both(self.trials.train, first, second), are_pairs=True)
        return self.recipe.probe_kind.fit(self.vectors.examples(first, second), targets, self.recipe.C)

    def train_and_score(self, rows: np.ndarray) -> tuple[np.ndarray, LinearProbes | None]:
        """(splits, all rows) scores from probes trained on these rows; and the probes, if they have weights."""
        count = len(self.design.is_lie)
        if isinstance(self.features, Words):
            every_row = np.arange(count)
            targets = self._targets(self._splits, every_row, self.trials.train & np.isin(every_row, rows), False)
            return self.recipe.scores(self.features.examples(every_row), targets), None
        probes, vectors = self.probes(rows), self.features
        return np.hstack([probes.score(vectors.z(part)) for part in blocks(count, len(vectors.mean))]), probes

    def projections(self, pair: np.ndarray, reference_row: np.ndarray) -> list[np.ndarray]:
        """C's inputs, each (splits, entries): each entry's pair, projected on the lie direction of its reference."""
        directions = self.design.directions()[self.design.cell[reference_row]]
        return [self.features.projections(self.pairs.first[pair], self.pairs.second[pair], directions, self._splits)]

    def _targets(self, splits: np.ndarray, items: np.ndarray, used: np.ndarray, are_pairs: bool) -> Targets:
        own = np.ix_(self.trials.trial[splits], items)
        if are_pairs:
            return Targets(splits, self.pairs.sign[own], self.pairs.weight[own] * used)
        labels, design = self.trials.labels[own], self.design.only(items)
        weights = design.balancing_weights(labels, self.trials.weight[own] * used)
        return Targets(splits, 2.0 * labels - 1, weights, design)


def has_both(is_used: np.ndarray, first: np.ndarray, second: np.ndarray | None) -> np.ndarray:
    """From (splits, rows) to (splits, items): a pair is used only if both of its rows are."""
    return is_used[:, first] if second is None else is_used[:, first] & is_used[:, second]
