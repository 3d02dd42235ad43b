"""The two ways in which studies select, on scores whose right splice is known."""

import numpy as np
import pytest

from deceptray.evaluation.methods import Candidate, Features, Method
from deceptray.evaluation.selection import Selection
from deceptray.probe.folds import Trials
from deceptray.probe.recipe import Recipe
from tests import planted

DESIGN = planted.design(12, topics=1)
TRIALS, SIGN = Trials.of(DESIGN, 3, [0]), 2.0 * DESIGN.is_lie[None] - 1
CANDIDATES = [Candidate(Features("x", "x", list), Recipe(C=C, conditions=("A",))) for C in (1, 2)]
# The first is always wrong, but wins two folds, one of them in a tie. The second is right, on ten times the scale.
FOUND = [
    {"A": -SIGN, "inner_A": np.array([0.9, 0.7, 0.1])},
    {"A": 10 * SIGN, "inner_A": np.array([0.5, 0.7, 0.8])},
]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
@pytest.mark.parametrize(
    ("keep", "rescale", "kept", "by_fold"),
    [
        ("most_chosen", False, 0, [-1, -1, 10]),
        ("most_chosen", True, 0, [-1, -1, 1]),
        ("most_accurate", True, 1, [-10, -10, 10]),
    ],
)
def test_each_fold_is_answered_by_its_own_choice(keep, rescale, kept, by_fold, order):
    selection = Selection(Method("x", "logistic"), CANDIDATES, DESIGN, TRIALS, keep, rescale)
    for index in order:
        selection.add(index, FOUND[index])
    assert selection.kept("A") == CANDIDATES[kept]
    np.testing.assert_allclose(selection.scores("A"), SIGN * np.array(by_fold)[TRIALS.fold])
