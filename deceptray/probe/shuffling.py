"""Labels as they might have been if no lie direction were shared between groups: the permutation test's null.

A group may have a direction of its own, so its labels only ever move together. A null that shuffled them within the
group would destroy that direction, and be too narrow.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from deceptray.probe.design import Design

# So few groups can be shuffled in few ways. Drawn at random, some ways would repeat, and p could be too small.
FEW_GROUPS = 12
REPEATS_UNTIL_ALL_ARE_FOUND = 200


@dataclass(frozen=True)
class Labelling:
    """A label for each row, and how much the row weighs beside the others that have this label."""

    is_lie: np.ndarray
    weight: np.ndarray


def labellings(design: Design, numbers: Sequence[int], by_topic: bool = False) -> list[Labelling]:
    """The shuffles with these numbers. Number 0 has the true labels. With few groups, none repeats until all have come.

    A coin decides whether each group's lies and truths swap. Groups with one label on each topic trade it instead.
    With `by_topic` each of a group's topics has its own coin. Condition C needs that, since what a speaker's topics
    have in common is the very thing that it reads.
    """
    shuffler = _Shuffler(design, by_topic)
    if len(np.unique(design.group)) > FEW_GROUPS:
        return [shuffler.labelling(seed) for seed in numbers]
    seeds = shuffler.seeds_that_differ(max(numbers) + 1)
    return [shuffler.labelling(seeds[number % len(seeds)]) for number in numbers]


class _Shuffler:
    """Shuffles parts. A part holds all of one group's rows on one topic."""

    def __init__(self, design: Design, by_topic: bool) -> None:
        self._design = design
        self._by_topic = by_topic
        keys = design.group * design.topics + design.topic
        _, first, self._part = np.unique(keys, return_index=True, return_inverse=True)
        self._parts = parts = design.only(first)
        is_mixed = np.bincount(self._part, design.is_lie != parts.is_lie[self._part]) > 0
        self._swaps = np.isin(parts.group, parts.group[is_mixed])

    def labelling(self, seed: int) -> Labelling:
        traded, is_swapped = self._draw(seed)
        labels = np.where(self._swaps[self._part], self._design.is_lie, traded[self._part])
        # A row keeps its weight through a swap. Otherwise a rare label would become common, and the null too narrow.
        weight = self._design.balancing_weights(labels[None], np.ones((1, len(labels)), bool))[0]
        return Labelling(labels ^ is_swapped[self._part], weight)

    def seeds_that_differ(self, most: int) -> list[int]:
        """From 0 on, the seeds whose shuffles are new. Reversing all of a topic's labels gives nothing new."""
        _, first, topic = np.unique(self._parts.topic, return_index=True, return_inverse=True)
        seeds: dict[bytes, int] = {}
        latest = 0
        for seed in count():
            if len(seeds) == most or seed > latest + REPEATS_UNTIL_ALL_ARE_FOUND:
                break
            labels = np.logical_xor(*self._draw(seed))
            key = (labels ^ labels[first[topic]]).tobytes()
            if key not in seeds:
                seeds[key] = latest = seed
        return list(seeds.values())

    def _draw(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """For each part: its first row's label after the trade, and whether it swaps. Seed 0 changes nothing."""
        parts, swaps = self._parts, self._swaps
        traded = parts.is_lie.copy()
        if seed == 0:
            return traded, np.zeros(len(traded), bool)
        rng = np.random.default_rng([seed, 1])
        traded[~swaps] = _trade(parts.only(np.flatnonzero(~swaps)), rng)
        coin = np.arange(len(traded)) if self._by_topic else parts.group
        return traded, swaps & (rng.random(coin.max() + 1) < 0.5)[coin]


def _trade(parts: Design, rng: np.random.Generator) -> np.ndarray:
    """Each topic's labels, dealt to its groups in one order for all topics, so that a group's labels move together.

    Givers are lined up by their share of lies, which keeps that nearly so where groups skip topics.
    """
    group = np.unique(parts.group, return_inverse=True)[1]
    share = np.bincount(group, parts.is_lie) / np.bincount(group)
    giving, taking = rng.random((2, len(share)))
    traded = np.empty_like(parts.is_lie)
    givers = np.lexsort((giving[group], share[group], parts.topic))
    traded[np.lexsort((taking[group], parts.topic))] = parts.is_lie[givers]
    return traded
