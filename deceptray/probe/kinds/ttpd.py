"""Training of truth and polarity direction (Bürger, Hamprecht & Nadler 2024).

A direction that parts true from false affirmative statements can point the other way for negated ones. This probe
keeps only what the two have in common.
"""

import numpy as np

from deceptray.probe import solver
from deceptray.probe.dense_inputs import dense_inputs
from deceptray.probe.design import Design
from deceptray.probe.kinds import logistic
from deceptray.probe.kinds.kind import Kind, LinearProbes, Targets
from deceptray.probe.vectors import Examples

FINAL_C = 1.0  # of the regression on the two projections, each of which is z-scored


def fit(examples: Examples, targets: Targets, C: float) -> LinearProbes:
    """A logistic regression on two projections: on the general truth direction, and on the polarity direction."""
    design = targets.design
    assert design is not None and design.polarity is not None, "the kind is skipped without a polarity"
    polarity = np.broadcast_to(design.polarity, targets.sign.shape)
    has_both = np.all([((targets.weight > 0) & (polarity == side)).any(axis=1) for side in (1, -1)], axis=0)
    of_polarity = Targets(targets.splits, polarity, targets.weight * has_both[:, None])
    polarity_weights = logistic.fit(examples, of_polarity, logistic.USUAL_C).weights

    topic = design.topic if design.subtopic is None else design.subtopic
    part = 2 * topic.astype(np.int64) + (design.polarity > 0)
    probes = LinearProbes(np.zeros((len(targets.splits), examples.width)), np.zeros(len(targets.splits)))
    for index in np.flatnonzero(targets.weight.any(axis=1)):
        sign, weight = targets.sign[index], targets.weight[index]
        general = _general_direction(examples.z, sign, weight, design.polarity, part)
        # As in mean_difference, both the direction and the scored vector are raw.
        directions = np.stack([general * np.square(examples.deviation), polarity_weights[index]])
        coefficients, probes.intercepts[index] = _regress(examples.z @ directions.T, sign, weight)
        probes.weights[index] = coefficients @ directions
    return probes


def _general_direction(
    z: np.ndarray, sign: np.ndarray, weight: np.ndarray, polarity: np.ndarray, part: np.ndarray
) -> np.ndarray:
    """Regress the vectors on the label and on label × polarity, and keep the label's coefficients.

    Each `part`, which is a topic's affirmative or its negated statements, is centred first.
    """
    used = weight > 0
    solving = np.linalg.pinv(np.column_stack([sign, sign * polarity])[used].astype(float))
    # Centring these weights within each part does what centring the vectors would, and needs no copy of them.
    _, own_part, sizes = np.unique(part[used], return_inverse=True, return_counts=True)
    centred = np.zeros(len(z))
    centred[used] = solving[0] - (np.bincount(own_part, solving[0]) / sizes)[own_part]
    return np.asarray(centred @ z)


def _regress(projections: np.ndarray, sign: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, float]:
    """The coefficients and intercept for (examples, 2) projections."""
    spread = projections[weight > 0].std(axis=0)
    if not spread.any():
        return np.zeros(2), 0.0
    scale = np.divide(1, spread, out=np.zeros(2), where=spread > 0)
    inputs, split = dense_inputs(projections * scale, None, centre=True), np.zeros(1, int)
    found = solver.fit(inputs, split, sign[None], weight[None], FINAL_C, intercept=True)
    coefficients = inputs.on_columns(found.coefficients, split)[0]
    return coefficients * scale, float(found.intercepts[0] - coefficients @ inputs.mean)


def why_unsupported(design: Design) -> str | None:
    """It needs a polarity for every row, and both polarities."""
    if design.polarity is None or not design.polarity.all():
        return "it needs a polarity column that says `affirmative` or `negated` (or 1 and -1) in every row"
    if len(np.unique(design.polarity)) < 2:
        return "it needs both affirmative and negated statements"
    return None


KIND = Kind(title="TTPD", fit=fit, fits_pairs=False, why_unsupported=why_unsupported)
