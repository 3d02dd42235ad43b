"""The calibrated intervals against textbook ones, and on simulated studies. benchmarks/calibration.py has many more."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy_stats

from deceptray import stats
from deceptray.evaluation.outcomes import paired_test
from deceptray.probe import tasks
from deceptray.probe.metrics import auroc
from deceptray.probe.recipe import Recipe
from deceptray.stats import grouped
from deceptray.stats.grouped import NOT_FITTED, Sample
from deceptray.studies.ladder.tables import measures
from tests import coverage_runs
from tests.coverage_runs import interval_of
from tests.simulated import SIMULATIONS, answers, cohort_of, in_order_of


def independent(count, inflation=NOT_FITTED):
    return Sample(np.ones(count), np.arange(count), inflation=inflation)


def test_for_independent_answers_without_fitting_it_is_wilsons_interval():
    hits = np.arange(2000)[None] < 1400
    expected = scipy_stats.binomtest(1400, 2000).proportion_ci(method="wilson")
    assert grouped.share_interval(0.7, hits, independent(2000)) == pytest.approx(tuple(expected), abs=1e-4)


def test_a_mean_of_shares_gets_students_interval():
    shares = np.random.default_rng(0).random(12)
    expected = scipy_stats.ttest_1samp(shares, 0).confidence_interval()
    assert grouped.mean_interval(shares, independent(12)) == pytest.approx(tuple(expected))


def test_a_paired_difference_is_the_t_test_on_the_groups_means():
    rng, group = np.random.default_rng(0), np.repeat(np.arange(12), 30)
    gains = 1.0 * (rng.random(360) < rng.random(12)[group]) - (rng.random(360) < 0.3)
    found = grouped.paired_difference(gains.mean(), gains[None], Sample(np.ones(360), group, inflation=NOT_FITTED))
    expected = scipy_stats.ttest_1samp(gains.reshape(12, 30).mean(axis=1), 0)
    assert found == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_the_aurocs_interval_equals_a_plain_bootstrap():
    rng, is_lie = np.random.default_rng(0), np.arange(600) % 2 == 0
    scores = (rng.normal(size=600) + is_lie).round(1)
    draws = [auroc(scores, is_lie, rng.multinomial(600, np.full(600, 1 / 600))) for _ in range(1000)]
    found = grouped.auroc_interval(auroc(scores, is_lie), scores[None], is_lie, independent(600))
    assert found == pytest.approx(np.quantile(draws, [0.025, 0.975]), abs=0.006)


def test_a_gap_within_groups_is_found_where_it_was_planted():
    sample, chance = Sample(np.ones(600), np.repeat(np.arange(60), 10)), np.random.default_rng(0).random(600)
    inside = np.arange(600) % 2 == 0
    assert grouped.gap_test(1.0 * (chance < 0.5 + 0.3 * inside), inside, sample) < 0.01
    assert grouped.gap_test(1.0 * (chance < 0.5), inside, sample) > 0.05


def test_copies_in_other_groups_do_not_narrow_the_interval():
    hits = np.arange(100)[None] < 70
    copied = replace(independent(400), family=np.tile(np.arange(100), 4))
    assert grouped.share_interval(0.7, np.tile(hits, 4), copied) == pytest.approx(
        grouped.share_interval(0.7, hits, independent(100)), abs=1e-3
    )


@pytest.mark.parametrize("sizes", [[50] * 4, [1000, 1000, 5, 5, 5, 5]], ids=["four groups", "two hold nearly all"])
def test_too_few_groups_get_no_interval(sizes):
    group = np.repeat(np.arange(len(sizes)), sizes)
    hits = np.arange(len(group))[None] % 3 > 0
    assert np.isnan(grouped.share_interval(hits.mean(), hits, Sample(np.ones(len(group)), group))).all()


@given(st.integers(5, 40), st.floats(0, 1), st.integers(0, 1000))
def test_the_interval_holds_its_estimate_and_always_has_a_width(groups, rate, seed):
    hits = np.random.default_rng(seed).random((1, 2 * groups)) < rate
    low, high = grouped.share_interval(hits.mean(), hits, Sample(np.ones(2 * groups), np.arange(2 * groups) // 2))
    assert 0 <= low <= hits.mean() <= high <= 1 and high - low > 1 / groups


def test_groups_that_agree_by_luck_get_the_interval_of_independent_answers():
    group = np.arange(100) // 20
    hits = (np.arange(100) % 20 < 14 + (group == 0))[None]
    expected = scipy_stats.binomtest(71, 100).proportion_ci(method="wilson")
    assert grouped.share_interval(0.71, hits, Sample(np.ones(100), group)) == pytest.approx(tuple(expected))


@given(st.integers(5, 40), st.floats(0, 1), st.integers(0, 1000))
def test_a_difference_is_significant_just_where_its_interval_leaves_out_zero(groups, rate, seed):
    rng = np.random.default_rng(seed)
    gains = 1.0 * (rng.random((1, 4 * groups)) < rate) - (rng.random(4 * groups) < 0.5)
    low, high, p = grouped.paired_difference(
        gains.mean(), gains, Sample(np.ones(4 * groups), np.arange(4 * groups) // 4)
    )
    assert (p < 0.05) == (low > 0 or high < 0)


@pytest.fixture(scope="module")
def simulated():
    """Several hundred studies for each factor, on seeds on which none was tuned."""
    rows = []
    for has_signal in (False, True):
        for name in ("20 holdout values, own directions", "Near-copies, no speakers"):
            for seed in range(1000, 1070):
                rows += coverage_runs.estimates(name, has_signal, seed)[0]
        name = "40 speakers × 2 topics"
        for seed in range(1000, 1120):
            cohort, vectors = coverage_runs.draw(name, has_signal, seed)
            for outcome in answers(cohort, vectors.first, seeds=1):
                rows.append(coverage_runs.accuracy_of("ladder", outcome) | {"design": name, "signal": has_signal})
    return pl.DataFrame(rows)


def coverage(rows, studies, measures):
    own = rows.filter(pl.col("study").is_in(studies), pl.col("measure").is_in(measures))
    return coverage_runs.with_intervals(own)["covers"].mean()


@pytest.mark.parametrize(
    ("studies", "measures", "factor", "too_small", "too_large"),
    [
        (["ladder"], ["A", "B"], "FITTED", 1.01, 15 / 7),
        (["ladder"], ["C"], "FITTED_TWICE", 1.2, 3.5),
        (["within"], ["AUROC"], "FITTED_AUROC", 1.4, 3),
        (["across"], ["A", "AUROC"], "NOT_FITTED", 0.5, 1.6),
        (["unrelated", "alike"], ["A"], "FITTED", 1.01, 15 / 7),
    ],
    ids=["A and B", "C", "transfer within a corpus", "transfer across corpora", "compare"],
)
def test_the_intervals_are_neither_too_narrow_nor_too_wide(
    simulated, monkeypatch, studies, measures, factor, too_small, too_large
):
    found = [coverage(simulated, studies, measures)]
    for wrong in (too_small, too_large):
        monkeypatch.setattr(grouped, factor, wrong)
        found.append(coverage(simulated, studies, measures))
    assert found[1] < 0.93 <= found[0] <= 0.98 < found[2], found


def test_the_simulation_measures_the_intervals_that_the_studies_report():
    cohort, vectors = coverage_runs.draw("Exact copies under different speakers", True, 0)
    for ours, theirs in zip(*(answers(cohort, values, seeds=3) for values in vectors[:2]), strict=True):
        found, test = measures(ours), paired_test(ours.hit, theirs.hit, ours.sample)
        assert interval_of(coverage_runs.accuracy_of("ladder", ours)) == (found["interval_low"], found["interval_high"])
        assert interval_of(coverage_runs.difference_of("unrelated", ours, theirs)) == (test.low, test.high)
    within = coverage_runs.within_corpus(cohort, vectors.first)
    for study, own in (("within", within), ("across", replace(within, is_fitted=False))):
        assert interval_of(coverage_runs.auroc_of(study, own)) == own.auroc_interval(own.median_seed_by_auroc())


@pytest.mark.parametrize("name", ["20 holdout values, own directions", "20 speakers with 1 + 7 rows, own directions"])
@pytest.mark.parametrize(("has_signal", "runs", "least", "most"), [(False, 60, 0, 0.1), (True, 10, 0.7, 1)])
def test_the_permutation_test_finds_a_shared_direction_and_no_other(name, has_signal, runs, least, most):
    p = []
    for seed in range(runs):
        frame, (values, _) = SIMULATIONS[name].draw(seed, has_signal)
        cohort = cohort_of(frame)
        found = tasks.permute(in_order_of(cohort, values), cohort.design, Recipe(conditions=("A",)), 8, range(20))["A"]
        p.append(stats.permutation_p(found[0], found[1:]))
    assert least <= np.mean(np.array(p) <= 0.05) <= most


@pytest.mark.parametrize("size", [2, 6, 10])
def test_a_small_side_does_not_differ_by_luck(size):
    sample, inside = Sample(np.ones(160), np.arange(160) % 40), np.arange(160) < size
    p = np.array(
        [grouped.gap_test(1.0 * (np.random.default_rng(n).random(160) < 0.7), inside, sample) for n in range(100)]
    )
    assert np.mean(p <= 0.05) <= 0.05 and np.isnan(p).all() == (size < 5)


def test_for_independent_rows_the_difference_of_two_aurocs_gets_delongs_test():
    rng = np.random.default_rng(0)
    is_lie, shared = np.arange(900) < 300, rng.normal(size=900)
    ours, theirs = (shared + rng.normal(size=900) / 2 + signal * is_lie for signal in (1, 0.8))
    gains = np.subtract(*((own[is_lie, None] > own[~is_lie]).astype(float) for own in (ours, theirs)))
    error = np.sqrt(gains.mean(axis=1).var(ddof=1) / 300 + gains.mean(axis=0).var(ddof=1) / 600)
    sample = Sample(np.where(is_lie, 2.0, 1.0), np.arange(900), inflation=NOT_FITTED)
    found = grouped.auroc_difference(gains.mean(), ours[None], theirs[None], is_lie, sample)
    assert (found.low, found.high) == pytest.approx(gains.mean() + 1.96 * error * np.array([-1, 1]), abs=2e-4)
    assert found.p < 0.01 and grouped.auroc_difference(0, ours[None], ours[None], is_lie, sample).p == 1
