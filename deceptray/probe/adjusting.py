"""Probes that are adjusted for covariates, or added to them, with nothing learned outside the training rows.

Each feature is regressed on the covariates, and the probe is fitted on the residuals (Snoek, Miletić & Scholte 2019).
If the same regression is then subtracted from the held-out rows, its error enters their scores in proportion to their
covariates. The probe has learned from the very noise that made that error, so where a speaker's vectors are alike the
two do not cancel, and vectors of pure noise come out far above chance.

So the training groups are cut in halves. A probe is fitted on one half's residuals, and what is subtracted from its
scores is their regression in the other half. The two ways round are averaged, as in the cross-fitting of Chernozhukov
et al. (2018). benchmarks/nulls.py measures the false findings.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from deceptray.probe import solver
from deceptray.probe.covariates import WithCovariates
from deceptray.probe.design import Design
from deceptray.probe.fitting import BATCH_CELLS, Fitter, Scores, Values, has_both
from deceptray.probe.folds import Trials
from deceptray.probe.kinds import logistic
from deceptray.probe.kinds.kind import LinearProbes, Targets
from deceptray.probe.kinds.mean_difference import shares_of
from deceptray.probe.recipe import Recipe
from deceptray.probe.residuals import ROUNDING, Regression, Residuals
from deceptray.probe.vectors import Examples, blocks
from deceptray.probe.words import BASELINE_C

HALVES_STREAM = 3  # keeps the halves apart from the other random draws of a seed


def fitter_for(values: Values, design: Design, trials: Trials, recipe: Recipe) -> Fitter:
    """The fitter that these features call for."""
    if not isinstance(values, WithCovariates):
        return Fitter(values, design, trials, recipe)
    if values.use == "alone":
        return _on_covariates(values.covariates, design, trials, recipe)
    return AdjustingFitter(values, design, trials, recipe)


def _on_covariates(covariates: np.ndarray, design: Design, trials: Trials, recipe: Recipe) -> Fitter:
    """Rows with one text share a vector, but each has covariates of its own."""
    return Fitter(covariates, replace(design, text=np.arange(len(covariates))), trials, recipe)


class AdjustingFitter(Fitter):
    """Gives the adjusted probe's scores, or those of a second regression on them and the covariates' own score.

    A training example's `inner` score is from the probe of the half that it is not in.
    """

    def __init__(self, given: WithCovariates, design: Design, trials: Trials, recipe: Recipe) -> None:
        super().__init__(given.values, design, trials, recipe)
        self._alone = _on_covariates(given.covariates, design, trials, recipe)
        self._covariates = self._alone.vectors.z(slice(None))
        self._is_added = given.use == "added"
        # Copies, and the rows of a speaker who crosses groups, go into the half of the first group that has one.
        first_group = np.full(design.tie.max() + 1, design.group.max())
        np.minimum.at(first_group, design.tie, design.group)
        self._unit = first_group[design.tie]

    def scores(self, first: np.ndarray, second: np.ndarray | None, with_inner: bool) -> Scores:
        """As `Fitter.scores`. The inner scores cost nothing here, so they always come too."""
        shape = len(self._splits), len(first)
        scores = Scores(outer=np.zeros(shape), inner=np.zeros(shape))
        for items in self.recipe.training_sets(self.design.topic[first]):
            firsts, seconds = first[items], None if second is None else second[items]
            examples, covariates = self.vectors.examples(firsts, seconds), self._alone.vectors.examples(firsts, seconds)
            at_once = max(1, BATCH_CELLS // max(len(items), examples.width))
            for start in range(0, len(self._splits), at_once):
                splits = self._splits[start : start + at_once]
                is_training = has_both(self.trials.train[splits], firsts, seconds)
                halves = self._halves(splits, items, firsts, is_training, examples.are_pairs)
                by_half = [self._scores_of_half(examples, covariates.z, half) for half in halves]
                found = _cross_fitted(by_half, covariates.z, [half.weight for half in halves], examples.are_pairs)
                if self._is_added:
                    targets = self._targets(splits, items, is_training, examples.are_pairs)
                    alone = logistic.fit_and_score(covariates, targets, BASELINE_C)
                    found = _added(found, alone, targets, slice(None), examples.are_pairs)
                scores.outer[np.ix_(splits, items)] += found.outer
                scores.inner[np.ix_(splits, items)] += found.inner
        return scores

    def train_and_score(self, rows: np.ndarray) -> tuple[np.ndarray, None]:
        """As `Fitter.train_and_score`. No probe comes with the scores, since it would need the covariates too."""
        vectors, count, is_training = self.vectors, len(self.design.is_lie), self.trials.train[:, rows]
        examples, by_half, weights = vectors.examples(rows), [], np.zeros((2, len(self._splits), count))
        for weight, half in zip(weights, self._halves(self._splits, rows, rows, is_training, False), strict=True):
            fits = self._on_residuals(examples, self._covariates[rows], half)
            fitted = [self.recipe.probe_kind.fit(residuals, targets, self.recipe.C) for residuals, targets in fits]
            probes = LinearProbes(np.vstack([p.weights for p in fitted]), np.hstack([p.intercepts for p in fitted]))
            by_half.append(np.hstack([probes.score(vectors.z(part)) for part in blocks(count, len(vectors.mean))]))
            weight[:, rows] = half.weight
        found = _cross_fitted([self._rounded(each) for each in by_half], self._covariates, list(weights), False)
        if self._is_added:
            targets = self._targets(self._splits, rows, is_training, are_pairs=False)
            alone = logistic.fit(self._alone.vectors.examples(rows), targets, BASELINE_C).score(self._covariates)
            found = _added(found, alone, targets, rows, are_pairs=False)
        return found.outer, None

    def projections(self, pair: np.ndarray, reference_row: np.ndarray) -> list[np.ndarray]:
        """Those of the adjusted differences; and the covariates' own, if the probe is added to them.

        Each topic has its own regression, so the errors of a pair's and of its reference's are unrelated.
        """
        design, vectors, pairs = self.design, self.vectors, self.pairs
        differences = vectors.examples(pairs.first, pairs.second).z
        covariates = self._alone.vectors.examples(pairs.first, pairs.second).z
        weight = pairs.weight[self.trials.trial] * has_both(self.trials.train, pairs.first, pairs.second)
        topics = [np.flatnonzero(design.topic[pairs.first] == each) for each in np.unique(design.topic[pairs.first])]
        regressions = [Regression(covariates[items], weight[:, items], are_pairs=True) for items in topics]
        cell, places = design.cell[reference_row], (design.cell[pairs.first], np.arange(len(pairs.first)))
        summing = sparse.csr_array((np.ones(len(pairs.first)), places))  # a cell's pairs add up to its lie direction

        found, residuals = np.zeros((len(self._splits), len(pair))), np.empty_like(differences)
        for split in self._splits.tolist():
            for items, regression in zip(topics, regressions, strict=True):
                residuals[items] = regression.matrix_residuals(differences[items], split)
            residuals[np.abs(residuals) < ROUNDING] = 0
            residuals *= 1 if vectors.scales is None else vectors.scales[split]
            directions = summing @ residuals
            lengths = np.linalg.norm(directions, axis=1, keepdims=True)
            directions /= np.where(lengths > 0, lengths, 1)
            for part in blocks(len(pair), 8 * differences.shape[1]):
                found[split, part] = np.einsum("ij,ij->i", residuals[pair[part]], directions[cell[part]])
        return [found, *(self._alone.projections(pair, reference_row) if self._is_added else [])]

    def _halves(
        self, splits: np.ndarray, items: np.ndarray, rows: np.ndarray, is_training: np.ndarray, are_pairs: bool
    ) -> list[Targets]:
        """The training groups are dealt in turn, in the order of their shares of lies, so that each half has both."""
        unit = np.unique(self._unit[rows], return_inverse=True)[1]
        is_first = np.zeros(is_training.shape, bool)
        for fit, split in enumerate(splits):
            trial, fold = divmod(int(split), self.trials.folds)
            sizes = np.bincount(unit, is_training[fit])
            lies = np.bincount(unit, is_training[fit] & self.trials.labels[trial, rows])
            rng = np.random.default_rng([self.trials.seeds[trial], fold, HALVES_STREAM])
            order = rng.permutation(np.flatnonzero(sizes))
            order = order[np.argsort(lies[order] / sizes[order], kind="stable")]
            is_first[fit] = np.isin(unit, order[::2])
        return [self._targets(splits, items, is_training & side, are_pairs) for side in (is_first, ~is_first)]

    @property
    def _is_solved_together(self) -> bool:
        return self.recipe.kind == "logistic" and self.recipe.classifier is None

    def _on_residuals(
        self, examples: Examples, covariates: np.ndarray, half: Targets
    ) -> Iterator[tuple[Residuals, Targets]]:
        """The logistic solver takes all the fits at once. Any other kind gets each fit's own matrix."""
        regression = Regression(covariates, half.weight, examples.are_pairs)
        if self._is_solved_together:
            yield Residuals(examples, regression, half.splits), half
            return
        for fit in range(len(half.splits)):
            targets = Targets(half.splits[[fit]], half.sign[[fit]], half.weight[[fit]], half.design)
            yield Residuals(examples, regression, half.splits, fit), targets

    def _scores_of_half(self, examples: Examples, covariates: np.ndarray, half: Targets) -> np.ndarray:
        return self._rounded(
            np.vstack([self.recipe.scores(*each) for each in self._on_residuals(examples, covariates, half)])
        )

    def _rounded(self, scores: np.ndarray) -> np.ndarray:
        """Where the covariates explain the vectors wholly, the solver's scores are rounding errors."""
        return scores * (np.abs(scores) > ROUNDING) if self._is_solved_together else scores


