"""Who said what: the rows' labels, topics and speakers, and the pairs that they form."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy import sparse

BALANCED_WITHIN = 0.05  # of an equal share of lies


@dataclass(frozen=True)
class Pairs:
    """Pairs of statements by one speaker on one topic, under each of several labellings."""

    first: np.ndarray  # (pairs,) rows
    second: np.ndarray
    sign: np.ndarray  # (labellings, pairs): 1 if the first is the lie, −1 if the second is
    weight: np.ndarray  # (labellings, pairs): a speaker's topic counts once


@dataclass(frozen=True)
class Design:
    """Each field has one value per row; all but `is_lie` and `polarity` are codes counted from 0."""

    is_lie: np.ndarray
    topic: np.ndarray
    speaker: np.ndarray  # who forms pairs; each row has its own where there are no speakers
    group: np.ndarray  # what the folds keep together; no speaker spans two
    text: np.ndarray  # equal for identical texts
    family: np.ndarray | None = None  # equal for copies and near-copies that could give a label away
    polarity: np.ndarray | None = None  # 1 for an affirmative statement, −1 for a negated one, and 0 if unknown
    subtopic: np.ndarray | None = None  # the corpus's own topics, where `topic` stands for whole corpora
    apart: np.ndarray | None = None  # (rows, keys): no fit trains on a row that shares a key with one that it scores
    person: np.ndarray | None = None  # as `speaker`, but equal in all the groups that hold one speaker's rows

    @property
    def topics(self) -> int:
        """How many topics there are."""
        return int(self.topic.max()) + 1

    @property
    def groups(self) -> int:
        """How many groups there are, which is the most folds that there can be."""
        return int(self.group.max()) + 1

    @property
    def is_unbalanced(self) -> bool:
        """Whether some topic has clearly more of one label than of the other."""
        topic = np.unique(self.topic, return_inverse=True)[1]
        return bool(np.abs(np.bincount(topic, self.is_lie) / np.bincount(topic) - 0.5).max() > BALANCED_WITHIN)

    def only(self, rows: np.ndarray) -> "Design":
        """The design of some rows. Their codes stay as they are."""
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return Design(**{name: values[rows] for name, values in columns.items() if values is not None})

    def of_topics(self, topics: Sequence[int]) -> tuple[np.ndarray, "Design"]:
        """The rows of these topics, and a design for them alone, whose folds owe nothing to the other topics."""
        rows = np.flatnonzero(np.isin(self.topic, topics))
        own = self.only(rows)
        topic, group = (np.unique(codes, return_inverse=True)[1] for codes in (own.topic, own.group))
        return rows, replace(own, topic=topic, group=group)

    def _after_first_group(self, key: np.ndarray | None) -> np.ndarray:
        """For each row, whether a group with a lower code has a row with the same key."""
        if key is None:
            return np.zeros(len(self.is_lie), bool)
        first_group = np.full(key.max() + 1, self.group.max())
        np.minimum.at(first_group, key, self.group)
        return np.asarray(self.group > first_group[key])

    def _in_several_groups(self, key: np.ndarray | None) -> np.ndarray:
        is_later = self._after_first_group(key)
        return is_later if key is None else np.isin(key, key[is_later])

    @cached_property
    def repeats_earlier_group(self) -> np.ndarray:
        """For each row, whether a group with a lower code has a copy of it, or a row by its speaker."""
        return np.asarray(self._after_first_group(self.family) | self._after_first_group(self.person))

    @cached_property
    def has_copy_in_other_group(self) -> np.ndarray:
        """For each row, whether any other group has a copy of it. The folds alone do not keep such rows apart."""
        return self._in_several_groups(self.family)

    @cached_property
    def has_speaker_in_other_group(self) -> np.ndarray:
        """The same for the rows of its speaker."""
        return self._in_several_groups(self.person)

    @cached_property
    def is_tied(self) -> np.ndarray:
        """For each row, whether either is so."""
        return np.asarray(self.has_copy_in_other_group | self.has_speaker_in_other_group)

    @cached_property
    def tie(self) -> np.ndarray:
        """Equal for rows whose answers go together in whichever groups they stand: one speaker's, or else copies."""
        family = np.arange(len(self.is_lie)) if self.family is None else self.family
        if self.person is None:
            return family
        return np.where(self.has_speaker_in_other_group, family.max() + 1 + self.person, family)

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
        """Every lie × truth pair, lie first. `labels` may swap the lies and truths of whole cells."""
        labels = self.is_lie[None] if labels is None else labels
        first, second = matches(self.cell, np.flatnonzero(self.is_lie), self.cell, np.flatnonzero(~self.is_lie))
        sign = labels[:, first].astype(np.int8) - labels[:, second]
        lies, truths = self.counts
        return Pairs(first, second, sign, np.abs(sign) / (lies * truths)[self.cell[first]])

    def margins(self, scores: np.ndarray) -> np.ndarray:
        """From (…, rows) scores to (…, pairs): the lie's minus the truth's. Two rows with one text tie."""
        pairs = self.pairs()
        return np.asarray(scores[..., self.original[pairs.first]] - scores[..., self.original[pairs.second]])

    def directions(self) -> sparse.csr_array:
        """(cells, rows): applied to vectors, each cell's mean lie minus its mean truth."""
        lies, truths = self.counts
        of_a_lie, of_a_truth = 1 / np.maximum(1, lies), -1 / np.maximum(1, truths)
        weights = np.where(self.is_lie, of_a_lie[self.cell], of_a_truth[self.cell]) * self.is_paired
        matrix = sparse.csr_array((weights, (self.cell, self.original)), shape=(self.cell.max() + 1, len(weights)))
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
        """Whether each of `rows` has, in its cell, the text of its counterpart in `texts_of`, or a near-copy of it."""
        text = self.text if self.family is None else self.family
        keys = self.cell * (text.max() + 1)
        return np.isin(keys[rows] + text[texts_of], keys + text)

    def balancing_weights(self, labels: np.ndarray, used: np.ndarray) -> np.ndarray:
        """(fits, rows): both classes weigh the same within each topic. A topic that lacks one weighs nothing.

        `used` is 0 or False for a row that is left out. Rows of one class keep the proportions that they have in it.
        """
        weights = np.zeros(used.shape)
        for topic in np.unique(self.topic):
            rows = np.flatnonzero(self.topic == topic)
            lie, counted = labels[:, rows], used[:, rows]
            lies = (counted * lie).sum(axis=1, keepdims=True)
            truths = (counted * ~lie).sum(axis=1, keepdims=True)
            half = np.where(lies * truths > 0, np.count_nonzero(counted, axis=1, keepdims=True) / 2, 0)
            weights[:, rows] = counted * half / np.maximum(1e-12, np.where(lie, lies, truths))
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
