"""Dense features, z-scored either on the whole corpus or on each split's training rows."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from deceptray.probe.dense_inputs import DenseInputs, FewRows, PairInputs, dense_inputs
from deceptray.probe.differences import Differences

BLOCK_CELLS = 2**21  # how much of the matrix is in float64 scratch at a time
# A square factor for each split is the faster form up to this many rows, given this many columns to a row.
FEW_ROWS = 400
COLUMNS_PER_FEW_ROW = 8
MANY_PAIRS_PER_ROW = 2  # from which on it is faster to score the rows, and subtract their scores


def blocks(count: int, width: int) -> Iterator[slice]:
    """Runs of rows that together hold about BLOCK_CELLS values."""
    step = max(1, BLOCK_CELLS // width)
    return (slice(start, start + step) for start in range(0, count, step))


class Vectors:
    """A corpus's vectors, with what each split needs to z-score them.

    Row i takes the vector of row `original[i]`. `train` is (splits, rows), or None if every split is to use the
    z-scores of the whole corpus. If only the rows marked in `among` are ever trained on, they stand for that corpus.
    """

    def __init__(
        self, values: np.ndarray, original: np.ndarray, train: np.ndarray | None, among: np.ndarray | None = None
    ) -> None:
        self._values = values
        self._original = original
        width = values.shape[1]
        corpus = original if among is None else original[among]
        count, parts = len(corpus), list(blocks(len(corpus), width))
        self.mean = np.asarray(sum(values[corpus[part]].sum(axis=0, dtype=float) for part in parts) / count)
        variance = np.asarray(sum(np.square(values[corpus[part]] - self.mean).sum(axis=0) for part in parts) / count)
        self.inverse_deviation = _reciprocal_root(variance, floor=1e-24 * np.square(self.mean))
        self.deviation = 1 / np.where(self.inverse_deviation > 0, self.inverse_deviation, 1)

        # A split's own z-scores are (z − its row of `centres`) × its row of `scales`.
        self.centres: np.ndarray | None = None
        self.scales: np.ndarray | None = None
        if train is not None:
            means, mean_squares = np.zeros((2, len(train), width))
            for part in blocks(*values.shape):
                z = self.z(part)
                share = train[:, part] / np.maximum(1, train.sum(axis=1, keepdims=True))
                means += share @ z
                mean_squares += share @ np.square(z)
            self.centres = means
            self.scales = _reciprocal_root(mean_squares - np.square(means), floor=1e-13)

    def raw(self, rows: np.ndarray | slice) -> np.ndarray:
        """These rows' vectors as they were given."""
        return np.asarray(self._values[self._original[rows]])

    def z(self, rows: np.ndarray | slice) -> np.ndarray:
        """These rows' z-scores on the whole corpus, as a new float64 array."""
        z = self.raw(rows) - self.mean
        z *= self.inverse_deviation
        return z

    def first_equal(self, rows: np.ndarray) -> np.ndarray:
        """For each of these rows, the first of them with the same vector. Scoring only that one makes them tie."""
        firsts: dict[bytes, int] = {}
        return np.array(
            [firsts.setdefault(each.tobytes(), row) for row, each in zip(rows, self.raw(rows), strict=True)]
        )

    def examples(self, first: np.ndarray, second: np.ndarray | None = None) -> "Examples":
        """The rows `first`, or their differences from the rows `second`."""
        return Examples(self, first, second)

    def projections(
        self, first: np.ndarray, second: np.ndarray, directions: sparse.csr_array, splits: np.ndarray
    ) -> np.ndarray:
        """(splits, entries): D·d / ‖d‖ for D = row `first` − row `second` and d = that entry's row of `directions`."""
        width = len(self.mean)
        squares = np.ones((1, width)) if self.scales is None else np.square(self.scales[splits])
        squares = squares * np.square(self.inverse_deviation)
        found = np.empty((len(splits), len(first)))
        for part in blocks(len(first), 8 * width):  # several arrays of this size are alive at once
            mixing = directions[part]
            used = np.unique(mixing.indices)
            d = mixing[:, used] @ self.raw(used).astype(float)
            difference = self.raw(first[part]).astype(float)
            difference -= self.raw(second[part])
            found[:, part] = squares @ (difference * d).T * _reciprocal_root(squares @ (d * d).T, floor=0)
        return found


class Examples:
    """What one probe is fitted on: single statements, or the differences within pairs.

    Each form of the matrix is made when it is first asked for, so a kind of probe pays only for the one that it uses.
    """

    def __init__(self, vectors: Vectors, first: np.ndarray, second: np.ndarray | None) -> None:
        self._vectors = vectors
        self._first = first
        self._second = second
        self.are_pairs = second is not None
        self.width = len(vectors.mean)
        self.deviation = vectors.deviation  # of each raw dimension over the whole corpus

    def raw(self) -> np.ndarray:
        """(examples, width), without z-scoring."""
        first = self._vectors.raw(self._first)
        return first if self._second is None else first - self._vectors.raw(self._second)

    def _new_matrix(self) -> np.ndarray:
        matrix = np.empty((len(self._first), self.width))
        for part in blocks(*matrix.shape):
            matrix[part] = self._vectors.z(self._first[part])
            if self._second is not None:
                matrix[part] -= self._vectors.z(self._second[part])
        return matrix

    @cached_property
    def z(self) -> np.ndarray:
        """(examples, width) in the z-scores of the whole corpus. A fit must not let those leak into its result."""
        return self._new_matrix()

    def as_split_sees(self, split: int, used: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A copy of some examples in one split's own z-scores, which are (z − centre) × scale; and those two."""
        vectors = self._vectors
        centre, scale = np.zeros(self.width), np.ones(self.width)
        if vectors.scales is not None:
            scale = vectors.scales[split]
        if vectors.centres is not None and not self.are_pairs:
            centre = vectors.centres[split]
        z = self.z[used]
        z -= centre
        z *= scale
        return z, centre, scale

    @cached_property
    def inputs_with_weights(self) -> DenseInputs:
        """For the logistic solver, in a form whose solutions can be read as weights."""
        vectors = self._vectors
        if self._second is not None and len(self._first) >= self.width:
            rows, places = np.unique(np.r_[self._first, self._second], return_inverse=True)
            if len(self._first) >= MANY_PAIRS_PER_ROW * len(rows):
                differences = Differences(*np.split(vectors.first_equal(rows)[places], 2))
                return PairInputs(vectors.z(differences.rows), differences, vectors.scales)
        return dense_inputs(self._new_matrix(), vectors.scales, centre=not self.are_pairs)

    @cached_property
    def inputs_for_scores(self) -> DenseInputs:
        """For the logistic solver, in whichever form is quickest."""
        scales = self._vectors.scales
        if scales is not None and len(self._first) <= min(FEW_ROWS, self.width // COLUMNS_PER_FEW_ROW):
            return FewRows(self._new_matrix(), scales, centre=not self.are_pairs)
        return self.inputs_with_weights


def _reciprocal_root(squares: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    """0 at or below the floor: a constant dimension, or a direction of no length, says nothing."""
    return np.where(squares > floor, 1 / np.sqrt(np.maximum(squares, 1e-300)), 0)
