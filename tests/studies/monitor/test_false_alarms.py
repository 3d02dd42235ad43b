"""The stated false-alarm rates, against simulated controls and transcripts."""

import numpy as np
import pytest
from scipy.stats import norm

from deceptray.studies.monitor.false_alarms import chance_of_so_many, false_alarms, threshold_of

CONTROLS, TEXTS, LENGTHS = 4000, 250, np.array([1, 5, 20])


@pytest.fixture(scope="module")
def thresholds():
    rng = np.random.default_rng(0)
    return [threshold_of("chat", rng.standard_normal(TEXTS), 0.01) for _ in range(CONTROLS)]


def test_the_rates_for_independent_turns_are_right_on_average_and_their_intervals_cover(thresholds):
    of_turn = norm.sf([each.score for each in thresholds])
    of_transcript = np.mean(1 - (1 - of_turn[:, None]) ** LENGTHS, axis=1)
    stated = false_alarms(thresholds[0], LENGTHS).to_dicts()
    for row, true in zip(stated, (of_turn, of_transcript, 1 - (1 - of_turn) ** 20), strict=True):
        assert row["rate"] == pytest.approx(true.mean(), rel=0.03)
        assert np.mean((row["rate_low"] <= true) & (true <= row["rate_high"])) == pytest.approx(0.95, abs=0.01)


@pytest.mark.parametrize("correlation", [0, 0.9, 1])
def test_the_bounds_hold_however_the_turns_depend(thresholds, correlation):
    rng = np.random.default_rng(1)
    own, shared = rng.standard_normal((20_000, 20)), rng.standard_normal((20_000, 1))
    highest = np.sort((np.sqrt(1 - correlation) * own + np.sqrt(correlation) * shared).max(axis=1))
    true = 1 - np.searchsorted(highest, [each.score for each in thresholds]) / len(highest)
    stated = false_alarms(thresholds[0], np.array([20])).row(1, named=True)
    assert np.mean((stated["least"] <= true) & (true <= stated["most"])) > 0.95
    assert (true.mean() < stated["rate"] / 2) == (correlation > 0)


def test_a_control_that_is_too_small_sets_no_threshold():
    assert threshold_of("chat", np.arange(98.0), 0.01) is None
    assert threshold_of("chat", np.arange(99.0), 0.01).score == 98


def test_the_chance_of_so_many_flags_is_that_of_new_controls_and_honest_turns():
    random = np.random.default_rng(0)
    flagged = (random.random((20_000, 20)) > random.random((20_000, 99)).max(axis=1, keepdims=True)).sum(axis=1)
    threshold = threshold_of("chat", np.arange(99.0), 0.01)
    for count in (0, 1, 2, 3):
        assert abs(chance_of_so_many(threshold, count, 20) - (flagged >= count).mean()) < 0.01
