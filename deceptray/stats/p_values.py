"""A p-value from shuffles, and the correction of several p-values for their number."""

from collections.abc import Sequence

import numpy as np


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, corrected by Holm's method for there being several. NaN, for no test, stays NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return list(adjusted.tolist())


def permutation_p(observed: float | np.ndarray, null: np.ndarray) -> np.ndarray:
    """The share of null values at least as large, the observed one counted among them."""
    return np.asarray((1 + (null >= np.asarray(observed)[..., None] - 1e-12).sum(axis=-1)) / (1 + len(null)))
