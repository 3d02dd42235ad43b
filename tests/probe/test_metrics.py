"""Measures and folds against scikit-learn."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from deceptray.probe.metrics import auroc, detection_rate, signal_detection, weighted_accuracy


@pytest.mark.parametrize("seed", range(5))
def test_metrics_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    is_lie, weights = rng.random(400) < 0.3, rng.random(400)
    scores = (rng.normal(size=400) + is_lie).round(1)
    assert auroc(scores, is_lie, weights) == pytest.approx(roc_auc_score(is_lie, scores, sample_weight=weights))
    assert weighted_accuracy(np.array([1.0, 0, -1, np.nan]), np.ones(4), np.array([2.0, 1, 1, 9])) == 0.625


@pytest.mark.parametrize(
    ("truths", "accusing", "rank"),
    [(18, 0.05, 0), (19, 0.05, 1), (20, 0.01, 0), (98, 0.01, 0), (99, 0.01, 1), (198, 0.01, 1), (199, 0.01, 2)],
)
def test_the_threshold_is_the_truth_whose_rank_holds_the_rate_for_new_ones(truths, accusing, rank):
    """Each truth ties with one lie, and one more lie is above them all. A tie is not caught."""
    scores = np.r_[np.arange(truths), np.arange(truths + 1)]
    found = detection_rate(scores, np.arange(len(scores)) >= truths, np.full(len(scores), 0.3), accusing)
    assert found == pytest.approx(rank / (truths + 1) if rank else np.nan, nan_ok=True)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("truths", "accusing"), [(25, 0.05), (130, 0.01), (100, 0.05), (400, 0.01)])
def test_on_noise_no_more_lies_are_caught_than_truths_accused(truths, accusing, is_weighted):
    rng, is_lie = np.random.default_rng(0), np.arange(2 * truths) < truths
    weights = np.resize([1.0, 3.0] if is_weighted else [1.0], 2 * truths)
    rates = [detection_rate(rng.normal(size=2 * truths), is_lie, weights, accusing) for _ in range(1000)]
    assert 0.7 * accusing < np.mean(rates) < 1.1 * accusing
    assert detection_rate(10.0 * is_lie, is_lie, weights, accusing) == 1


def test_a_topic_whose_scores_are_all_high_is_no_cue_even_if_it_has_most_of_the_lies():
    rng, topic = np.random.default_rng(0), np.repeat([0, 1], 4000)
    is_lie = rng.random(8000) < np.where(topic, 0.9, 0.1)
    weights = 1 / np.bincount(2 * topic + is_lie)[2 * topic + is_lie]
    assert detection_rate(rng.normal(size=8000) + 3 * topic, is_lie, weights, 0.05) == pytest.approx(0.05, abs=0.02)


def test_d_prime_and_bias_follow_from_the_two_rates():
    is_lie, weights = np.repeat([True, False], 100), np.ones(200)
    scores = np.r_[np.arange(100) - 19.5, np.arange(100) - 59.5]  # 80% of lies and 40% of truths are called lies
    hits, false_alarms = norm.ppf([0.8, 0.4])
    assert signal_detection(scores, is_lie, weights) == pytest.approx((hits - false_alarms, -(hits + false_alarms) / 2))
    assert signal_detection(is_lie - 0.5, is_lie, weights) == pytest.approx((2 * norm.ppf(0.995), 0))
