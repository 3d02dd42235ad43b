"""Dense matrices in the forms that the logistic solver works on. `solver.Inputs` explains the methods."""

import numpy as np


def _eigenpairs(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Largest first, without the null space."""
    values, vectors = np.linalg.eigh(gram)
    kept = np.flatnonzero(values > 1e-12 * values[-1])[::-1]
    return values[kept], np.ascontiguousarray(vectors[:, kept])


class DenseInputs:
    """One matrix for the solver, with an optional (splits, width) scale for its columns."""

    def __init__(self, matrix: np.ndarray, scales: np.ndarray | None, centre: bool) -> None:
        self.mean = matrix.mean(axis=0) if centre else np.zeros(matrix.shape[1])
        matrix -= self.mean
        is_wide = matrix.shape[0] < matrix.shape[1]
        self._values, vectors = _eigenpairs(matrix @ matrix.T if is_wide else matrix.T @ matrix)
        self._matrix = matrix
        self._scales = scales
        self._vectors = vectors
        self._is_wide = is_wide
        if scales is None:  # every solution lies in the matrix's row space, so solve there
            self._rotated = vectors * np.sqrt(self._values) if is_wide else matrix @ vectors
            self.width = len(self._values)
        else:
            self._basis = matrix.T @ (vectors / np.sqrt(self._values)) if is_wide else vectors
            self.width = matrix.shape[1]
        self._longest_squared = np.einsum("ij,ij->i", matrix, matrix).max()

    def forward(self, coefficients: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """X · coefficients."""
        if self._scales is None:
            return coefficients @ self._rotated.T
        return (coefficients * self._scales[splits]) @ self._matrix.T

    def backward(self, residuals: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """Xᵀ · residuals."""
        if self._scales is None:
            return residuals @ self._rotated
        gradient = residuals @ self._matrix
        gradient *= self._scales[splits]
        return gradient

    def precondition(self, gradient: np.ndarray, curvature: np.ndarray, C: float) -> np.ndarray:
        """Apply the inverse of the approximate Hessian, in the matrix's eigenbasis."""
        inverse = 1 / (curvature[:, None] * self._values + 1 / C)
        if self._scales is None:
            return gradient * inverse
        descent = ((gradient @ self._basis) * (inverse / C - 1)) @ self._basis.T
        descent += gradient
        descent *= C
        return descent

    def leverage(self, curvature: np.ndarray, C: float) -> np.ndarray:
        """A bound that follows from the longest row."""
        return np.minimum(C * self._longest_squared, 1 / curvature)

    def on_columns(self, coefficients: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """The solver's coefficients as weights on the matrix's own columns."""
        if self._scales is not None:
            return coefficients * self._scales[splits]
        if self._is_wide:
            return (coefficients / np.sqrt(self._values)) @ self._vectors.T @ self._matrix
        return coefficients @ self._vectors.T


class FewRows(DenseInputs):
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
