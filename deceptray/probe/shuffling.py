"""Labels as they might have been if no lie direction were shared between groups: the permutation test's null.

A group may have a direction of its own, so its labels only ever move together. A null that shuffled them within the
group would destroy that direction, and be too narrow.
"""

from dataclasses import dataclass

import numpy as np

from deceptray.probe.design import Design


@dataclass(frozen=True)
class Labelling:
    """A label for each row, and how much the row weighs beside the others that have this label."""

    is_lie: np.ndarray
    weight: np.ndarray


def shuffle_labels(design: Design, seed: int, by_topic: bool = False) -> Labelling:
    """A coin decides whether each group's lies and truths swap. Groups with one label on each topic trade it instead.

    With `by_topic` each of a group's topics has its own coin. Condition C needs that, since what a speaker's topics
    have in common is the very thing that it reads.
    """
    rng = np.random.default_rng([seed, 1])
    _, first, part = np.unique(design.group * design.topics + design.topic, return_index=True, return_inverse=True)
    parts = design.only(first)  # a part holds all of one group's rows on one topic
    is_mixed = np.bincount(part, design.is_lie != parts.is_lie[part]) > 0
    swaps = np.isin(parts.group, parts.group[is_mixed])

    traded = parts.is_lie.copy()
    traded[~swaps] = _trade(parts.only(np.flatnonzero(~swaps)), rng)
    labels = np.where(swaps[part], design.is_lie, traded[part])
    # A row keeps its weight through a swap. Otherwise a rare label would become common, and the null too narrow.
    weight = design.balancing_weights(labels[None], np.ones((1, len(labels)), bool))[0]

    coin = part if by_topic else design.group
    is_swapped = swaps[part] & (rng.random(coin.max() + 1) < 0.5)[coin]
    return Labelling(labels ^ is_swapped, weight)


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
