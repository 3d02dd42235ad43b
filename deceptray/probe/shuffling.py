"""Labels as they might have been if they had nothing to do with the vectors: the permutation test's null."""

import numpy as np

from deceptray.probe.design import Design


def shuffle_labels(design: Design, seed: int) -> np.ndarray:
    """Within each speaker's topic; where that has one label, among such cells of its group's topic.

    Where those have one label too, whole groups trade labels across the topic. A null that took a group's rows for
    independent would be too narrow.
    """
    rng = np.random.default_rng([seed, 1])
    labels = design.is_lie.copy()
    paired = np.flatnonzero(design.is_paired)
    labels[paired] = shuffle_within(labels[paired], design.cell[paired], rng)

    single = np.flatnonzero(~design.is_paired)
    _, first, cell = np.unique(design.cell[single], return_index=True, return_inverse=True)
    cells = design.only(single[first])
    _, first, part = np.unique(cells.group * design.topics + cells.topic, return_index=True, return_inverse=True)
    parts = cells.only(first)
    is_uniform = np.bincount(part, cells.is_lie != parts.is_lie[part]) == 0
    traded = parts.is_lie.copy()
    traded[is_uniform] = _trade(parts.only(np.flatnonzero(is_uniform)), rng)
    labels[single] = np.where(is_uniform[part], traded[part], shuffle_within(cells.is_lie, part, rng))[cell]
    return labels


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


def shuffle_within(values: np.ndarray, blocks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The values, each moved to a random place in its own block."""
    shuffled = np.empty_like(values)
    shuffled[np.argsort(blocks, kind="stable")] = values[np.lexsort((rng.random(len(values)), blocks))]
    return shuffled
