"""Scores of pairs from the scores of their rows. Pairs can be many times as numerous, so no matrix is made for them."""

import numpy as np
from scipy import sparse


class Differences:
    """The linear map that takes each pair's `second` row from its `first`. It reads only the `rows` that are in one."""

    def __init__(self, first: np.ndarray, second: np.ndarray) -> None:
        self.rows, places = np.unique(np.r_[first, second], return_inverse=True)
        pairs, signs = np.tile(np.arange(len(first)), 2), np.repeat([1.0, -1.0], len(first))
        self.matrix = sparse.csr_array((signs, (pairs, places)), shape=(len(first), len(self.rows)))
        self._first, self._second = np.split(places, 2)
        self._transposed = self.matrix.T.tocsr()

    def forward(self, scores: np.ndarray) -> np.ndarray:
        """From (fits, rows) to (fits, pairs)."""
        margins = scores.take(self._first, axis=1)
        margins -= scores.take(self._second, axis=1)
        return margins

    def backward(self, residuals: np.ndarray) -> np.ndarray:
        """The transpose of `forward`. One fit at a time, since a sparse product would first copy them all."""
        return np.stack([self._transposed @ own for own in residuals])
