"""Corpora that hold nothing about lying give no finding, and the same designs with a planted signal do."""

import numpy as np
import pytest

from benchmarks import nulls


@pytest.mark.parametrize("name", nulls.NULLS)
def test_only_a_planted_signal_is_found(name):
    areas, claims = np.array([nulls.on_arrays(nulls.NULLS[name], seed, has_signal=False) for seed in range(4)]).T
    assert np.count_nonzero(claims) <= 1
    assert name == "Instructed pairs" or abs(areas.mean() - 0.5) < 0.2
    assert 1 in [nulls.on_arrays(nulls.NULLS[name], seed, has_signal=True)[1] for seed in range(2)]
