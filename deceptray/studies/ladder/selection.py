"""Nested selection: in each split, the candidate with the best inner accuracy gives the answers."""

from collections import Counter

import numpy as np

from deceptray.engine.probing import Candidate, Method
from deceptray.engine.tasks import Arrays
from deceptray.probe.folds import Trials
from deceptray.studies.ladder.cohort import Cohort
from deceptray.studies.ladder.outcomes import Outcome


class Selection:
    """One method's held-out scores, put together from its candidates'. Most methods have only one candidate.

    A chooses on its own inner accuracy, and so does B. C takes the candidate that B chose.
    """

    def __init__(self, cohort: Cohort, method: Method, candidates: list[Candidate], seeds: int) -> None:
        self.cohort = cohort
        self.method = method
        self.candidates = candidates
        self.scores: Arrays = {}  # by condition: (seeds, items)
        self.coefficients: np.ndarray | None = None  # of C: (splits, topics, inputs)
        self._seeds = seeds
        choosers = []
        if "A" in cohort.conditions:
            choosers.append("A")
        if cohort.uses_pairs:
            choosers.append("B")
        shape = (seeds, cohort.folds)
        self.chosen = {chooser: np.zeros(shape, int) for chooser in choosers}  # each split's candidate
        self.inner_accuracy = {chooser: np.full(shape, -1.0) for chooser in choosers}  # of that candidate

    def add(self, candidate: int, found: Arrays) -> None:
        """Take a candidate's scores in the splits where it is the best so far. They may come in any order."""
        design = self.cohort.design
        fold_of_row = Trials.of(design, self.cohort.folds, range(self._seeds)).fold
        wins = {chooser: self._choose(chooser, candidate, found) for chooser in self.chosen}
        for condition in self.cohort.conditions:
            if condition == "A":
                is_taken = np.take_along_axis(wins["A"], fold_of_row, axis=1)
            else:
                is_taken = np.take_along_axis(wins["B"], fold_of_row[:, design.pairs().first], axis=1)
            self.scores[condition] = np.where(is_taken, found[condition], self.scores.get(condition, np.nan))
        if "coefficients" in found:
            earlier = np.nan if self.coefficients is None else self.coefficients
            self.coefficients = np.where(wins["B"].reshape(-1, 1, 1), found["coefficients"], earlier)

    def _choose(self, chooser: str, candidate: int, found: Arrays) -> np.ndarray:
        """(seeds, folds): where this candidate is now the choice. A tie goes to the earlier candidate."""
        best, chosen = self.inner_accuracy[chooser], self.chosen[chooser]
        accuracy = found.get(f"inner_{chooser}", np.zeros(best.size)).reshape(best.shape).round(9)
        wins = (accuracy > best) | ((accuracy == best) & (candidate < chosen))
        best[wins] = accuracy[wins]
        chosen[wins] = candidate
        return np.asarray(wins)

    def outcomes(self) -> list[Outcome]:
        """The answers, by condition."""
        return [Outcome.of(self.cohort, self.method, name, scores) for name, scores in self.scores.items()]

    def most_chosen(self, condition: str) -> Candidate:
        """The candidate that the most splits chose for A or for B. One that was not run follows the other."""
        chosen = self.chosen[condition] if condition in self.chosen else next(iter(self.chosen.values()))
        votes = Counter(chosen.ravel().tolist())
        return self.candidates[max(sorted(votes), key=lambda candidate: votes[candidate])]
