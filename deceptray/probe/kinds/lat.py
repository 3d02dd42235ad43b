"""Linear artificial tomography: the first principal component of the differences within pairs (Zou et al. 2023).

Its authors give each difference a random sign. Here each counts with both signs, which is what that comes to on
average, and needs no seed. The labels say only which end of the component is the lie.
"""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from deceptray.probe.design import Design, matches
from deceptray.probe.kinds.kind import Kind, LinearProbes, Targets
from deceptray.probe.kinds.mean_difference import shares_of
from deceptray.probe.vectors import Examples


def fit(examples: Examples, targets: Targets, C: float) -> LinearProbes:
    """On raw vectors. A single statement is measured from the midpoint of the mean lie and the mean truth."""
    raw = examples.z * examples.deviation
    weights = np.zeros((len(targets.splits), examples.width))
    for index, (sign, weight) in enumerate(zip(targets.sign, targets.weight, strict=True)):
        if targets.design is None:
            to_differences, pair_weight = sparse.diags_array(sign.astype(float)).tocsr(), weight
        else:
            to_differences, pair_weight = _pairing(targets.design.cell, sign, is_used=weight > 0)
        weights[index] = _first_component(raw, to_differences, pair_weight) * examples.deviation
    if examples.are_pairs:
        return LinearProbes(weights, np.zeros(len(weights)))
    midpoint = shares_of(targets.weight) @ examples.z  # since lies and truths weigh the same
    return LinearProbes(weights, -(weights * midpoint).sum(axis=1))


def _pairing(cell: np.ndarray, sign: np.ndarray, is_used: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """(pairs, examples): applied to vectors, each pair's lie minus its truth. And weights that count each cell once."""
    lies, truths = matches(cell, np.flatnonzero(is_used & (sign > 0)), cell, np.flatnonzero(is_used & (sign < 0)))
    pair = np.arange(len(lies))
    entries = np.repeat([1.0, -1.0], len(pair)), (np.r_[pair, pair], np.r_[lies, truths])
    return sparse.csr_array(entries, shape=(len(pair), len(cell))), 1 / np.bincount(cell[lies])[cell[lies]]


def _first_component(raw: np.ndarray, to_differences: sparse.csr_array, weight: np.ndarray) -> np.ndarray:
    """A unit vector along which most pairs' lie is the higher; or zeros, if no pair differs."""
    width = raw.shape[1]

    def times_scatter(vector: np.ndarray) -> np.ndarray:
        """The differences themselves are never formed, since a few speakers can have very many."""
        return np.asarray((to_differences.T @ (weight * (to_differences @ (raw @ vector)))) @ raw)

    start = times_scatter(np.random.default_rng(0).normal(size=(width,)))
    if not start.any():
        return np.zeros(width)
    component = np.ones(1)
    if width > 1:
        component = eigsh(LinearOperator((width, width), times_scatter, dtype=float), k=1, v0=start)[1][:, 0]
    along = to_differences @ (raw @ component)
    votes = round(weight @ np.sign(along), 9)
    return np.asarray(component * np.sign(votes or weight @ along))


def why_unsupported(design: Design) -> str | None:
    """It needs pairs."""
    if design.is_paired.any():
        return None
    return "it needs pairs, and no speaker has both a lie and a truth on one topic"


KIND = Kind(title="LAT", fit=fit, why_unsupported=why_unsupported)
