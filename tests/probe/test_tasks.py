"""Probes that leave their cross-validation: exported, or applied to other topics."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from deceptray.probe import tasks
from deceptray.probe.recipe import Recipe
from tests import planted, reference

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ll]ine [Ss]earch")


def exported_scores(found, values, topic):
    return (values - found["mean"]) / found["scale"] @ found["weights"][topic] + found["intercepts"][topic]


def plain_scores(values, d, used):
    z = (values - values.mean(axis=0, dtype=float)) / values.std(axis=0, dtype=float)
    return LogisticRegression(C=0.05, **reference.CONVERGED).fit(z[used], d.is_lie[used]).decision_function(z)


@pytest.mark.parametrize("width", [10, 300])
def test_an_exported_probe_equals_scikit_learn(width):
    d = planted.design(30)
    values = planted.vectors(d, width, signal=2) * 3 + 1
    found = tasks.final_probes(values, d, Recipe(), on_pairs=False)
    np.testing.assert_allclose(exported_scores(found, values, 1), plain_scores(values, d, d.topic == 1), atol=1e-3)


def test_an_exported_probe_includes_the_shared_one():
    d = planted.design(30)
    values = planted.vectors(d, signal=2)
    found = tasks.final_probes(values, d, Recipe(shared="added"), on_pairs=False)
    expected = plain_scores(values, d, d.topic == 1) + plain_scores(values, d, d.topic >= 0)
    np.testing.assert_allclose(exported_scores(found, values, 1), expected, atol=1e-3)


def test_with_pairs_from_scores_the_exported_b_is_a_without_its_intercept():
    d = planted.design(30)
    values = planted.vectors(d, signal=2)
    single, paired = (tasks.final_probes(values, d, Recipe(pairs="scores"), on_pairs) for on_pairs in (False, True))
    assert np.array_equal(paired["weights"], single["weights"]) and not paired["intercepts"].any()


@pytest.mark.parametrize("kind", ["logistic", "mean_difference", "lda"])
@pytest.mark.parametrize("width", [10, 300])
def test_on_its_own_topic_a_transferred_probe_is_the_ladders(width, kind):
    d, recipe = planted.design(30), Recipe(kind=kind, conditions=("A",))
    values, own = planted.vectors(d, width, signal=2) * 3 + 1, d.topic == 1
    across = tasks.across_topics(values, d, recipe, 4, [0])["scores"]
    np.testing.assert_allclose(
        across[0, 1, own], tasks.cross_validate(values, d, recipe, 4, [0])["A"][0, own], atol=1e-3
    )
