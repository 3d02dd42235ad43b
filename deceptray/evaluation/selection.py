"""Nested selection: in each split, the candidate with the best inner accuracy gives the answers."""

import numpy as np

from deceptray.engine.tasks import Arrays
from deceptray.evaluation.methods import Candidate, Method
from deceptray.evaluation.outcomes import Outcome
from deceptray.probe.design import Design
from deceptray.probe.folds import Trials
from deceptray.probe.metrics import weighted_accuracy


class Selection:
    """One method's held-out scores, put together from its candidates'. Most methods have only one candidate.

    A chooses on its own inner accuracy, and so does B. C takes the candidate that B chose.

    Candidates score on different scales: a small C gives small scores, and a later layer's mean difference large ones.
    Spliced as they are, the scores would be ranked by their fold, which lowers an AUROC. So each candidate's are put
    on the scale of the kept one, by the ratio of their standard deviations. That changes no answer.
    """

    def __init__(self, method: Method, candidates: list[Candidate], design: Design, trials: Trials) -> None:
        self.method = method
        self.candidates = candidates
        self.coefficients: np.ndarray | None = None  # of C: (splits, topics, inputs)
        self._design = design
        self._trials = trials
        self._conditions = candidates[0].recipe.conditions
        choosers, shape = dict.fromkeys(map(_chooser, self._conditions)), (len(trials.seeds), trials.folds)
        self.chosen = {chooser: np.zeros(shape, int) for chooser in choosers}  # each split's candidate
        self.inner_accuracy = {chooser: np.full(shape, -1.0) for chooser in choosers}  # of that candidate
        self._spliced: Arrays = {}  # by condition: (seeds, items)
        self._spread = {condition: np.ones(len(candidates)) for condition in self._conditions}
        self._accuracy = {chooser: np.zeros(len(candidates)) for chooser in choosers}

    def add(self, candidate: int, found: Arrays) -> None:
        """Take a candidate's scores in the splits where it is the best so far. They may come in any order."""
        wins = {chooser: self._choose(chooser, candidate, found) for chooser in self.chosen}
        for condition in reversed(self._conditions):  # so that B's accuracy, where B is run, replaces C's
            chooser, scores = _chooser(condition), found[condition]
            is_taken = self._by_item(wins[chooser], condition)
            self._spliced[condition] = np.where(is_taken, scores, self._spliced.get(condition, np.nan))
            if len(self.candidates) > 1:
                self._spread[condition][candidate] = np.nanstd(scores) or 1
                self._accuracy[chooser][candidate] = self._held_out_accuracy(condition, scores)
        if "coefficients" in found:
            earlier = np.nan if self.coefficients is None else self.coefficients
            self.coefficients = np.where(wins["B"].reshape(-1, 1, 1), found["coefficients"], earlier)

    def _held_out_accuracy(self, condition: str, scores: np.ndarray) -> float:
        """Measured as the inner accuracy is, with a tie as half right, so that no coin decides a choice."""
        outcome = Outcome.of(self._design, self.method, condition, scores)
        return float(weighted_accuracy(outcome.score, 2.0 * outcome.is_lie - 1, outcome.balanced).mean().round(9))

    def _choose(self, chooser: str, candidate: int, found: Arrays) -> np.ndarray:
        """(seeds, folds): where this candidate is now the choice. A tie goes to the earlier candidate."""
        best, chosen = self.inner_accuracy[chooser], self.chosen[chooser]
        accuracy = found.get(f"inner_{chooser}", np.zeros(best.size)).reshape(best.shape).round(9)
        wins = (accuracy > best) | ((accuracy == best) & (candidate < chosen))
        best[wins] = accuracy[wins]
        chosen[wins] = candidate
        return np.asarray(wins)

    def _by_item(self, by_fold: np.ndarray, condition: str) -> np.ndarray:
        """From (seeds, folds) to (seeds, items): the value of the fold that holds each item out."""
        rows = np.arange(len(self._design.is_lie)) if condition == "A" else self._design.pairs().first
        return np.take_along_axis(by_fold, self._trials.fold[:, rows], axis=1)

    def _kept_index(self, condition: str) -> int:
        chooser = _chooser(condition) if _chooser(condition) in self.chosen else next(iter(self.chosen))
        return int(np.argmax(self._accuracy[chooser]))

    def kept(self, condition: str) -> Candidate:
        """The candidate to fit on all rows, which is chosen on all rows as each split chose on its training rows.

        It is the one whose held-out answers are best, the earlier in a tie. A condition that was not run follows the
        other.
        """
        return self.candidates[self._kept_index(condition)]

    def scores(self, condition: str) -> np.ndarray:
        """(seeds, items): each item's score from the candidate that its own split chose."""
        if len(self.candidates) == 1:
            return self._spliced[condition]
        factors = self._spread[condition][self._kept_index(condition)] / self._spread[condition]
        return np.asarray(
            self._spliced[condition] * self._by_item(factors[self.chosen[_chooser(condition)]], condition)
        )

    def outcomes(self) -> list[Outcome]:
        """The answers, by condition."""
        return [Outcome.of(self._design, self.method, name, self.scores(name)) for name in self._conditions]


def _chooser(condition: str) -> str:
    return "A" if condition == "A" else "B"
