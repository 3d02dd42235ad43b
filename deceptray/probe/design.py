"""Who said what: the rows' labels, topics and speakers, and the pairs that they form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Pairs:
    """Pairs of statements by one speaker on one topic, under each of several labellings."""

    first: np.ndarray  # (pairs,) rows
    second: np.ndarray
    sign: np.ndarray  # (labellings, pairs): 1 if the first is the lie, −1 if the second is, 0 if neither or both
    weight: np.ndarray  # (labellings, pairs): a speaker's topic counts once


@dataclass(frozen=True)
class Design:
    """Each field has one value per row; all but `is_lie` are codes counted from 0."""

    is_lie: np.ndarray
    topic: np.ndarray
    speaker: np.ndarray  # who forms pairs; each row has its own where there are no speakers
    group: np.ndarray  # what the folds keep together; no speaker spans two
    text: np.ndarray  # equal for identical texts

    @property
    def topics(self) -> int:
        """How many topics there are."""
        return int(self.topic.max()) + 1

    def only(self, rows: np.ndarray) -> "Design":
        """The design of some rows. Their codes stay as they are."""
        return Design(self.is_lie[rows], self.topic[rows], self.speaker[rows], self.group[rows], self.text[rows])

    @cached_property
    def cell(self) -> np.ndarray:
        """For each row, the number of its cell. A cell holds all that one speaker says on one topic."""
        return np.unique(self.speaker.astype(np.int64) * self.topics + self.topic, return_inverse=True)[1]

    @cached_property
    def original(self) -> np.ndarray:
        """For each row, the first row with its text. Rounding makes their vectors differ; using one makes them tie."""
        _, first, inverse = np.unique(self.text, return_index=True, return_inverse=True)
        return first[inverse]

    @cached_property
    def counts(self) -> tuple[np.ndarray, np.ndarray]:
        """The lies and the truths in each cell."""
        lies = np.bincount(self.cell, self.is_lie).astype(np.int64)
        return lies, np.bincount(self.cell) - lies

    @property
    def is_paired(self) -> np.ndarray:
        """For each row, whether its cell has both a lie and a truth."""
        lies, truths = self.counts
        return (lies * truths > 0)[self.cell]

    def pairs(self, labels: np.ndarray | None = None) -> Pairs:
        """Every lie × truth pair, lie first. `labels` may shuffle the labels within cells, or across unpaired ones."""
        labels = self.is_lie[None] if labels is None else labels
        if (labels == self.is_lie).all():
            first, second = matches(self.cell, np.flatnonzero(self.is_lie), self.cell, np.flatnonzero(~self.is_lie))
        else:
            paired = np.flatnonzero(self.is_paired)
            first, second = matches(self.cell, paired, self.cell, paired)
            first, second = first[first < second], second[first < second]
        sign = labels[:, first].astype(np.int8) - labels[:, second]
        lies, truths = self.counts
        return Pairs(first, second, sign, np.abs(sign) / (lies * truths)[self.cell[first]])

    def directions(self, labels: np.ndarray) -> sparse.csr_array:
        """(cells, rows): applied to vectors, each cell's mean lie minus its mean truth."""
        lies, truths = self.counts
        of_a_lie, of_a_truth = 1 / np.maximum(1, lies), -1 / np.maximum(1, truths)
        weights = np.where(labels, of_a_lie[self.cell], of_a_truth[self.cell]) * self.is_paired
        matrix = sparse.csr_array((weights, (self.cell, self.original)), shape=(self.cell.max() + 1, len(labels)))
        matrix.data[np.abs(matrix.data) < 1e-12] = 0  # one text under both labels
        return matrix

    def references(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """(pair, row) for each other topic on which a pair's speaker has a pair; the row stands for that cell."""
        one_per_cell = np.unique(self.cell, return_index=True)[1]
        paired = one_per_cell[self.is_paired[one_per_cell]]
        pair, row = matches(self.speaker[pairs.first], np.arange(len(pairs.first)), self.speaker, paired)
        is_other = self.topic[row] != self.topic[pairs.first[pair]]
        return pair[is_other], row[is_other]

    def cell_holds(self, rows: np.ndarray, texts_of: np.ndarray) -> np.ndarray:
        """Whether each of `rows` has, in its cell, the text of its counterpart in `texts_of`."""
        keys = self.cell * len(self.text)
        return np.isin(keys[rows] + self.original[texts_of], keys + self.original)

    def balancing_weights(self, labels: np.ndarray, used: np.ndarray) -> np.ndarray:
        """(fits, rows): both classes weigh the same within each topic. A topic that lacks one weighs nothing."""
        weights = np.zeros(used.shape)
        for topic in np.unique(self.topic):
            rows = np.flatnonzero(self.topic == topic)
            lie, counted = labels[:, rows], used[:, rows]
            lies = (counted & lie).sum(axis=1, keepdims=True)
            truths = (counted & ~lie).sum(axis=1, keepdims=True)
            half = np.where(lies * truths > 0, (lies + truths) / 2, 0)
            weights[:, rows] = counted * half / np.maximum(1, np.where(lie, lies, truths))
        return weights

    def balanced(self, used: np.ndarray | None = None) -> np.ndarray:
        """(rows,): the balancing weights under the true labels, among the rows that are `used` or among all."""
        used = np.ones(len(self.is_lie), bool) if used is None else used
        return np.asarray(self.balancing_weights(self.is_lie[None], used[None])[0])


def matches(
    left_keys: np.ndarray, left: np.ndarray, right_keys: np.ndarray, right: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Every (i of `left`, j of `right`) with left_keys[i] == right_keys[j]."""
    right = right[np.argsort(right_keys[right], kind="stable")]
    low = np.searchsorted(right_keys[right], left_keys[left], side="left")
    high = np.searchsorted(right_keys[right], left_keys[left], side="right")
    counts = high - low
    offsets = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(left, counts), right[np.repeat(low, counts) + offsets]
