"""Tasks that train on some of a matrix's rows, which are one or more corpora, and score the others unchanged.

In their design each corpus is a topic, so that lies and truths weigh the same within each.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from deceptray.probe import tasks
from deceptray.probe.conditions import Values
from deceptray.probe.design import Design
from deceptray.probe.kinds import KINDS
from deceptray.probe.kinds.kind import Targets
from deceptray.probe.recipe import Recipe
from deceptray.probe.tasks import Arrays
from deceptray.probe.vectors import Vectors
from deceptray.probe.words import Words


def design_of(design: Design, corpora: Sequence[int]) -> tuple[np.ndarray, Design]:
    """The rows of these corpora, and a design for them alone, whose codes owe nothing to the other corpora."""
    rows = np.flatnonzero(np.isin(design.topic, corpora))
    own = design.only(rows)
    topic, group = (np.unique(codes, return_inverse=True)[1] for codes in (own.topic, own.group))
    return rows, replace(own, topic=topic, group=group)


def cross_validate_within(
    values: Values, design: Design, recipe: Recipe, folds: int, seeds: Sequence[int], corpora: Sequence[int]
) -> Arrays:
    """Each seed's held-out scores for the rows of these corpora, with as many of `folds` as they have groups for."""
    rows, own = design_of(design, corpora)
    return tasks.cross_validate(values[rows], own, recipe, min(folds, int(own.group.max()) + 1), seeds)


def fit_and_apply(values: Values, design: Design, recipe: Recipe, corpora: Sequence[int]) -> Arrays:
    """`scores` for every row, from one probe fitted on all of these corpora.

    For vectors the probe comes too: score = ((x − `mean`) / `scale`) · `weights` + `intercept`.
    """
    rows, own = design_of(design, corpora)
    if sparse.issparse(values):
        return {"scores": _word_scores(values, design, recipe, rows)}
    vectors = Vectors(values[rows], own.original, None)
    everything = np.ones(len(rows), bool)
    probe = tasks.fit_statements(vectors, own, recipe, everything, train=everything[None])
    weights, intercepts = tasks.on_raw_vectors(probe.weights, probe.intercepts, vectors.mean, vectors.deviation)
    return {
        "scores": tasks.apply_probes(values, design, weights, intercepts)["scores"][0],
        "weights": probe.weights[0],
        "intercept": probe.intercepts,
        "mean": vectors.mean,
        "scale": vectors.deviation,
    }


def _word_scores(counts: sparse.csr_array, design: Design, recipe: Recipe, rows: np.ndarray) -> np.ndarray:
    """The vocabulary and the words' weights come from the training rows alone."""
    is_training = np.zeros(len(design.is_lie), bool)
    is_training[rows] = True
    examples = Words(counts, is_training[None]).examples(np.arange(len(is_training)))
    targets = Targets(np.zeros(1, int), 2.0 * design.is_lie[None] - 1, design.balanced(is_training)[None])
    return np.asarray(KINDS[recipe.kind].scores(examples, targets, recipe.C)[0])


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
