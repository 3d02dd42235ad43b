"""What a kind of probe must provide."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from deceptray.probe.design import Design
from deceptray.probe.vectors import Examples


@dataclass(frozen=True)
class Targets:
    """What several fits on the same examples are to learn. Each fit belongs to one split of a cross-validation."""

    splits: np.ndarray  # (fits,) the split's number
    sign: np.ndarray  # (fits, examples): 1 for a lie and −1 for a truth; for a pair, that of its first statement
    weight: np.ndarray  # (fits, examples): 0 for an example that the fit must not see
    design: Design | None = None  # of the examples, if they are single statements; its labels are not to be used


@dataclass(frozen=True)
class LinearProbes:
    """Fitted probes. Each scores z-scores on the whole corpus as z · weights + intercept; above 0 is a lie."""

    weights: np.ndarray  # (fits, width)
    intercepts: np.ndarray  # (fits,)

    def score(self, z: np.ndarray) -> np.ndarray:
        """(fits, rows) scores for (rows, width) z-scores."""
        return self.weights @ z.T + self.intercepts[:, None]


Fit = Callable[[Examples, Targets, float], LinearProbes]


@dataclass(frozen=True, kw_only=True)
class Kind:
    """A way to fit a linear probe.

    `fit(examples, targets, C)` fits many splits at once. Pairs must get an intercept of 0, so that the order within a
    pair cannot matter, and a fit whose weights are all 0 must score 0.
    """

    title: str  # as reports call it
    fit: Fit
    c_choices: tuple[float, ...] = ()  # what probe.C=auto tries; empty for a kind that has no C
    # A quicker way to the same scores, for when the weights are not needed. It takes the same arguments as `fit`.
    fit_and_score: Callable[[Any, Targets, float], np.ndarray] | None = None
    fits_pairs: bool = True  # if not, a pair's margin is the difference of its two statements' scores
    why_unsupported: Callable[[Design], str | None] = lambda design: None  # on these training rows


def split_by_split(fit_one: Callable[[np.ndarray, np.ndarray, np.ndarray, bool], tuple[np.ndarray, float]]) -> Fit:
    """Turn a function that fits one probe into a kind's `fit`.

    `fit_one(z, sign, weight, with_intercept)` gets only its training examples, z-scored as the protocol demands, and
    may change `z`. It returns the weights and the intercept. The weights of lies and of truths have equal sums.
    """

    def fit(examples: Examples, targets: Targets, C: float) -> LinearProbes:
        weights = np.zeros((len(targets.splits), examples.width))
        intercepts = np.zeros(len(targets.splits))
        for index, split in enumerate(targets.splits):
            used = targets.weight[index] > 0
            if not used.any():
                continue
            z, centre, scale = examples.as_split_sees(split, used)
            sign, weight = targets.sign[index, used].astype(float), targets.weight[index, used]
            found, intercept = fit_one(z, sign, weight, not examples.are_pairs)
            weights[index] = found * scale
            if not examples.are_pairs:
                intercepts[index] = intercept - weights[index] @ centre
        return LinearProbes(weights, intercepts)

    return fit
