"""Held-out scores as answers, and answers as measures with their intervals."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from deceptray import stats
from deceptray.evaluation.methods import Method
from deceptray.probe import metrics
from deceptray.probe.design import Design
from deceptray.stats.grouped import auroc_difference

COIN_STREAM = 2  # keeps the coins apart from the other random draws of a seed


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One method's held-out answers in one condition. An item is a statement or a pair; 2-D is (seeds, items)."""

    design: Design
    method: Method
    condition: str
    row: np.ndarray  # the statement, or the pair's lie
    other: np.ndarray | None  # the pair's truth
    score: np.ndarray  # above 0: the statement that is named first is the lie
    is_lie: np.ndarray  # whether it is
    weight: np.ndarray  # a speaker's topic counts once
    balanced: np.ndarray  # as `weight`, and both classes weigh the same within each topic
    is_fitted: bool  # False if the method never trained on these groups
    reports_balanced: bool  # whether its accuracy is balanced accuracy

    @classmethod
    def of(
        cls,
        design: Design,
        method: Method,
        condition: str,
        scores: np.ndarray,
        *,
        is_fitted: bool = True,
        always_balanced: bool = False,
    ) -> "Outcome":
        """`scores` is (seeds, rows) for A and (seeds, pairs), lie first, for B and C. NaN marks what has no answer.

        The accuracy is balanced accuracy if the labels are unbalanced, or if `always_balanced` is set.
        """
        is_answered = ~np.isnan(scores[0])
        if condition == "A":
            balanced = design.balanced(is_answered)
            row, other = np.flatnonzero(balanced), None
            score, is_lie = scores[:, row], np.tile(design.is_lie[row], (len(scores), 1))
            weight, balanced = np.ones(len(row)), balanced[row]
        else:
            pairs = design.pairs()
            row, other = pairs.first[is_answered], pairs.second[is_answered]
            # A cell counts once, however many of its pairs have an answer.
            weight = balanced = 1 / np.bincount(design.cell[row])[design.cell[row]]
            # A fair coin orders each pair. The probes are odd functions, so the order decides nothing but ties.
            coins = [np.random.default_rng([seed, COIN_STREAM]).random(len(is_answered)) for seed in range(len(scores))]
            is_lie, margins = np.stack(coins)[:, is_answered] < 0.5, scores[:, is_answered]
            score = np.where(is_lie, margins, -margins) + 0.0  # adding 0 turns −0 into 0
        return cls(
            design=design,
            method=method,
            condition=condition,
            row=row,
            other=other,
            score=score,
            is_lie=is_lie,
            weight=weight,
            balanced=balanced,
            is_fitted=is_fitted,
            reports_balanced=always_balanced or design.is_unbalanced,
        )

    def on_topic(self, topic: int) -> "Outcome":
        """The answers on one topic."""
        return self.only(self.design.topic[self.row] == topic)

    def only(self, items: np.ndarray) -> "Outcome":
        """The answers to some of the items. Each keeps its weight."""
        return replace(
            self,
            row=self.row[items],
            other=None if self.other is None else self.other[items],
            score=self.score[:, items],
            is_lie=self.is_lie[:, items],
            weight=self.weight[items],
            balanced=self.balanced[items],
        )

    @cached_property
    def hit(self) -> np.ndarray:
        """(seeds, items): whether the answer is right."""
        return np.asarray((self.score > 0) == self.is_lie)

    @cached_property
    def sample(self) -> stats.Sample:
        """The items as the calibrated intervals need them, with the weights of the reported accuracy."""
        design, family = self.design, None
        if design.is_tied.any():
            copied = self.row
            if self.other is not None:  # a pair goes with the copies of its lie, or else with those of its truth
                copied = np.where(design.is_tied[self.row], self.row, self.other)
            family = design.tie[copied]
        weight = self.balanced if self.reports_balanced else self.weight
        inflation = stats.inflation_of(self.condition, self.is_fitted)
        return stats.Sample(weight, design.group[self.row], family, inflation)

    @cached_property
    def accuracies(self) -> np.ndarray:
        """Each seed's accuracy."""
        return np.asarray(np.average(self.hit, axis=1, weights=self.sample.weight))

    def median_seed(self) -> int:
        """The seed whose accuracy is the median."""
        return median_seed(self.hit, self.sample.weight)

    def accuracy_interval(self, seed: int) -> stats.Interval:
        """Around one seed's accuracy."""
        return stats.share_interval(self.accuracies[seed], self.hit, self.sample)

    def auroc(self, seed: int) -> float:
        """One seed's AUROC."""
        score, is_lie = self.score[seed], self.is_lie[seed]
        if self.other is not None:  # in both orders, so that the coin adds no noise
            return metrics.auroc(np.r_[score, -score], np.r_[is_lie, ~is_lie], np.r_[self.weight, self.weight])
        has_topics = np.ptp(self.design.topic[self.row]) > 0  # within one topic, balancing changes no AUROC
        return metrics.auroc(score, is_lie, self.balanced if has_topics else None)

    @cached_property
    def aurocs(self) -> np.ndarray:
        """Each seed's AUROC."""
        return np.array([self.auroc(seed) for seed in range(len(self.score))])

    def median_seed_by_auroc(self) -> int:
        """The seed whose AUROC is the median, for a study whose headline is an AUROC."""
        return _median_index(self.aurocs.round(9))

    def auroc_interval(self, seed: int, most_seeds: int | None = None) -> stats.Interval:
        """Around one seed's AUROC. Its variance is the mean over the first `most_seeds`, or over all."""
        sample = replace(self.sample, weight=self.balanced)
        scores, is_lie = self.score[:most_seeds], self.is_lie[0]
        if self.other is not None:  # in both orders, as for the AUROC itself; the two stand in the pair's own group
            margins, pairs = np.where(self.is_lie[:most_seeds], scores, -scores), len(self.row)
            scores, is_lie = np.hstack([margins, -margins]), np.arange(2 * pairs) < pairs
            sample = sample.only(np.tile(np.arange(pairs), 2))
        return stats.auroc_interval(self.auroc(seed), scores, is_lie, sample)

    def d_prime_interval(self, d_prime: float, most_seeds: int | None = None) -> stats.Interval:
        """Around one seed's d′. `most_seeds` is as for the AUROC."""
        sides = [self.is_lie[0], ~self.is_lie[0]] if self.other is None else [np.ones(len(self.row), bool)]
        return stats.d_prime_interval(d_prime, self.hit[:most_seeds], sides, replace(self.sample, weight=self.balanced))

    def caught(self, seed: int, accusing: float) -> float:
        """The share of lies that one seed catches, at a threshold that would accuse this share of new truths."""
        if self.other is not None:
            return np.nan  # a forced choice accuses someone every time
        return metrics.detection_rate(self.score[seed], self.is_lie[seed], self.balanced, accusing)


