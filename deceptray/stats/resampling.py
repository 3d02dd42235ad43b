"""Intervals and tests that redraw whole groups. The seed is fixed, so a figure never changes between runs."""

from collections.abc import Callable

import numpy as np

from deceptray.stats.exact import Interval
from deceptray.stats.p_values import permutation_p

RESAMPLES = 1999
MOST_DRAWN_AT_ONCE = 2000  # values in each resample; with more, the resamples are drawn in several rounds


def _by_cluster(cluster: np.ndarray, *values: np.ndarray) -> np.ndarray:
    """(clusters, values) sums."""
    codes = np.unique(cluster, return_inverse=True)[1]
    return np.column_stack([np.bincount(codes, each) for each in values])


def _resample(sums: np.ndarray, draw: Callable[[np.random.Generator, np.ndarray, int], np.ndarray]) -> np.ndarray:
    """Totals over redrawn clusters. Clusters with equal sums are drawn as one kind, so their number costs nothing."""
    kinds, counts = np.unique(sums.round(12), axis=0, return_counts=True)
    rng = np.random.default_rng(0)
    rounds = np.array_split(np.arange(RESAMPLES), min(RESAMPLES, len(kinds) // MOST_DRAWN_AT_ONCE + 1))
    return np.vstack([draw(rng, counts, len(each)) @ kinds for each in rounds])


def cluster_interval(values: np.ndarray, weights: np.ndarray, cluster: np.ndarray) -> Interval:
    """The 95% percentile interval of a weighted mean, from resampling whole clusters (speakers)."""
    sums = _by_cluster(cluster, values * weights, weights)
    if len(sums) < 2:
        return Interval(np.nan, np.nan)
    totals = _resample(sums, lambda rng, counts, size: rng.multinomial(len(sums), counts / len(sums), size))
    low, high = np.quantile(totals[:, 0] / totals[:, 1], [0.025, 0.975])
    return Interval(float(low), float(high))


def group_test(values: np.ndarray, weights: np.ndarray, inside: np.ndarray, cluster: np.ndarray) -> float:
    """Two-sided: does the weighted mean differ between the clusters `inside` and the rest? Whole ones are shuffled."""
    sums = _by_cluster(cluster, values * weights, weights, inside)
    members, whole = sums[:, 2] > 0, sums[:, :2].sum(axis=0)

    def gap(part: np.ndarray) -> np.ndarray:
        return np.abs(part[..., 0] / part[..., 1] - (whole - part)[..., 0] / (whole - part)[..., 1])

    null = _resample(sums[:, :2], lambda rng, counts, n: rng.multivariate_hypergeometric(counts, members.sum(), n))
    return float(permutation_p(gap(sums[members, :2].sum(axis=0)) - 1e-9, gap(null)))
