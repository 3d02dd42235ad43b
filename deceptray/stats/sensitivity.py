"""The 95% interval of d′, from how much the answers behind it vary between groups."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from deceptray.stats.exact import Interval
from deceptray.stats.grouped import NO_INTERVAL, NORMAL_QUANTILE, Sample, spread_of


def d_prime_interval(d_prime: float, hits: np.ndarray, sides: Sequence[np.ndarray], sample: Sample) -> Interval:
    """By the delta method. `hits` is (seeds, items), and `d_prime` the figure that is reported for them.

    `sides` marks the lies and the truths, or for a forced choice all the pairs. Either way, d′ is a multiple of the sum
    of the normal deviates of the sides' accuracies. The interval is never narrower than Gourevitch & Galanter's (1967),
    which takes the items to be independent.
    """
    if not all(side.any() for side in sides):
        return NO_INTERVAL
    scale = np.sqrt(2 / len(sides))
    parts, independent = np.zeros(hits.shape), 0.0
    for side in sides:
        weight, half_an_item = sample.weight[side], 0.5 / side.sum()
        rates = np.average(hits[:, side], axis=1, weights=weight)
        rate = np.clip(rates.mean(), half_an_item, 1 - half_an_item)
        slope = scale * np.sqrt(2 * np.pi) * np.exp(ndtri(rate) ** 2 / 2)  # of d′ against this side's accuracy
        parts[:, side] = slope * (hits[:, side] - rates[:, None]) * sample.weight.sum() / weight.sum()
        independent += slope**2 * rate * (1 - rate) * np.square(weight / weight.sum()).sum()
    spread = spread_of(parts, sample)
    if spread is None:
        return NO_INTERVAL
    reach = max(spread.quantile * np.sqrt(spread.inflated(sample.inflation)), NORMAL_QUANTILE * np.sqrt(independent))
    return Interval(float(d_prime - reach), float(d_prime + reach))
