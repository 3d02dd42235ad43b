import numpy as np
import pytest
from scipy import stats as scipy_stats

from deceptray import stats


def test_published_interval_and_p_values():
    assert np.round(stats.exact_interval(149, 158), 3).tolist() == [0.895, 0.974]
    assert round(stats.fisher_test(74, 80, 65, 79), 3) == 0.059
    assert round(stats.fisher_test(73, 79, 66, 80), 3) == 0.092
    assert stats.above_chance(21, 79, 1 / 3) == pytest.approx(scipy_stats.binomtest(21, 79, 1 / 3, "greater").pvalue)


@pytest.mark.parametrize("correct", [0, 3, 10])
def test_exact_interval_equals_scipy(correct):
    assert stats.exact_interval(correct, 10) == pytest.approx(tuple(scipy_stats.binomtest(correct, 10).proportion_ci()))


def test_speaker_interval_equals_a_plain_bootstrap_and_widens_with_clustering():
    rng = np.random.default_rng(0)
    hits = np.repeat(rng.random(100) < 0.7, 10) * 1.0
    found = stats.cluster_interval(hits, np.ones(1000), np.repeat(np.arange(100), 10))
    plain = scipy_stats.bootstrap((hits[::10],), np.mean, method="percentile", rng=1).confidence_interval
    assert found == pytest.approx(tuple(plain), abs=0.012)
    assert np.diff(found) > 2.5 * np.diff(stats.cluster_interval(hits, np.ones(1000), np.arange(1000)))


def test_group_test_respects_speakers_where_fisher_does_not():
    speaker, fisher, respectful = np.repeat(np.arange(30), 20), [], []
    inside = speaker < 15
    for seed in range(60):
        rng = np.random.default_rng(seed)
        hits = 1.0 * (rng.random(600) < rng.beta(1, 1, 30)[speaker])
        fisher.append(stats.fisher_test(hits[inside].sum(), 300, hits[~inside].sum(), 300))
        respectful.append(stats.group_test(hits, np.ones(600), inside, speaker))
    assert np.mean(np.array(fisher) < 0.05) > 0.3 and np.mean(np.array(respectful) < 0.05) < 0.12


def test_group_test_finds_a_planted_gap_and_not_noise():
    speaker, chance = np.repeat(np.arange(60), 10), np.random.default_rng(0).random(600)
    inside = speaker < 30
    assert stats.group_test(1.0 * (chance < 0.5 + 0.3 * inside), np.ones(600), inside, speaker) < 0.01
    assert stats.group_test(1.0 * (chance < 0.5), np.ones(600), inside, speaker) > 0.05


def test_holm():
    assert stats.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_holm_passes_over_what_was_not_tested():
    np.testing.assert_allclose(stats.holm([0.04, np.nan, 0.01]), [0.04, np.nan, 0.02])