def caught_against(lie_scores: np.ndarray, control_scores: np.ndarray, accusing: float) -> float:
    """As `Outcome.caught`, where the texts of a control set the threshold in the place of the truths."""
    is_lie = np.arange(len(lie_scores) + len(control_scores)) < len(lie_scores)
    return metrics.detection_rate(np.r_[lie_scores, control_scores], is_lie, np.ones(len(is_lie)), accusing)


def median_seed(hits: np.ndarray, weight: np.ndarray) -> int:
    """The seed whose accuracy is the median, for (seeds, items) hits."""
    return _median_index((hits @ weight).round(9))


def _median_index(values: np.ndarray) -> int:
    """Which value is the median; the lower of the middle two."""
    return int(np.argsort(values, kind="stable")[(len(values) - 1) // 2])


class PairedTest(NamedTuple):
    """Two methods' accuracies on the same items, and the interval and p-value of their difference."""

    accuracy: float
    against: float
    difference: float
    low: float
    high: float
    p: float


def paired_test(hits: np.ndarray, other_hits: np.ndarray, sample: stats.Sample) -> PairedTest:
    """For two methods' (seeds, items) hits. Each one's accuracy is that of its own median seed."""
    accuracy, against = (
        float(np.average(own[median_seed(own, sample.weight)], weights=sample.weight)) for own in (hits, other_hits)
    )
    seeds = min(len(hits), len(other_hits))
    test = stats.paired_difference(accuracy - against, hits[:seeds].astype(float) - other_hits[:seeds], sample)
    return PairedTest(accuracy, against, accuracy - against, *test)


def paired_auroc_test(ours: Outcome, theirs: Outcome) -> PairedTest:
    """As `paired_test`, with AUROCs in the place of accuracies, for two methods' scores of the same statements."""
    area, against = (own.auroc(own.median_seed_by_auroc()) for own in (ours, theirs))
    seeds, sample = min(len(ours.score), len(theirs.score)), replace(ours.sample, weight=ours.balanced)
    test = auroc_difference(area - against, ours.score[:seeds], theirs.score[:seeds], ours.is_lie[0], sample)
    return PairedTest(area, against, area - against, *test)
