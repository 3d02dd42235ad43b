"""Nested selection, on scores whose right splice is known."""

import numpy as np
import pytest

from deceptray.evaluation.methods import Candidate, Features, Method
from deceptray.evaluation.selection import Selection
from deceptray.probe import tasks
from deceptray.probe.folds import Trials
from deceptray.probe.metrics import auroc
from deceptray.probe.recipe import Recipe
from deceptray.probe.words import BASELINE_C_CHOICES, count_words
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
def test_each_fold_is_answered_by_its_own_choice_on_the_scale_of_the_most_accurate(order):
    selection = Selection(Method("x", "logistic"), CANDIDATES, DESIGN, TRIALS)
    for index in order:
        selection.add(index, FOUND[index])
    assert selection.kept("A") == CANDIDATES[1]
    np.testing.assert_allclose(selection.scores("A"), SIGN * np.array([-10, -10, 10])[TRIALS.fold])


def test_tuned_word_counts_rank_as_well_as_each_of_their_candidates():
    design, rng = planted.design(100, topics=1), np.random.default_rng(0)
    leaning = np.exp(0.4 * rng.choice([-1, 1], 400) * (design.is_lie[:, None] - 0.5))
    counts = count_words([" ".join(f"w{word}" for word in rng.choice(400, 30, p=own / own.sum())) for own in leaning])
    recipes = [Recipe(C=C, conditions=("A",), validate=True) for C in BASELINE_C_CHOICES]
    found = [tasks.cross_validate(counts, design, recipe, 8, [0]) for recipe in recipes]
    candidates, trials = [Candidate(Features("x", "x", list), recipe) for recipe in recipes], Trials.of(design, 8, [0])
    selection = Selection(Method("x", "logistic"), candidates, design, trials)
    for index, own in enumerate(found):
        selection.add(index, own)

    scores = np.vstack([own["A"] for own in found])
    as_they_are = scores[selection.chosen["A"][0, trials.fold[0]], np.arange(len(design.is_lie))]
    worst = min(auroc(own, design.is_lie) for own in scores)
    assert auroc(selection.scores("A")[0], design.is_lie) > worst > auroc(as_they_are, design.is_lie)
    np.testing.assert_array_equal(selection.scores("A")[0] > 0, as_they_are > 0)
