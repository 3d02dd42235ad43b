"""Least squares on covariates, and examples from which that fit is subtracted."""

from functools import cached_property

import numpy as np

from deceptray.probe.dense_inputs import DenseInputs
from deceptray.probe.kinds.mean_difference import shares_of
from deceptray.probe.vectors import Examples

COLLINEAR = 1e-10  # a mixture of standardised covariates with less variance than this says nothing new
ROUNDING = 1e-9  # of a standard deviation. A smaller residual is 0, since its sign could still follow the covariates.


class Regression:
    """Weighted least squares on the same (examples, covariates) matrix, for each row of (fits, examples) weights.

    Single statements are measured from the weighted mean, which therefore stays in the residuals. Differences within
    pairs have no intercept. A covariate that does not vary among a fit's examples has no effect in that fit.
    """

    def __init__(self, covariates: np.ndarray, weight: np.ndarray, are_pairs: bool) -> None:
        self._covariates = covariates
        self._share = shares_of(weight)
        fits, count = len(weight), covariates.shape[1]
        self._mean = np.zeros((fits, count)) if are_pairs else self._share @ covariates
        self._inverse = np.zeros((fits, count, count))
        for fit, share in enumerate(self._share):
            centred = covariates[share > 0] - self._mean[fit]
            gram = (centred.T * share[share > 0]) @ centred
            deviation = np.sqrt(gram.diagonal())
            scale = np.divide(1, deviation, out=np.zeros(count), where=deviation > ROUNDING)
            scales = np.outer(scale, scale)
            self._inverse[fit] = np.linalg.pinv(gram * scales, COLLINEAR, hermitian=True) * scales

    def residuals(self, values: np.ndarray, fits: np.ndarray | slice = slice(None)) -> np.ndarray:
        """(fits, examples) values, each row less its own fit."""
        fitted = self._projected(values * self._share[fits], fits)
        return np.asarray(np.subtract(values, fitted, out=fitted))  # in place, since new arrays this large are slow

    def transposed(self, values: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """The transpose of `residuals`, which is a linear map."""
        fitted = self._projected(values, fits)
        fitted *= self._share[fits]
        return np.asarray(np.subtract(values, fitted, out=fitted))

    def matrix_residuals(self, matrix: np.ndarray, fit: int) -> np.ndarray:
        """An (examples, width) matrix, each column less its fit under one row of weights."""
        centred = self._covariates - self._mean[fit]
        return np.asarray(matrix - centred @ (self._inverse[fit] @ (centred.T * self._share[fit]) @ matrix))

    def _projected(self, values: np.ndarray, fits: np.ndarray | slice) -> np.ndarray:
        mean = self._mean[fits]
        moments = values @ self._covariates - mean * values.sum(axis=1, keepdims=True)
        slopes = (self._inverse[fits] @ moments[..., None])[..., 0]
        fitted = slopes @ self._covariates.T
        fitted -= (slopes * mean).sum(axis=1, keepdims=True)
        return np.asarray(fitted)


class ResidualInputs:
    """The solver's inputs with each fit's regression subtracted. All the fits still share one matrix."""

    def __init__(self, inputs: DenseInputs, regression: Regression, splits: np.ndarray) -> None:
        self._inputs = inputs
        self._regression = regression
        self._splits = splits
        self.width = inputs.width
        self.mean = inputs.mean

    def forward(self, coefficients: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """The residuals of the scores are the scores of the residuals."""
        scores = self._inputs.forward(coefficients, splits)
        return self._regression.residuals(scores, np.searchsorted(self._splits, splits))

    def backward(self, residuals: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """The transpose of `forward`."""
        fits = np.searchsorted(self._splits, splits)
        return self._inputs.backward(self._regression.transposed(residuals, fits), splits)

    def precondition(self, gradient: np.ndarray, curvature: np.ndarray, C: float) -> np.ndarray:
        """The plain matrix's serves, since the two differ in only as many directions as there are covariates."""
        return self._inputs.precondition(gradient, curvature, C)

    def leverage(self, curvature: np.ndarray, C: float) -> np.ndarray:
        """The plain matrix's."""
        return self._inputs.leverage(curvature, C)

    def on_columns(self, coefficients: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """The solver's coefficients as weights on the matrix's own columns."""
        return self._inputs.on_columns(coefficients, splits)


class Residuals(Examples):
    """Examples less their regression on the covariates. The z-scores are those from before the subtraction.

    The regression has a fit for each of the ascending `splits`. The solver's inputs serve all of them, and the matrices
    are those of the one at the place `fit`.
    """

    def __init__(self, plain: Examples, regression: Regression, splits: np.ndarray, fit: int = 0) -> None:
        super().__init__(plain._vectors, plain._first, plain._second)
        self._plain = plain
        self._regression = regression
        self._splits = splits
        self._fit = fit

    def raw(self) -> np.ndarray:
        """(examples, width), without z-scoring."""
        return np.asarray(self.z * self.deviation + (0 if self.are_pairs else self._vectors.mean))

    @cached_property
    def z(self) -> np.ndarray:
        """(examples, width) in the z-scores of the whole corpus."""
        residuals = self._regression.matrix_residuals(self._plain.z, self._fit)
        return np.asarray(np.round(residuals / ROUNDING) * ROUNDING)

    @cached_property
    def inputs_with_weights(self) -> DenseInputs:
        """For the logistic solver, in a form whose solutions can be read as weights."""
        return ResidualInputs(self._plain.inputs_with_weights, self._regression, self._splits)

    @cached_property
    def inputs_for_scores(self) -> DenseInputs:
        """For the logistic solver, in whichever form is quickest."""
        return ResidualInputs(self._plain.inputs_for_scores, self._regression, self._splits)
