"""TF-IDF features whose vocabulary and weights come from each split's training rows alone."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from deceptray.probe.differences import Differences
from deceptray.probe.terms import terms_of

BASELINE_C = 1.0
# As many as the probe chooses among. They are larger than its, because a row of TF-IDF has a length of only 1.
BASELINE_C_CHOICES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0)


def count_words(texts: Sequence[str]) -> sparse.csr_array:
    """1 + log(count) of each term in each text."""
    from sklearn.feature_extraction.text import CountVectorizer

    try:
        counts = sparse.csr_array(CountVectorizer(analyzer=terms_of, dtype=np.float64).fit_transform(texts))
    except ValueError:  # not one word in the corpus
        return sparse.csr_array((len(texts), 1))
    counts.sum_duplicates()  # scipy would do this later, in place, when the array is shared and read-only
    counts.data = 1 + np.log(counts.data)
    return counts


class WordExamples:
    """Single texts, or the differences within pairs, as the logistic solver's `Inputs`."""

    def __init__(self, words: "Words", first: np.ndarray, second: np.ndarray | None) -> None:
        self.are_pairs = second is not None
        self._differences = None if second is None else Differences(first, second)
        rows = first if self._differences is None else self._differences.rows
        counts = words.counts[rows]
        used = np.unique(counts.indices)
        self._counts = counts[:, used]
        self._idf = words.idf.take(used, axis=1)
        self._norms = words.norms.take(rows, axis=1)
        self.width = len(used)

    @property
    def inputs_for_scores(self) -> "WordExamples":
        """Sparse counts need no other form."""
        return self

    def forward(self, coefficients: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """X · coefficients, where X is each split's TF-IDF matrix."""
        scores = self._norms[splits]
        scores *= (self._counts @ (coefficients * self._idf[splits]).T).T
        return scores if self._differences is None else self._differences.forward(scores)

    def backward(self, residuals: np.ndarray, splits: np.ndarray) -> np.ndarray:
        """Xᵀ · residuals."""
        by_row = residuals if self._differences is None else self._differences.backward(residuals)
        gradient = self._idf[splits]
        gradient *= (self._counts.T @ (by_row * self._norms[splits]).T).T
        return gradient

    def precondition(self, gradient: np.ndarray, curvature: np.ndarray, C: float) -> np.ndarray:
        """Only the penalty is undone."""
        return C * gradient  # rows of unit length leave the problem well conditioned

    def leverage(self, curvature: np.ndarray, C: float) -> np.ndarray:
        """A bound, since no example is longer than the difference of two unit vectors with no negative entry."""
        return np.full_like(curvature, 2 * C)


class Words:
    """Equal to scikit-learn's TfidfVectorizer(sublinear_tf=True), fitted on the training rows."""

    def __init__(self, counts: sparse.csr_array, train: np.ndarray) -> None:
        self.counts = counts
        documents = train.astype(float) @ (counts > 0).astype(float)
        self.idf = (np.log((1 + train.sum(axis=1, keepdims=True)) / (1 + documents)) + 1) * (documents > 0)
        self.idf = np.ascontiguousarray(self.idf)
        lengths = np.sqrt(np.square(self.idf) @ counts.power(2).T)
        self.norms = np.ascontiguousarray(np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0))

    def examples(self, first: np.ndarray, second: np.ndarray | None = None) -> WordExamples:
        """The texts `first`, or their differences from the texts `second`."""
        return WordExamples(self, first, second)

    def projections(
        self, first: np.ndarray, second: np.ndarray, directions: sparse.csr_array, splits: np.ndarray
    ) -> np.ndarray:
        """As `Vectors.projections`, on each split's TF-IDF vectors."""
        found = np.zeros((len(splits), len(first)))
        for index, split in enumerate(splits):
            rows = sparse.diags_array(self.norms[split]) @ self.counts @ sparse.diags_array(self.idf[split])
            d = directions @ rows
            lengths = np.sqrt(d.power(2).sum(axis=1))
            np.divide((rows[first] - rows[second]).multiply(d).sum(axis=1), lengths, found[index], where=lengths > 0)
        return found
