"""Exact intervals and tests, for counts of independent answers."""

from typing import NamedTuple

import numpy as np
from scipy import stats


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
