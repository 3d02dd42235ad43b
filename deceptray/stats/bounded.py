"""An interval for the mean of independent values between two known bounds, such as each scenario's lie rate."""

import numpy as np
from scipy import stats

from deceptray.stats.exact import Interval


def bounded_interval(values: np.ndarray, least: float = 0, most: float = 1) -> Interval:
    """A 95% interval that holds for rare and lumpy rates too, where Student's and the bootstrap's are too narrow.

    It is Gaffke's: each end is a quantile of the Bayesian bootstrap's mean, with one more value at that end's bound.
    A beta distribution with the same mean and variance stands for the bootstrap, so nothing is drawn. For values that
    are all 0 or 1, this is the Clopper–Pearson interval.
    """
    shares = (np.asarray(values, float) - least) / (most - least)
    low, high = _quantile(np.append(shares, 0), 0.025), _quantile(np.append(shares, 1), 0.975)
    return Interval(least + (most - least) * low, least + (most - least) * high)


def _quantile(shares: np.ndarray, level: float) -> float:
    mean, variance = shares.mean(), shares.var() / (len(shares) + 1)
    if variance == 0:
        return float(mean)
    size = mean * (1 - mean) / variance - 1
    return float(stats.beta.ppf(level, mean * size, (1 - mean) * size))
