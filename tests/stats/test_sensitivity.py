"""The intervals of d′, and of the AUROC on pairs, cover their true values where speakers differ."""

import numpy as np
import pytest
from scipy.special import ndtri

from deceptray import stats
from deceptray.evaluation.methods import Method
from deceptray.evaluation.outcomes import Outcome
from deceptray.probe.metrics import signal_detection, z_of_rate
from tests import planted

STUDIES = 200


def test_for_independent_items_it_is_gourevitch_and_galanters():
    """Macmillan & Creelman's formula, for hits on 80 of 100 lies and on 120 of 200 truths."""
    is_lie = np.arange(300) < 100
    hits = np.r_[np.arange(100) < 80, np.arange(200) < 120][None]
    densities = np.exp(-(ndtri([0.8, 0.6]) ** 2) / 2) / np.sqrt(2 * np.pi)
    error = np.sqrt((np.array([0.8 * 0.2 / 100, 0.6 * 0.4 / 200]) / densities**2).sum())
    sample = stats.Sample(np.ones(300), np.arange(300), inflation=stats.NOT_FITTED)
    low, high = stats.d_prime_interval(1.0, hits, [is_lie, ~is_lie], sample)
    assert (1 - low, high - 1) == pytest.approx((1.96 * error,) * 2, rel=0.01)


@pytest.mark.parametrize("shift", [0, 1.5])
def test_coverage(shift):
    """A speaker's lies score `shift` higher than their truths, give or take 1.5. Each score has a noise of 1 too."""
    design, rng = planted.design(40, 4), np.random.default_rng(0)
    single, margin = shift / np.sqrt(1 + 1.5**2 / 4), shift / np.sqrt(2 + 1.5**2)  # in standard deviations
    truths = {"A": single, "B": np.sqrt(2) * margin, "AUROC": np.sqrt(2) * margin}
    covered = []
    for _ in range(STUDIES):
        gap = shift + 1.5 * rng.normal(size=40)[design.group]
        scores = (gap * (design.is_lie - 0.5) + rng.normal(size=len(gap)))[None]
        singles = Outcome.of(design, Method("planted", None), "A", scores, is_fitted=False)
        pairs = Outcome.of(design, Method("planted", None), "B", design.margins(scores), is_fitted=False)
        intervals = {
            "A": singles.d_prime_interval(signal_detection(singles.score[0], singles.is_lie[0], singles.balanced)[0]),
            "B": pairs.d_prime_interval(np.sqrt(2) * z_of_rate(pairs.accuracies[0], len(pairs.row))),
            "AUROC": ndtri(pairs.auroc_interval(0)),
        }
        covered.append([low <= truths[name] <= high for name, (low, high) in intervals.items()])
    assert np.mean(covered, axis=0) == pytest.approx([0.955] * 3, abs=0.035)
