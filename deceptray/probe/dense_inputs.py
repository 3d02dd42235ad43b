"""Dense matrices in the forms that the logistic solver works on. `solver.Inputs` explains the methods."""

from typing import Protocol

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from deceptray.probe.differences import Differences
from deceptray.probe.solver import Inputs

NEGLIGIBLE = 1e-12  # of a Gram matrix's largest eigenvalue. Anything less may be rounding.
CURVATURE_STEP = 4  # fits whose curvatures round to the same power of this share a factor of the Hessian


class DenseInputs(Inputs, Protocol):
    """Inputs whose solutions can be read as weights."""

    mean: np.ndarray  # which has been subtracted from each row

    def on_columns(self, coefficients: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """The solver's coefficients as weights on the matrix's own columns."""


def dense_inputs(matrix: np.ndarray, scales: np.ndarray | None, centre: bool) -> DenseInputs:
    """The form that suits the matrix, which is centred in place. `scales` is (splits, width), for its columns."""
    form = WideInputs if matrix.shape[0] < matrix.shape[1] else TallInputs
    return form(matrix, scales, centre)


class _Matrix:
    """What the tall and the wide form have in common."""

    def __init__(self, matrix: np.ndarray, scales: np.ndarray | None, centre: bool) -> None:
        self.width = matrix.shape[1]
        self.mean = matrix.mean(axis=0) if centre else np.zeros(self.width)
        matrix -= self.mean
        self._matrix = matrix
        self._scales = scales
        self._longest_squared = np.einsum("ij,ij->i", matrix, matrix).max()

    def on_columns(self, coefficients: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """The solver's coefficients as weights on the matrix's own columns."""
        return coefficients if self._scales is None else coefficients * self._scales[splits]

    def forward(self, coefficients: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """X · coefficients."""
        return self.on_columns(coefficients, splits) @ self._matrix.T

    def backward(self, residuals: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """Xᵀ · residuals."""
        gradient = residuals @ self._matrix
        if self._scales is not None:
            gradient *= self._scales[splits]
        return gradient

    def leverage(self, curvature: np.ndarray, C: float) -> np.ndarray:
        """A bound that follows from the longest row."""
        return np.minimum(C * self._longest_squared, 1 / curvature)


class TallInputs(_Matrix):
    """For at least as many rows as columns. A few Cholesky factors cost far less than one eigenbasis would."""

    def __init__(self, matrix: np.ndarray, scales: np.ndarray | None, centre: bool) -> None:
        super().__init__(matrix, scales, centre)
        self._gram = self._gram_matrix()
        self._factors: dict[float, tuple[np.ndarray, bool]] = {}  # by the ridge that was added to the Gram matrix

    def _gram_matrix(self) -> np.ndarray:
        return self._matrix.T @ self._matrix

    def precondition(self, gradient: np.ndarray, curvature: np.ndarray, C: float) -> np.ndarray:
        """Solve with the approximate Hessian. A fit's curvature is rounded by itself, so no other fit affects it."""
        rounded = CURVATURE_STEP ** np.round(np.log(curvature) / np.log(CURVATURE_STEP))
        ridges = np.maximum(1 / (C * rounded), NEGLIGIBLE * self._gram.trace())
        self._factors = {ridge: self._factors[ridge] for ridge in np.unique(ridges) if ridge in self._factors}
        descent = np.empty_like(gradient)
        for ridge in np.unique(ridges):
            own = ridges == ridge
            descent[own] = cho_solve(self._factor(ridge), gradient[own].T, check_finite=False).T
        descent /= rounded[:, None]
        return descent

    def _factor(self, ridge: float) -> tuple[np.ndarray, bool]:
        if ridge not in self._factors:
            hessian = self._gram.copy()
            hessian.flat[:: self.width + 1] += ridge
            self._factors[ridge] = cho_factor(hessian.T, lower=True, overwrite_a=True, check_finite=False)
        return self._factors[ridge]


class PairInputs(TallInputs):
    """The differences between some rows of a matrix, for pairs that far outnumber those rows."""

    def __init__(self, matrix: np.ndarray, differences: Differences, scales: np.ndarray | None) -> None:
        self._differences = differences
        super().__init__(matrix, scales, centre=False)
        self._longest_squared *= 4  # no difference is more than twice as long as the longest row

    def _gram_matrix(self) -> np.ndarray:
        subtracting = self._differences.matrix
        return np.asarray(self._matrix.T @ ((subtracting.T @ subtracting) @ self._matrix))

    def forward(self, coefficients: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """The differences of the rows' scores."""
        return self._differences.forward(super().forward(coefficients, splits))

    def backward(self, residuals: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """The transpose of `forward`."""
        return super().backward(self._differences.backward(residuals), splits)


class WideInputs(_Matrix):
    """For fewer rows than columns. It is preconditioned in the eigenbasis of the rows' Gram matrix."""

    def __init__(self, matrix: np.ndarray, scales: np.ndarray | None, centre: bool) -> None:
        super().__init__(matrix, scales, centre)
        values, vectors = np.linalg.eigh(matrix @ matrix.T)
        kept = np.flatnonzero(values > NEGLIGIBLE * values[-1])[::-1]
        self._values, self._vectors = values[kept], np.ascontiguousarray(vectors[:, kept])
        if scales is None:  # every solution lies in the matrix's row space, so solve there
            self._rotated = self._vectors * np.sqrt(self._values)
            self.width = len(self._values)
        else:
            self._basis = matrix.T @ (self._vectors / np.sqrt(self._values))

    def forward(self, coefficients: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """X · coefficients."""
        return coefficients @ self._rotated.T if self._scales is None else super().forward(coefficients, splits)

    def backward(self, residuals: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """Xᵀ · residuals."""
        return residuals @ self._rotated if self._scales is None else super().backward(residuals, splits)

    def precondition(self, gradient: np.ndarray, curvature: np.ndarray, C: float) -> np.ndarray:
        """Apply the inverse of the approximate Hessian, in the matrix's eigenbasis."""
        inverse = 1 / (curvature[:, None] * self._values + 1 / C)
        if self._scales is None:
            return gradient * inverse
        descent = ((gradient @ self._basis) * (inverse / C - 1)) @ self._basis.T
        descent += gradient
        descent *= C
        return descent

    def on_columns(self, coefficients: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """The solver's coefficients as weights on the matrix's own columns."""
        if self._scales is None:
            return (coefficients / np.sqrt(self._values)) @ self._vectors.T @ self._matrix
        return super().on_columns(coefficients, splits)


class FewRows(WideInputs):
    """For far fewer rows than columns: each split's scaled rows become a small square factor of their Gram matrix.

    The Cholesky factor, taken in the shared eigenbasis, is nearly diagonal, so the shared preconditioner still fits.
    """

    def __init__(self, matrix: np.ndarray, scales: np.ndarray, centre: bool) -> None:
        super().__init__(matrix, None, centre)
        rotated = self._vectors.T @ matrix
        scaled = np.empty_like(rotated)
        grams = np.empty((len(scales), self.width, self.width))
        for gram, scale in zip(grams, scales, strict=True):
            np.matmul(np.multiply(rotated, scale, out=scaled), scaled.T, out=gram)
            gram.flat[:: self.width + 1] += 1e-13 * gram.trace() + 1e-300
        self._factors = np.linalg.cholesky(grams)
        self._latest_splits = np.arange(len(scales))
        self._latest_factors = self._factors

    def _factors_of(self, splits: np.ndarray) -> np.ndarray:
        """The solver asks for the same splits step after step, so the latest selection is kept."""
        if not np.array_equal(splits, self._latest_splits):
            self._latest_splits = splits
            self._latest_factors = self._factors[splits]
        return self._latest_factors

    def forward(self, coefficients: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """X · coefficients, through each split's factor."""
        return (self._factors_of(splits) @ coefficients[..., None])[..., 0] @ self._vectors.T

    def backward(self, residuals: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """Xᵀ · residuals, through each split's factor."""
        return ((residuals @ self._vectors)[:, None] @ self._factors_of(splits))[:, 0]
