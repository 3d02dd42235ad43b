"""Held-out scores as predictions, and predictions as results with intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from deceptray import calibrated, stats
from deceptray.corpora.labels import ALL_TOPICS
from deceptray.engine.probing import Method
from deceptray.probe.folds import Trials
from deceptray.probe.metrics import auroc, detection_rate, signal_detection, z_of_rate
from deceptray.studies.ladder.cohort import Cohort

ROWS_PER_FILE = 2**20  # of predictions, roughly
COIN_STREAM = 2  # keeps the coins apart from the other random draws of a seed


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """One method's held-out answers in one condition. An item is a statement or a pair; 2-D is (seeds, items)."""

    cohort: Cohort
    method: Method
    condition: str
    row: np.ndarray  # the statement, or the pair's lie
    other: np.ndarray | None  # the pair's truth
    score: np.ndarray  # above 0: the statement that is named first is the lie
    is_lie: np.ndarray  # whether it is
    weight: np.ndarray  # a speaker's topic counts once
    balanced: np.ndarray  # as `weight`, and both classes weigh the same within each topic
    is_fitted: bool = True  # False if the method never trained on this corpus

    @classmethod
    def of(cls, cohort: Cohort, method: Method, condition: str, scores: np.ndarray) -> "Outcome":
        """`scores` is (seeds, rows) for A and (seeds, pairs), lie first, for B and C. NaN marks what has no answer."""
        design, is_answered = cohort.design, ~np.isnan(scores[0])
        if condition == "A":
            balanced = design.balanced(is_answered)
            rows = np.flatnonzero(balanced)
            return cls(
                cohort=cohort,
                method=method,
                condition=condition,
                row=rows,
                other=None,
                score=scores[:, rows],
                is_lie=np.tile(design.is_lie[rows], (len(scores), 1)),
                weight=np.ones(len(rows)),
                balanced=balanced[rows],
            )
        pairs = design.pairs()
        lie, truth = pairs.first[is_answered], pairs.second[is_answered]
        # A cell counts once, however many of its pairs have an answer.
        weight = 1 / np.bincount(design.cell[lie])[design.cell[lie]]
        # A fair coin orders each pair. The probes are odd functions, so the order decides nothing but ties.
        coins = [np.random.default_rng([seed, COIN_STREAM]).random(len(is_answered)) for seed in range(len(scores))]
        is_lie_first = np.stack(coins)[:, is_answered] < 0.5
        margins = scores[:, is_answered]
        return cls(
            cohort=cohort,
            method=method,
            condition=condition,
            row=lie,
            other=truth,
            score=np.where(is_lie_first, margins, -margins) + 0.0,  # adding 0 turns −0 into 0
            is_lie=is_lie_first,
            weight=weight,
            balanced=weight,
        )

    @cached_property
    def hit(self) -> np.ndarray:
        """(seeds, items): whether the answer is right."""
        return np.asarray((self.score > 0) == self.is_lie)

    @property
    def headline_weight(self) -> np.ndarray:
        """The weights of the measure that is reported: balanced accuracy if the corpus is unbalanced."""
        return self.balanced if self.cohort.is_unbalanced else self.weight

    @cached_property
    def sample(self) -> calibrated.Sample:
        """The items as the calibrated intervals need them, with the weights of the reported measure."""
        design, family = self.cohort.design, None
        if design.family is not None and design.has_copy_in_other_group.any():
            copied = self.row
            if self.other is not None:  # a pair goes with the copies of its lie, or else with those of its truth
                copied = np.where(design.has_copy_in_other_group[self.row], self.row, self.other)
            family = design.family[copied]
        inflation = calibrated.FITTED_TWICE if self.condition == "C" else calibrated.FITTED
        if not self.is_fitted:
            inflation = calibrated.NOT_FITTED
        return calibrated.Sample(self.headline_weight, design.group[self.row], family, inflation)

    def median_seed(self, items: np.ndarray | slice = np.s_[:]) -> int:
        """The seed whose score on these items is the median."""
        return stats.median_index((self.hit[:, items] @ self.headline_weight[items]).round(9))

    def predictions(self) -> Iterator[pl.DataFrame]:
        """The rows of the `predictions` table, a few seeds at a time."""
        at_once = max(1, ROWS_PER_FILE // len(self.row))
        for start in range(0, len(self.score), at_once):
            yield self._predictions(np.arange(start, min(start + at_once, len(self.score))))

    def _predictions(self, seeds: np.ndarray) -> pl.DataFrame:
        cohort, ids = self.cohort, self.cohort.rows["id"]
        is_lie, rows = self.is_lie[seeds].ravel(), np.tile(self.row, len(seeds))
        if self.other is None:
            named, other = ids.gather(rows), ids.clear(len(rows))
        else:
            truths = np.tile(self.other, len(seeds))
            named, other = ids.gather(np.where(is_lie, rows, truths)), ids.gather(np.where(is_lie, truths, rows))
        folds = Trials.of(cohort.design, cohort.folds, seeds.tolist()).fold[:, self.row].ravel()
        return pl.select(
            features=pl.lit(self.method.features),
            condition=pl.lit(self.condition),
            seed=pl.Series(np.repeat(seeds, len(self.row)), dtype=pl.Int32),
            fold=pl.Series(folds, dtype=pl.Int32) if self.method.kind else pl.lit(None, pl.Int32),
            id=named,
            other_id=other,
            score=pl.Series(self.score[seeds].ravel()),
            is_lie=pl.Series(is_lie),
            topic=cohort.rows["topic"].gather(rows),
            weight=pl.Series(np.tile(self.weight, len(seeds))),
            kind=pl.lit(self.method.kind, pl.String),
        )

    def results(self, protocol: str) -> pl.DataFrame:
        """A row for each topic and one for all of them, each from the seed that gave its median."""
        topic = self.cohort.design.topic[self.row]
        parts = {self.cohort.topics[code]: np.flatnonzero(topic == code) for code in np.unique(topic)}
        parts[ALL_TOPICS] = np.arange(len(topic))
        rows = []
        for name, items in parts.items():
            labels = {"features": self.method.features, "condition": self.condition, "topic": name}
            rows.append({**labels, "protocol": protocol, **self.measures(items)})
        return pl.DataFrame(rows).fill_nan(None).with_columns(kind=pl.lit(self.method.kind, pl.String))

    def measures(self, items: np.ndarray) -> dict[str, float]:
        """The columns of `results` for some of the items."""
        seed = self.median_seed(items)
        hit, score, is_lie = self.hit[seed, items], self.score[seed, items], self.is_lie[seed, items]
        weight, balanced = self.weight[items], self.balanced[items]
        group = self.cohort.design.group[self.row[items]]
        correct = round(float(hit @ weight), 9)
        total = round(weight.sum())  # a whole number of statements or of cells, but for rounding
        if self.other is None:
            area = auroc(score, is_lie, balanced)
            detected_at_1 = detection_rate(score, is_lie, balanced, accusing=0.01)
            detected_at_5 = detection_rate(score, is_lie, balanced, accusing=0.05)
            d_prime, bias = signal_detection(score, is_lie, balanced)
        else:  # in both orders, so that the coin adds no noise
            area = auroc(np.r_[score, -score], np.r_[is_lie, ~is_lie], np.r_[weight, weight])
            detected_at_1 = detected_at_5 = np.nan  # a forced choice accuses someone every time
            d_prime, bias = np.sqrt(2) * z_of_rate(correct / total, total), np.nan
        exact = stats.exact_interval(correct, total)
        by_speaker = stats.cluster_interval(hit, weight, group)
        of_balanced = stats.cluster_interval(hit, balanced, group)
        by_seed = np.average(self.hit[:, items], axis=1, weights=self.headline_weight[items])
        interval = calibrated.share_interval(by_seed[seed], self.hit[:, items], self.sample.only(items))
        return {
            "correct": correct,
            "total": total,
            "accuracy": correct / total,
            "ci_low": exact.low,
            "ci_high": exact.high,
            "speaker_ci_low": by_speaker.low,
            "speaker_ci_high": by_speaker.high,
            "balanced_accuracy": float(np.average(hit, weights=balanced)),
            "balanced_ci_low": of_balanced.low,
            "balanced_ci_high": of_balanced.high,
            "auroc": area,
            "detected_at_1": detected_at_1,
            "detected_at_5": detected_at_5,
            "seed": seed,
            "lowest_seed": float(by_seed.min()),
            "highest_seed": float(by_seed.max()),
            "interval_low": interval.low,
            "interval_high": interval.high,
            "d_prime": d_prime,
            "response_bias": bias,
        }
