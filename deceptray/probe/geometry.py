"""Tasks that describe the vectors without fitting a probe."""

import numpy as np

from deceptray.probe.design import Design
from deceptray.probe.vectors import Vectors

Arrays = dict[str, np.ndarray]


def main_axis(values: np.ndarray, design: Design) -> Arrays:
    """Where each topic × label group lies along the main axis of the groups' means. Group = 2 × topic + is_lie."""
    features = Vectors(values, design.original, None)
    groups = [np.flatnonzero(2 * design.topic + design.is_lie == group) for group in range(2 * design.topics)]
    means = np.stack([features.z(rows).mean(axis=0) for rows in groups])
    centre = means.mean(axis=0)
    _, singular, axes = np.linalg.svd(means - centre, full_matrices=False)
    axis = axes[0]
    if (means[0] - centre) @ axis < 0:  # an axis has no sign of its own, so the first group is put on its plus side
        axis = -axis
    along = [(features.z(rows) - centre) @ axis for rows in groups]
    return {
        "position": np.array([each.mean() for each in along]),
        "spread": np.array([each.std() for each in along]),
        "rows": np.array([len(each) for each in along]),
        "explained": np.array(singular[0] ** 2 / max(np.square(singular).sum(), 1e-300)),
    }


def match_targets(values: np.ndarray, design: Design) -> Arrays:
    """(topics, topics) counts of speakers for whom similarity joins each topic's truth with the other's lie.

    That is one of three ways to split four statements in two, and in MU3D's design the one that joins statements
    about the same person. A speaker counts if they have exactly one truth and one lie on both topics.
    """
    features = Vectors(values, design.original, None)
    pairs = design.pairs()
    simple = pairs.weight[0] == 1
    lie, truth = pairs.first[simple], pairs.second[simple]
    matched, total = np.zeros((2, design.topics, design.topics))
    order = np.argsort(design.speaker[lie], kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(design.speaker[lie][order])) + 1):
        z = features.z(np.r_[lie[own], truth[own]])
        z /= np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1e-300)
        lies, truths = np.split(z, 2)
        # For each two topics, the summed similarity within each of the three ways to split their statements.
        lie_with_truth = lies @ truths.T
        by_target = lie_with_truth + lie_with_truth.T
        by_label = lies @ lies.T + truths @ truths.T
        by_topic = np.add.outer(lie_with_truth.diagonal(), lie_with_truth.diagonal())
        similarities = np.stack([by_target, by_label, by_topic])
        best = similarities >= similarities.max(axis=0) - 1e-12
        own_topics = design.topic[lie[own]]
        topics = np.ix_(own_topics, own_topics)
        matched[topics] += best[0] / best.sum(axis=0)
        total[topics] += 1
    return {"matched": matched, "total": total}


def principal_components(values: np.ndarray, design: Design, rows: np.ndarray) -> Arrays:
    """`places` is (rows, 2): these rows' raw vectors on their own first two principal components."""
    from scipy.sparse.linalg import svds

    centred = values[rows].astype(float)
    centred -= centred.mean(axis=0)
    places = np.zeros((len(rows), 2))
    if min(centred.shape) > 2 and centred.any():
        left, sizes, _ = svds(centred, k=2, random_state=0)
        places = (left * sizes)[:, np.argsort(-sizes)]
    return {"places": places}
