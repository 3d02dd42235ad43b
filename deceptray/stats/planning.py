"""What a larger or smaller study of the same design would show, judged from a pilot.

The pilot gives one thing: how much its groups differ, beside what independent answers would. The planned study's groups
are taken to differ as much, and its interval is drawn by the same code as the pilot's. Its accuracy is not predicted,
but stated. benchmarks/planning.py measures how well this holds.
"""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import bdtr, ndtr, ndtri

from deceptray.stats.exact import Interval
from deceptray.stats.grouped import FEWEST_EFFECTIVE_GROUPS, FEWEST_GROUPS, Sample, Spread, spread_of, wilson_interval

CHANCE = 0.5
LEVEL = 0.05  # of the permutation test
MOST_GROUPS = 1_000_000
_QUANTILES = (np.arange(40) + 0.5) / 40  # a mean over a distribution is taken at these


@dataclass(frozen=True, kw_only=True)
class Pilot:
    """One measured accuracy. In the methods, `groups` is a planned study's size and `accuracy` what it would reach."""

    groups: int
    spread: Spread
    inflation: float
    independent_items: float  # so many independent answers would vary as much as these do
    seed_variance: float  # of the accuracy, between one dealing of the folds and another

    @classmethod
    def of(cls, hits: np.ndarray, sample: Sample, groups: int) -> "Pilot | None":
        """From (seeds, items) hits. `groups` counts those without an item too. None if it has no interval itself."""
        spread = spread_of(hits, sample)
        if spread is None:
            return None
        by_seed = np.average(hits, axis=1, weights=sample.weight)
        of_one_answer = float(np.mean(by_seed * (1 - by_seed)))
        independent_items = spread.items  # where all the groups agree, they show nothing about how groups differ
        if spread.variance > 1e-24:
            independent_items = of_one_answer / spread.variance * (spread.groups - 1) / spread.groups
        return cls(
            groups=groups,
            spread=spread,
            inflation=sample.inflation,
            independent_items=independent_items,
            seed_variance=float(by_seed.var(ddof=1)) if len(by_seed) > 1 else 0,
        )

    def interval(self, groups: int, accuracy: float) -> Interval:
        """The one that such a study would typically report. It is NaN for too few groups."""
        scale = groups / self.groups
        effective = scale * self.spread.groups
        if groups < FEWEST_GROUPS or effective < FEWEST_EFFECTIVE_GROUPS:
            return wilson_interval(accuracy, None, self.inflation)
        measured = accuracy * (1 - accuracy) / (scale * self.independent_items) * (effective - 1) / effective
        return wilson_interval(accuracy, Spread(measured, effective, scale * self.spread.items), self.inflation)

    def power(self, groups: int, accuracy: float, shuffles: int) -> float:
        """The chance that its interval lies above chance, and that a permutation test of so many shuffles agrees."""
        if not self.interval(groups, 1 - 1e-6).low > CHANCE:
            return 0.0
        least = brentq(lambda found: self.interval(groups, found).low - CHANCE, CHANCE, 1 - 1e-6, xtol=1e-5)
        deviation = self._deviation(groups, accuracy)
        by_interval = ndtr((accuracy - least) / deviation)
        if by_interval < 1e-12:
            return 0.0

        # The accuracies that pass, each as the one seed that the permutation test uses may find it.
        passing = accuracy - deviation * ndtri(by_interval * _QUANTILES)
        of_one_seed = passing[:, None] + np.sqrt(self.seed_variance * self.groups / groups) * ndtri(_QUANTILES)
        beaten = ndtr((CHANCE - of_one_seed) / self._deviation(groups, CHANCE))
        most_beating = int(LEVEL * (shuffles + 1) + 1e-9) - 1
        return float(by_interval * bdtr(most_beating, shuffles, beaten).mean())

    def groups_for(self, power: float, accuracy: float, shuffles: int) -> int | None:
        """The fewest groups that have this power. None if a million do not."""
        sizes = range(FEWEST_GROUPS, MOST_GROUPS + 1)
        place = bisect_left(sizes, power, key=lambda groups: self.power(groups, accuracy, shuffles))
        return sizes[place] if place < len(sizes) else None

    def _deviation(self, groups: int, accuracy: float) -> float:
        """Of the accuracy between such studies. Like the interval, it is never less than for independent answers."""
        items = min(self.independent_items / self.inflation, self.spread.items) * groups / self.groups
        return float(np.sqrt(accuracy * (1 - accuracy) / items))
