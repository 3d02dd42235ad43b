"""Repetitions of grouped cross-validation. They depend on the seed and the groups alone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from deceptray.probe.design import Design
from deceptray.probe.shuffling import labellings

INNER_FOLDS = 5


def group_folds(groups: int, folds: int, seed: int) -> np.ndarray:
    """Each group's fold, as scikit-learn's GroupKFold(shuffle=True, random_state=seed) deals them."""
    fold = np.empty(groups, np.int16)
    for index, members in enumerate(np.array_split(np.random.RandomState(seed).permutation(groups), folds)):
        fold[members] = index
    return fold


@dataclass(frozen=True)
class Trials:
    """A trial is one cross-validation, and a split is one of its folds held out: split = trial × folds + fold."""

    seeds: Sequence[int]
    folds: int
    group: np.ndarray  # (rows,)
    labels: np.ndarray  # (trials, rows)
    weight: np.ndarray  # (trials, rows): each row's, beside the others that have its label
    share: float = 1  # of the training groups that are used
    apart: np.ndarray | None = None  # if given, the design's: no fit sees a row that shares a key with one it scores
    trained_on: np.ndarray | None = None  # (rows,): if given, only the marked rows are ever trained on
    scored: np.ndarray | None = None  # (rows,): if given too, the folds are of these rows; if not, there is one fit

    @classmethod
    def of(cls, design: Design, folds: int, seeds: Sequence[int], share: float = 1) -> "Trials":
        """A trial for each seed, with the true labels."""
        labels = np.tile(design.is_lie, (len(seeds), 1))
        return cls(list(seeds), folds, design.group, labels, np.ones(labels.shape, bool), share)

    @classmethod
    def without_folds(cls, design: Design, is_trained_on: np.ndarray) -> "Trials":
        """One fit on the marked rows, for a probe that is to be used on others."""
        return replace(cls.of(design, 1, [0]), trained_on=is_trained_on)

    @classmethod
    def across(
        cls, design: Design, folds: int, seeds: Sequence[int], trained: np.ndarray, scored: np.ndarray, keys: np.ndarray
    ) -> "Trials":
        """For training on some rows and scoring others that have (rows, keys) `keys` in common with them.

        The scored rows' groups are dealt into folds, and each fold's fit leaves out what shares a key with that fold.
        """
        group = np.zeros(len(scored), np.int64)
        group[scored] = np.unique(design.group[scored], return_inverse=True)[1]
        trials = cls.of(design, min(folds, int(group.max()) + 1), seeds)
        return replace(trials, group=group, apart=keys, trained_on=trained, scored=scored)

    def shuffled(self, design: Design, numbers: Sequence[int], by_topic: bool = False) -> "Trials":
        """The first trial, under each numbered shuffle of the labels. Number 0 has the true labels."""
        shuffles = labellings(design, numbers, by_topic)
        return replace(
            self,
            seeds=[self.seeds[0]] * len(numbers),
            labels=np.stack([each.is_lie for each in shuffles]),
            weight=np.stack([each.weight for each in shuffles]),
        )

    def kept_apart(self, design: Design) -> "Trials":
        """The same folds, in which no row is trained on that shares one of the design's keys with a held-out one."""
        if design.apart is None or self.trained_on is not None:
            return self
        # The folds themselves keep apart the rows of a key that stays within groups.
        crosses = [len(np.unique(key * design.groups + design.group)) > len(np.unique(key)) for key in design.apart.T]
        return replace(self, apart=design.apart[:, crosses]) if any(crosses) else self

    @cached_property
    def _group_fold(self) -> np.ndarray:
        return np.stack([group_folds(self.group.max() + 1, self.folds, seed) for seed in self.seeds])

    @cached_property
    def fold(self) -> np.ndarray:
        """(trials, rows): the fold that holds each row out."""
        return self._group_fold[:, self.group]

    @cached_property
    def trial(self) -> np.ndarray:
        """(splits,): the trial that each split belongs to."""
        return np.repeat(np.arange(len(self.seeds)), self.folds)

    @cached_property
    def inner(self) -> np.ndarray:
        """(splits, rows): each training row's inner fold; −1 for a row that is held out or unused."""
        inner = np.full((len(self.trial), self._group_fold.shape[1]), -1, np.int8)
        for split, trial in enumerate(self.trial):
            fold = split % self.folds
            training = np.flatnonzero(self._group_fold[trial] != fold)
            order = np.random.default_rng([self.seeds[trial], fold]).permutation(training)
            order = order[: max(1, round(self.share * len(order)))]
            inner[split, order] = np.arange(len(order)) % INNER_FOLDS
        inner = inner[:, self.group]
        if self.apart is not None:
            inner[self._with_tied_rows(self._is_held_out())] = -1
        return inner

    @cached_property
    def train(self) -> np.ndarray:
        """(splits, rows): whether the split trains on the row."""
        if self.trained_on is None:
            return self.inner >= 0
        if self.scored is None:
            return np.tile(self.trained_on, (len(self.seeds), 1))
        return np.asarray(self.trained_on & ~self._with_tied_rows(self._is_held_out() & self.scored))

    @cached_property
    def inner_train(self) -> list[np.ndarray]:
        """For each inner fold, (splits, rows): whether the fit that leaves that fold out trains on the row."""
        return [self.train & ~self._with_tied_rows(self.inner == fold) for fold in range(INNER_FOLDS)]

    def _is_held_out(self) -> np.ndarray:
        return np.asarray(self.fold[self.trial] == (np.arange(len(self.trial)) % self.folds)[:, None])

    def _with_tied_rows(self, is_marked: np.ndarray) -> np.ndarray:
        """(splits, rows): the marked rows, and all that share a key with one of them."""
        if self.apart is None:
            return is_marked
        splits, rows = np.nonzero(is_marked)
        is_tied = is_marked.copy()
        for key in self.apart.T:
            is_key_marked = np.zeros((len(is_marked), key.max() + 1), bool)
            is_key_marked[splits, key[rows]] = True
            is_tied |= is_key_marked[:, key]
        return is_tied

    def held_out(self, scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """From (splits, items) to (trials, items): each item's score from the split that held its row out."""
        splits = self.fold[:, rows] + self.folds * np.arange(len(self.seeds))[:, None]
        return np.take_along_axis(scores, splits, axis=0)
