"""For one score whose sign has a meaning, as a model's self-report has: higher is a lie, whatever the labels say.

Only the threshold is fitted, midway between the mean lie and the mean truth. It is no kind of probe to choose.
"""

import numpy as np

from deceptray.probe.kinds.kind import Kind, LinearProbes, Targets
from deceptray.probe.kinds.mean_difference import shares_of
from deceptray.probe.vectors import Examples

NAME = "threshold"


def fit(examples: Examples, targets: Targets, C: float) -> LinearProbes:
    """A score is the raw value less the threshold. Of a pair, the one with the higher value is called the lie."""
    weights = np.outer(targets.weight.any(axis=1), examples.deviation)
    if examples.are_pairs:
        return LinearProbes(weights, np.zeros(len(weights)))
    mean_lie = shares_of(targets.weight * (targets.sign > 0)) @ examples.z
    mean_truth = shares_of(targets.weight * (targets.sign < 0)) @ examples.z
    return LinearProbes(weights, -(weights * (mean_lie + mean_truth) / 2).sum(axis=1))


KIND = Kind(title="a threshold", fit=fit)
