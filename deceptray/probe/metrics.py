"""Weighted measures of a score against a label."""

import math

import numpy as np
from scipy.special import ndtri


def weighted_accuracy(scores: np.ndarray, sign: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted accuracy along the last axis, a tie counting a half. NaN scores are passed over."""
    weights = weights * ~np.isnan(scores)
    agreement = np.nansum(np.sign(scores) * sign * weights, axis=-1) / np.maximum(weights.sum(axis=-1), 1e-300)
    return (1 + agreement) / 2


def roc(scores: np.ndarray, is_lie: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The false-accusation rate and the detection rate at each distinct threshold, from 0 to 1."""
    _, rank = np.unique(-scores, return_inverse=True)
    accused = np.r_[0, np.cumsum(np.bincount(rank, weights * ~is_lie))]
    detected = np.r_[0, np.cumsum(np.bincount(rank, weights * is_lie))]
    with np.errstate(invalid="ignore"):
        return accused / accused[-1], detected / detected[-1]


def auroc(scores: np.ndarray, is_lie: np.ndarray, weights: np.ndarray | None = None) -> float:
    """The area under the ROC curve, a tie counting a half."""
    accused, detected = roc(scores, is_lie, np.ones(len(scores)) if weights is None else weights)
    return float(np.trapezoid(detected, accused))


def truths_needed(accusing: float) -> int:
    """The fewest truths that can set a threshold which accuses no more than this share of new ones."""
    return math.ceil(1 / accusing - 1e-9) - 1


def threshold_rank(accusing: float, truths: float) -> int:
    """Which of so many truths, from the highest, is the threshold for this share. It is 0 if they are too few."""
    return math.floor(accusing * (truths + 1) + 1e-9)


def detection_rate(scores: np.ndarray, is_lie: np.ndarray, weights: np.ndarray, accusing: float) -> float:
    """The share of lies caught at a threshold that would on average accuse at most this share of new truths.

    A new truth scores above the k-th highest of n others with a chance of k / (n + 1). So the threshold is the
    ⌊accusing × (n + 1)⌋-th highest truth, and with too few truths for that there is no rate, which is NaN.
    With weights, n is the truths' effective number, and each counts towards it in proportion to its weight.
    """
    if is_lie.all() or not is_lie.any():
        return np.nan
    order = np.argsort(-scores[~is_lie], kind="stable")
    truths, truth_weights = scores[~is_lie][order], weights[~is_lie][order]
    counts = truth_weights / np.average(truth_weights, weights=truth_weights)
    ranks = 1 + np.cumsum(counts) - counts
    above = np.count_nonzero(ranks <= accusing * (counts.sum() + 1) + 1e-9)
    if above == 0:
        return np.nan
    return float(np.average(scores[is_lie] > truths[above - 1], weights=weights[is_lie]))


def z_of_rate(rate: float, count: float) -> float:
    """The normal deviate of a share of `count` items. A share of 0 or 1 counts as half an item from there."""
    return float(ndtri(np.clip(rate, 0.5 / count, 1 - 0.5 / count)))


def signal_detection(scores: np.ndarray, is_lie: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """d′ and the criterion c, for calling a score above 0 a lie. A c above 0 is a leaning to `truth`."""
    if is_lie.all() or not is_lie.any():
        return np.nan, np.nan
    hits, false_alarms = (
        z_of_rate(np.average(scores[side] > 0, weights=weights[side]), side.sum()) for side in (is_lie, ~is_lie)
    )
    return hits - false_alarms, -(hits + false_alarms) / 2
