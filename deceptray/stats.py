"""Intervals and tests. Every resampling has a fixed seed, so a figure never changes between runs."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 1999
MOST_DRAWN_AT_ONCE = 2000  # values in each resample; with more, the resamples are drawn in several rounds


class Interval(NamedTuple):
    """The ends of a 95% interval."""

    low: float
    high: float


def exact_interval(correct: float, total: float) -> Interval:
    """The 95% Clopper–Pearson interval."""
    low = stats.beta.ppf(0.025, correct, total - correct + 1) if correct > 1e-9 else 0
    high = stats.beta.ppf(0.975, correct + 1, total - correct) if correct < total - 1e-9 else 1
    return Interval(float(low), float(high))


def fisher_test(count: float, total: float, other_count: float, other_total: float) -> float:
    """Two-sided: do two rates differ? Weighted counts are rounded."""
    table = np.rint([[count, total - count], [other_count, other_total - other_count]]).astype(int)
    return float(stats.fisher_exact(table).pvalue)


def above_chance(count: float, total: float, chance: float) -> float:
    """The one-sided binomial test."""
    return float(stats.binom.sf(round(count) - 1, round(total), chance))


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, corrected by Holm's method for there being several. NaN, for no test, stays NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return list(adjusted.tolist())


def permutation_p(observed: float | np.ndarray, null: np.ndarray) -> np.ndarray:
    """The share of null values at least as large, the observed one counted among them."""
    return np.asarray((1 + (null >= np.asarray(observed)[..., None] - 1e-12).sum(axis=-1)) / (1 + len(null)))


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


def median_index(values: np.ndarray) -> int:
    """Which value is the median; the lower of the middle two."""
    return int(np.argsort(values, kind="stable")[(len(values) - 1) // 2])
