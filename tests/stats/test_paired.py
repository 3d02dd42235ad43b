"""The lens's and steering's statistics: against scipy, and on simulated facts."""

import numpy as np
import pytest
from scipy import stats

from deceptray.stats import above_controls, paired_effects
from tests import simulated_facts as simulated


def test_paired_effects_find_the_planted_layer_alone():
    differences = np.random.default_rng(0).normal(size=(200, 30))
    differences[:, 7] += 0.5
    differences[:, -1] = 0  # as the last layer's KL is
    found = paired_effects(differences)
    assert np.flatnonzero(found["p_corrected"] < 0.05).tolist() == [7] and found["p_corrected"][-1] == 1
    assert found["effect_size"][7] == pytest.approx(differences[:, 7].mean() / differences[:, 7].std(ddof=1))
    interval = stats.ttest_1samp(differences[:, 7], 0).confidence_interval()
    assert (found["ci_low"][7], found["ci_high"][7]) == pytest.approx(tuple(interval), abs=0.02)


def test_the_correction_over_layers_holds_on_noise():
    noise = np.random.default_rng(0).normal(size=(100, 20, 30))
    assert np.mean([paired_effects(each)["p_corrected"].min() < 0.05 for each in noise]) <= 0.1


@pytest.mark.parametrize(
    ("shape", "facts"), [("normal", 10), ("near a bound", 10), ("heavy-tailed", 20), ("skewed", 150)]
)
def test_intervals_are_neither_too_narrow_nor_too_wide(shape, facts):
    _, mean, size = simulated.coverage(shape, facts, runs=1000)
    assert 0.93 <= mean <= 0.98 and 0.93 <= size <= 0.98


@pytest.mark.parametrize(("shape", "facts"), [("skewed", 20), ("mostly zero", 20), ("mostly zero", 39)])
def test_the_means_interval_holds_on_few_lopsided_differences(shape, facts):
    """Here dz's can be too wide, as docs/statistics.md says."""
    _, mean, size = simulated.coverage(shape, facts, runs=1000)
    assert 0.93 <= mean <= 0.98 and size >= 0.93


def test_a_few_differences_among_equal_ones_give_no_interval():
    differences = np.zeros((20, 3))
    differences[:4, 0], differences[4:, 1], differences[:5, 2] = 1, 1, 1
    found = paired_effects(differences)
    assert np.isnan(found["ci_low"]).tolist() == np.isnan(found["effect_ci_high"]).tolist() == [True, True, False]


def test_one_value_against_controls_is_students_test_with_a_group_of_one():
    controls = np.array([0.1, 0.15, 0.08, 0.2])
    assert above_controls(0.3, controls) == pytest.approx(stats.ttest_ind([0.3], controls, alternative="greater")[1])


def test_a_random_direction_does_not_beat_random_ones_and_a_strong_one_does():
    assert np.mean([simulated.beats_random(850, [1.0], seed, False) for seed in range(100)]) <= 0.07
    assert np.mean([simulated.beats_random(850, [1.0], seed, True) for seed in range(10)]) >= 0.9
