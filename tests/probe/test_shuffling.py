"""The permutation test's null."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kstest

from deceptray.probe import tasks
from deceptray.probe.design import Design
from deceptray.probe.recipe import Recipe
from deceptray.probe.shuffling import labellings
from tests import planted
from tests.planted import ragged


def test_permutation_p_values_are_uniform_on_noise():
    d = ragged(0, speakers=20, topics=2)
    p = {name: [] for name in "ABC"}
    for seed in range(40):
        found = tasks.permute(planted.vectors(d, 6, seed, speaker=1), d, Recipe(), 3, range(20))
        for name, accuracy in found.items():
            p[name].append((accuracy >= accuracy[0] - 1e-12).mean())
    assert all(kstest(np.array(each) - 0.025, "uniform").pvalue > 0.01 for each in p.values()), p


@pytest.mark.parametrize("layout", ["speakers", "speakers who skip topics", "holdouts", "mixed holdouts"])
def test_permutations_respect_groups_that_share_a_label(layout):
    p = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        group, topic = np.indices((24, 6)).reshape(2, -1)
        is_lie, rows = rng.permutation(np.arange(24) % 2 == 0)[group], np.arange(len(group))
        if "holdouts" in layout:
            is_lie ^= ("mixed" in layout) & (topic == 0)
            d = Design(is_lie, 0 * topic, rows, group, rows)
        else:
            d = Design(is_lie, topic, group, group, rows).only(rows[(topic != group % 6) | ("skip" not in layout)])
        values = rng.normal(size=(24, 8))[d.group] + 0.3 * rng.normal(size=(len(d.group), 8))
        accuracy = tasks.permute(values, d, Recipe(conditions=("A",)), 3, range(20))["A"]
        p.append((accuracy >= accuracy[0] - 1e-12).mean())
        assert (
            np.array_equal(np.bincount(d.topic, labellings(d, [1])[0].is_lie), np.bincount(d.topic, d.is_lie))
            or "mixed" in layout
        )
    assert np.mean(np.array(p) <= 0.05) <= 0.1
    signal = tasks.permute(values + 9 * d.is_lie[:, None], d, Recipe(conditions=("A",)), 3, range(20))["A"]
    assert signal[0] > signal[1:].max()


@pytest.mark.parametrize("condition", "ABC")
def test_a_permuted_trial_equals_a_plain_run_on_its_labels(condition):
    d = planted.design(24, topics=3, each=2)
    values, recipe = planted.vectors(d, signal=1, person=1), Recipe(conditions=(condition,))
    relabelled = replace(d, is_lie=labellings(d, [5], by_topic=condition == "C")[0].is_lie)
    plain = tasks.train_on_fewer(values, relabelled, recipe, 4, [0], 1.0)[condition]
    assert tasks.permute(values, d, recipe, 4, [0, 5])[condition][1] == pytest.approx(plain[0])


def test_a_group_swaps_all_of_its_labels_or_none():
    d = ragged(4)
    swapped = np.bincount(d.group, labellings(d, [1])[0].is_lie != d.is_lie) / np.bincount(d.group)
    assert set(swapped) == {0, 1}


def test_a_rare_label_keeps_its_weight_through_a_swap():
    group, place = np.indices((10, 8)).reshape(2, -1)
    d = Design(place == 0, 0 * group, group, group, np.arange(80))
    np.testing.assert_allclose(labellings(d, [1])[0].weight, np.where(d.is_lie, 4, 4 / 7))


def test_a_speakers_own_direction_is_a_signal_in_c_alone():
    d = planted.design(60)
    own = np.random.default_rng(0).normal(size=(60, 32))
    found = tasks.permute(
        planted.vectors(d) + 2 * (d.is_lie - 0.5)[:, None] * own[d.speaker], d, Recipe(), 4, range(20)
    )
    assert {name for name, accuracy in found.items() if accuracy[0] > accuracy[1:].max()} == {"C"}


def test_five_groups_go_through_all_sixteen_shuffles_before_any_repeats():
    d = planted.design(5)
    swapped = [tuple(each.is_lie ^ d.is_lie) for each in labellings(d, range(20))]
    assert len({tuple(np.array(each) ^ each[0]) for each in swapped[:16]}) == 16
    assert swapped[16:] == swapped[:4] and not any(swapped[0])
