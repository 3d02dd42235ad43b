"""The fit for a score whose sign has a meaning."""

import numpy as np
import pytest

from deceptray.probe import tasks
from deceptray.probe.recipe import Recipe
from tests import planted


@pytest.mark.parametrize("signal", [2.0, -2.0])
def test_it_moves_the_threshold_and_never_turns_the_score_round(signal):
    design = planted.design(topics=1)
    values = 3 * np.random.default_rng(0).normal(size=len(design.is_lie)) + signal * design.is_lie - 7
    recipe = Recipe(kind="threshold", conditions=("A",), shared="only")
    midpoint = (values[design.is_lie].mean() + values[~design.is_lie].mean()) / 2
    found = tasks.train_on_topics(values[:, None], design, recipe, (0,))
    np.testing.assert_allclose(found["scores"], values - midpoint, atol=1e-6)