def _cross_fitted(
    by_half: Sequence[np.ndarray], covariates: np.ndarray, weights: Sequence[np.ndarray], are_pairs: bool
) -> Scores:
    """Each half's (fits, examples) scores, less their regression in the other half. If that is empty they are ties."""
    adjusted = []
    for scores, weight in zip(by_half, weights[::-1], strict=True):
        residuals = Regression(covariates, weight, are_pairs).residuals(scores)
        if not are_pairs:
            residuals -= (shares_of(weight) * residuals).sum(axis=1, keepdims=True)
        is_left = np.abs(residuals) > ROUNDING * scores.std(axis=1, keepdims=True) + ROUNDING * np.abs(scores)
        adjusted.append(residuals * (is_left & weight.any(axis=1, keepdims=True)))
    return Scores(outer=(adjusted[0] + adjusted[1]) / 2, inner=np.where(weights[1] > 0, *adjusted))


def _added(probe: Scores, alone: np.ndarray, targets: Targets, trained: np.ndarray | slice, are_pairs: bool) -> Scores:
    """A logistic regression on the covariates' score and the probe's. `targets` are those of the `trained` examples."""
    intercept = np.full(alone.shape, 0.0 if are_pairs else 1.0)
    inner, outer = (np.stack([alone, scores, intercept], axis=2) for scores in (probe.inner, probe.outer))
    root_mean_square = np.sqrt(shares_of(targets.weight)[:, None] @ np.square(inner[:, trained]))
    scale = 1 / np.where(root_mean_square > 0, root_mean_square, np.inf)
    coefficients = solver.fit_few_inputs(inner[:, trained] * scale, targets.sign, targets.weight)[:, None] * scale
    return Scores(outer=(outer * coefficients).sum(axis=2), inner=(inner * coefficients).sum(axis=2))
