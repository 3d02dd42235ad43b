"""Scores of pairs from the scores of their rows. Pairs can be many times as numerous, so no matrix is made for them."""

import numpy as np
from scipy import sparse

MANY_VALUES = 10_000  # pairs and rows together


class Differences:
    """The linear map that takes each pair's `second` row from its `first`. It reads only the `rows` that are in one."""

    def __init__(self, first: np.ndarray, second: np.ndarray) -> None:
        self.rows, places = np.unique(np.r_[first, second], return_inverse=True)
        pairs, signs = np.tile(np.arange(len(first)), 2), np.repeat([1.0, -1.0], len(first))
        self.matrix = sparse.csr_array((signs, (pairs, places)), shape=(len(first), len(self.rows)))
        self._transposed = self.matrix.T.tocsr()

    def forward(self, scores: np.ndarray) -> np.ndarray:
        """From (fits, rows) to (fits, pairs)."""
        return _for_each_fit(self.matrix, scores)

    def backward(self, residuals: np.ndarray) -> np.ndarray:
        """The transpose of `forward`."""
        return _for_each_fit(self._transposed, residuals)


def _for_each_fit(matrix: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """values @ matrixᵀ. For many values one product is slower, since it copies them into another order and back."""
    if values.shape[1] + matrix.shape[0] < MANY_VALUES:
        return np.ascontiguousarray((matrix @ values.T).T)
    products = np.empty((len(values), matrix.shape[0]))
    for product, own in zip(products, values, strict=True):
        product[:] = matrix @ own
    return products
