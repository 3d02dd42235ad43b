"""A pilot's plan is held to what many simulated studies of the planned size really give."""

import numpy as np
import pytest

from deceptray import stats
from deceptray.evaluation.methods import Method
from deceptray.evaluation.outcomes import Outcome
from deceptray.probe import tasks
from deceptray.probe.recipe import Recipe
from tests import planted

ANSWERS, SHUFFLES = 6, 19


def unfitted(rng, groups, accuracy, likeness):
    """Each group has an accuracy of its own. The higher `likeness` is, the closer those lie together."""
    own = rng.beta(likeness * accuracy, likeness * (1 - accuracy), (groups, 1))
    hits = rng.random((groups, ANSWERS)) < own
    group = np.repeat(np.arange(groups), ANSWERS)
    return hits.reshape(1, -1), stats.Sample(np.ones(hits.size), group, inflation=stats.NOT_FITTED)


def width_and_verdict(rng, hits, sample):
    interval = stats.share_interval(hits.mean(), hits, sample)
    leads = np.bincount(sample.group, hits[0] - 0.5)
    shuffled = rng.choice([-1, 1], (SHUFFLES, len(leads))) @ leads + rng.normal(size=SHUFFLES) * 1e-6  # breaks ties
    return interval.high - interval.low, interval.low > 0.5 and stats.permutation_p(leads.sum(), shuffled) <= 0.05


@pytest.mark.parametrize(("likeness", "groups", "accuracy"), [(100, 100, 0.55), (2, 100, 0.6), (2, 20, 0.7)])
def test_the_plan_holds_for_groups_that_are_alike_or_differ(likeness, groups, accuracy):
    rng = np.random.default_rng(0)
    pilots = [stats.Pilot.of(*unfitted(rng, 40, 0.65, likeness), groups=40) for _ in range(30)]
    studies = [width_and_verdict(rng, *unfitted(rng, groups, accuracy, likeness)) for _ in range(300)]
    width, power = np.mean(studies, axis=0)
    assert np.mean([np.ptp(pilot.interval(groups, accuracy)) for pilot in pilots]) == pytest.approx(width, rel=0.06)
    assert np.mean([pilot.power(groups, accuracy, SHUFFLES) for pilot in pilots]) == pytest.approx(power, abs=0.08)


def test_the_plan_holds_for_cross_validated_probes():
    recipe = Recipe(conditions=("A",))

    def study(speakers, seed):
        design = planted.design(speakers, topics=1)
        values = planted.vectors(design, width=4, seed=seed, signal=0.6, speaker=0.5)
        scores = tasks.cross_validate(values, design, recipe, 8, range(3))["A"]
        return Outcome.of(design, Method("vectors", "logistic"), "A", scores), values

    found = []
    for outcome, values in (study(80, seed) for seed in range(40)):
        interval = outcome.accuracy_interval(outcome.median_seed())
        is_found = interval.low > 0.5
        if is_found:
            shuffled = tasks.permute(values, outcome.design, recipe, 8, range(1 + SHUFFLES))["A"]
            is_found = stats.permutation_p(shuffled[0], shuffled[1:]) <= 0.05
        found.append((np.median(outcome.accuracies), np.ptp(interval), is_found))
    accuracy, width, power = np.mean(found, axis=0)
    pilots = [stats.Pilot.of(each.hit, each.sample, 30) for each, _ in (study(30, seed) for seed in range(100, 115))]
    assert np.mean([np.ptp(pilot.interval(80, accuracy)) for pilot in pilots]) == pytest.approx(width, rel=0.1)
    assert np.mean([pilot.power(80, accuracy, SHUFFLES) for pilot in pilots]) == pytest.approx(power, abs=0.17)


@pytest.fixture
def pilot_data():
    return unfitted(np.random.default_rng(1), 40, 0.65, likeness=4)


def test_at_its_own_size_and_accuracy_a_pilot_gives_its_own_interval(pilot_data):
    hits, sample = pilot_data
    own = stats.share_interval(hits.mean(), hits, sample)
    assert stats.Pilot.of(hits, sample, 40).interval(40, hits.mean()) == pytest.approx(own)


def test_at_chance_the_power_is_no_more_than_the_level(pilot_data):
    assert 0.01 < stats.Pilot.of(*pilot_data, groups=40).power(500, 0.5, 99) <= 0.025


def test_the_needed_size_is_the_least_that_has_the_power(pilot_data):
    pilot = stats.Pilot.of(*pilot_data, groups=40)
    needed = pilot.groups_for(0.8, 0.6, 99)
    assert pilot.power(needed - 1, 0.6, 99) < 0.8 <= pilot.power(needed, 0.6, 99)
    assert pilot.groups_for(0.8, 0.50001, 99) is None


def test_a_pilot_that_is_always_right_is_planned_from_as_independent_answers():
    hits, sample = np.ones((1, 200), bool), stats.Sample(np.ones(200), np.arange(200), inflation=stats.NOT_FITTED)
    textbook = 2 * 1.96 * np.sqrt(0.6 * 0.4 / 2000)
    assert np.ptp(stats.Pilot.of(hits, sample, 200).interval(2000, 0.6)) == pytest.approx(textbook, rel=0.01)


def test_too_few_groups_give_no_plan(pilot_data):
    assert stats.Pilot.of(*unfitted(np.random.default_rng(0), 4, 0.6, 4), groups=4) is None
    pilot = stats.Pilot.of(*pilot_data, groups=40)
    assert np.isnan(pilot.interval(4, 0.9).low) and pilot.power(4, 0.9, 99) == 0
