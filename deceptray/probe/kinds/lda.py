"""Linear discriminant analysis on z-scores, with the pooled covariance shrunk by the rule of Ledoit & Wolf (2004)."""

import numpy as np
from scipy import linalg

from deceptray.probe.kinds.kind import Kind, split_by_split

LEAST_SHRINKAGE = 1e-6  # with two examples the rule gives 0, which would leave the covariance singular
NO_SPREAD = 1e-20  # a mean variance below this is rounding


def fit_one(z: np.ndarray, sign: np.ndarray, weight: np.ndarray, with_intercept: bool) -> tuple[np.ndarray, float]:
    """The difference of the class means, times the inverse of the covariance within the classes."""
    share = weight / weight.sum()
    if with_intercept:
        is_lie = sign > 0
        mean_lie = 2 * (share * is_lie) @ z
        mean_truth = 2 * (share * ~is_lie) @ z
        z[is_lie] -= mean_lie
        z[~is_lie] -= mean_truth
    else:  # a pair in one order is a lie, and in the other order a truth
        z *= sign[:, None]
        mean_lie = share @ z
        mean_truth = -mean_lie
        z -= mean_lie
    weights = _solve_with_shrunk_covariance(z, share, mean_lie - mean_truth)
    return weights, float(-weights @ (mean_lie + mean_truth) / 2)


def _solve_with_shrunk_covariance(residuals: np.ndarray, share: np.ndarray, difference: np.ndarray) -> np.ndarray:
    count, width = residuals.shape
    lengths = np.einsum("ij,ij->i", residuals, residuals)  # squared
    mean_variance = share @ lengths / width
    if mean_variance < NO_SPREAD:
        return difference
    scaled = residuals
    scaled *= np.sqrt(share)[:, None]  # so that the covariance is scaledᵀ scaled

    # The Gram matrix has the covariance's eigenvalues, so whichever of the two is smaller serves.
    is_wide = count < width
    product = scaled @ scaled.T if is_wide else scaled.T @ scaled
    if is_wide:
        along_covariance = np.square(product).sum(axis=1) / share
    else:
        along_covariance = np.einsum("ij,ij->i", scaled @ product, scaled) / share
    covariance_size = np.square(product).sum()
    sampling_error = np.square(share) @ (np.square(lengths) - 2 * along_covariance + covariance_size)
    distance_from_target = covariance_size - width * mean_variance**2
    shrinkage = 1.0
    if distance_from_target > max(sampling_error, 0):
        shrinkage = max(sampling_error / distance_from_target, LEAST_SHRINKAGE)

    ridge = shrinkage * mean_variance
    product *= 1 - shrinkage
    product[np.diag_indices_from(product)] += ridge
    factor = linalg.cho_factor(product, overwrite_a=True, check_finite=False)
    if is_wide:  # by the Woodbury identity
        return (difference - (1 - shrinkage) * linalg.cho_solve(factor, scaled @ difference) @ scaled) / ridge
    return linalg.cho_solve(factor, difference)


KIND = Kind(title="LDA", fit=split_by_split(fit_one))
