"""Statistics of paired differences, such as one fact's entropy under two instructions. The resampling is seeded."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from deceptray.stats.p_values import permutation_p
from deceptray.stats.resampling import MOST_DRAWN_AT_ONCE, RESAMPLES

# Where nearly all differences are equal, which is mostly 0, the few others say too little about the spread.
FEWEST_VARYING = 5
# The variance of dz depends on the skew and kurtosis, which few facts give poorly. So its estimate is drawn towards the
# value for normal differences, as if this many facts had shown that.
NORMAL_PRIOR = 10


def paired_effects(differences: np.ndarray) -> dict[str, np.ndarray]:
    """For (facts, layers) differences: their mean and Cohen's dz, each with a 95% interval, and a p-value.

    The mean's interval is the wider of Student's and a symmetric bootstrap-t. That of dz is the wider of a normal one
    and a symmetric bootstrap. Both are NaN at a layer where too few differences vary. The p-value is corrected over
    layers by the largest |t| under random sign flips of whole facts.
    """
    count, mean = len(differences), differences.mean(axis=0)
    rng = np.random.default_rng(0)
    powers = [(differences - mean) ** power for power in (1, 2, 3, 4)]
    mean_square = np.square(differences).mean(axis=0)
    least_variance = 1e-12 * mean_square + 1e-60

    def size_of(means: np.ndarray) -> np.ndarray:
        """Cohen's dz, for differences whose signs have been flipped so that they have these means."""
        return np.asarray(means / np.sqrt(np.maximum(mean_square - means**2, least_variance) * count / (count - 1)))

    own = _estimates(np.full(count, 1 / count), powers, mean, least_variance)
    t_values, size_gaps, largest = [], [], []
    for each in np.array_split(np.arange(RESAMPLES), count // MOST_DRAWN_AT_ONCE + 1):
        shares = rng.multinomial(count, np.full(count, 1 / count), len(each)) / count
        redrawn = _estimates(shares, powers, mean, least_variance)
        t_values.append(np.abs(redrawn.mean - mean) / redrawn.mean_error)
        size_gaps.append(np.abs(redrawn.size - own.size))
        flipped = rng.choice([-1.0, 1.0], (len(each), count)) @ differences / count
        largest.append(np.abs(size_of(flipped)).max(axis=1))

    t = np.maximum(np.quantile(np.vstack(t_values), 0.95, axis=0), stats.t.ppf(0.975, count - 1))
    gap = np.maximum(np.quantile(np.vstack(size_gaps), 0.95, axis=0), stats.norm.ppf(0.975) * own.size_error)
    varying = (differences != np.median(differences, axis=0)).sum(axis=0)
    mean_reach, size_reach = np.where(varying >= FEWEST_VARYING, [t * own.mean_error, gap], np.nan)
    size = size_of(mean)
    return {
        "difference": mean,
        "ci_low": mean - mean_reach,
        "ci_high": mean + mean_reach,
        "effect_size": size,
        "effect_ci_low": size - size_reach,
        "effect_ci_high": size + size_reach,
        "p_corrected": permutation_p(np.abs(size), np.concatenate(largest)),
    }


class _Estimates(NamedTuple):
    """The mean and dz, each with its standard error."""

    mean: np.ndarray
    mean_error: np.ndarray
    size: np.ndarray
    size_error: np.ndarray


def _estimates(
    shares: np.ndarray, powers: list[np.ndarray], centre: np.ndarray, least_variance: np.ndarray
) -> _Estimates:
    """The estimates when each fact has this share of the sample.

    `powers` are the first four powers of the differences' distance from `centre`.
    """
    count = shares.shape[-1]
    first, second, third, fourth = (shares @ power for power in powers)
    variance = np.maximum(second - first**2, least_variance)
    skew = (third - 3 * first * second + 2 * first**3) / variance**1.5
    kurtosis = (fourth - 4 * first * third + 6 * first**2 * second - 3 * first**4) / variance**2
    deviation = np.sqrt(variance * count / (count - 1))
    size = (centre + first) / deviation

    by_delta_method = np.maximum(1 - size * skew + size**2 * (kurtosis - 1) / 4, 0)
    if_normal = 1 + size**2 / 2
    size_variance = (count * by_delta_method + NORMAL_PRIOR * if_normal) / (count + NORMAL_PRIOR)
    return _Estimates(centre + first, deviation / np.sqrt(count), size, np.sqrt(size_variance / count))


def above_controls(value: float, controls: np.ndarray) -> float:
    """One-sided: is the value higher than one more draw like the controls would be? It takes at least two of them."""
    count, gap, deviation = len(controls), value - controls.mean(), controls.std(ddof=1)
    if deviation == 0:
        return 0.0 if gap > 0 else 1.0
    return float(stats.t.sf(gap / (deviation * np.sqrt(1 + 1 / count)), count - 1))
