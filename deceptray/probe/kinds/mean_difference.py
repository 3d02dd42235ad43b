"""The mean lie minus the mean truth, on raw vectors, measured from the means' midpoint (Marks & Tegmark 2023)."""

import numpy as np

from deceptray.probe.kinds.kind import Kind, LinearProbes, Targets
from deceptray.probe.vectors import Examples


def fit(examples: Examples, targets: Targets, C: float) -> LinearProbes:
    """For pairs the direction is the mean of lie − truth over the pairs."""
    if examples.are_pairs:
        difference = (shares_of(targets.weight) * targets.sign) @ examples.z
        midpoint = np.zeros_like(difference)
    else:
        mean_lie = shares_of(targets.weight * (targets.sign > 0)) @ examples.z
        mean_truth = shares_of(targets.weight * (targets.sign < 0)) @ examples.z
        difference, midpoint = mean_lie - mean_truth, (mean_lie + mean_truth) / 2
    # A raw value is its z-score times the deviation. That applies to the direction and to the scored vector alike.
    weights = difference * np.square(examples.deviation)
    return LinearProbes(weights, -(weights * midpoint).sum(axis=1))


def shares_of(weights: np.ndarray) -> np.ndarray:
    """Each fit's weights, scaled to sum to 1 unless they are all 0."""
    totals = weights.sum(axis=1, keepdims=True)
    return weights / np.where(totals > 0, totals, 1)


KIND = Kind(title="mean difference", fit=fit)
