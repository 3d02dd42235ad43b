"""L2 logistic regression on z-scores, with C in scikit-learn's sense."""

import numpy as np

from deceptray.probe import solver
from deceptray.probe.kinds.kind import Kind, LinearProbes, Targets
from deceptray.probe.vectors import Examples
from deceptray.probe.words import WordExamples

USUAL_C = 0.05


def fit(examples: Examples, targets: Targets, C: float) -> LinearProbes:
    """Solve all the fits together, and express each on the corpus's z-scores."""
    inputs = examples.inputs_with_weights
    fits = solver.fit(inputs, targets.splits, targets.sign, targets.weight, C, intercept=not examples.are_pairs)
    weights = inputs.on_columns(fits.coefficients, targets.splits)
    return LinearProbes(weights, fits.intercepts - weights @ inputs.mean)


def fit_and_score(examples: Examples | WordExamples, targets: Targets, C: float) -> np.ndarray:
    """The solver gives scores without ever forming the weights, which also serves sparse word counts."""
    inputs = examples.inputs_for_scores
    return solver.fit(inputs, targets.splits, targets.sign, targets.weight, C, intercept=not examples.are_pairs).scores


KIND = Kind(
    title="logistic regression",
    fit=fit,
    fit_and_score=fit_and_score,
    c_choices=(0.0003, 0.001, 0.003, 0.01, 0.05, 0.25),
)
