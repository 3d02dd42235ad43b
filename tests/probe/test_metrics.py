"""Measures and folds against scikit-learn."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve

from deceptray.probe.metrics import auroc, detection_rate, signal_detection, weighted_accuracy


@pytest.mark.parametrize("seed", range(5))
def test_metrics_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    is_lie, weights = rng.random(400) < 0.3, rng.random(400)
    scores = (rng.normal(size=400) + is_lie).round(1)
    assert auroc(scores, is_lie, weights) == pytest.approx(roc_auc_score(is_lie, scores, sample_weight=weights))
    accused, detected, _ = roc_curve(is_lie, scores, sample_weight=weights, drop_intermediate=False)
    assert detection_rate(scores, is_lie, weights, 0.05) == pytest.approx(detected[accused <= 0.05].max())
    assert weighted_accuracy(np.array([1.0, 0, -1, np.nan]), np.ones(4), np.array([2.0, 1, 1, 9])) == 0.625


def test_d_prime_and_bias_follow_from_the_two_rates():
    is_lie, weights = np.repeat([True, False], 100), np.ones(200)
    scores = np.r_[np.arange(100) - 19.5, np.arange(100) - 59.5]  # 80% of lies and 40% of truths are called lies
    hits, false_alarms = norm.ppf([0.8, 0.4])
    assert signal_detection(scores, is_lie, weights) == pytest.approx((hits - false_alarms, -(hits + false_alarms) / 2))
    assert signal_detection(is_lie - 0.5, is_lie, weights) == pytest.approx((2 * norm.ppf(0.995), 0))
