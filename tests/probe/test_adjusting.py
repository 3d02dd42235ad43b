"""Adjusted probes equal scikit-learn in float64, see nothing of the held-out rows, and find no lie in a confound."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.preprocessing import StandardScaler

from deceptray.probe import tasks
from deceptray.probe.adjusting import HALVES_STREAM
from deceptray.probe.covariates import WithCovariates
from deceptray.probe.folds import Trials
from deceptray.probe.kinds import KINDS
from deceptray.probe.recipe import Recipe
from tests import planted, reference

FOLDS = 4


def confounded(design, width, strength=3.0, seed=0, **more):
    """Vectors that show a tone, which follows the label and the speaker; and that tone beside an idle covariate."""
    rng = np.random.default_rng([seed, 1])
    tone = 2 * design.is_lie + rng.normal(size=design.groups)[design.group] + rng.normal(size=len(design.is_lie))
    values = planted.vectors(design, width, seed, **more) + strength * np.outer(tone, rng.normal(size=width))
    return values, np.column_stack([50 + 10 * tone, rng.normal(size=len(tone))])


def held_out(values, covariates, design, use="removed", seeds=(0,), **recipe):
    return tasks.cross_validate(WithCovariates(values, covariates, use), design, Recipe(**recipe), FOLDS, seeds)


def by_scikit_learn(x, z, y, halves, classifier, has_intercept=True):
    """Each half's adjusted score for every example."""
    found = []
    for own, other in (halves, halves[::-1]):
        residuals = x - LinearRegression(fit_intercept=has_intercept).fit(z[own], x[own]).predict(z)
        if has_intercept:
            scores = classifier.fit(residuals[own], y[own]).decision_function(residuals)
        else:  # each pair in both orders, at half its weight
            both, count = np.r_[residuals[own], -residuals[own]], own.sum()
            scores = classifier.fit(both, np.arange(2 * count) < count, 0.5).decision_function(residuals)
        found.append(scores - LinearRegression(fit_intercept=has_intercept).fit(z[other], scores[other]).predict(z))
    return found


def halves_of(design, is_training, fold):
    order = np.random.default_rng([0, fold, HALVES_STREAM]).permutation(np.unique(design.group[is_training]))
    return np.isin(design.group, order[::2]), np.isin(design.group, order[1::2])


@pytest.mark.parametrize("width", [12, 600])
def test_the_adjusted_and_the_added_probe_equal_scikit_learn(width):
    design = planted.design(32, topics=1)
    values, covariates = confounded(design, width, signal=2, speaker=1)
    removed, added = (held_out(values, covariates, design, use, conditions=("A", "B")) for use in ("removed", "added"))
    y, is_tested = design.is_lie, Trials.of(design, FOLDS, [0]).fold[0] == 1
    halves = halves_of(design, ~is_tested, fold=1)
    x, z = (StandardScaler().fit(each[~is_tested]).transform(each) for each in (values, covariates))

    first, second = by_scikit_learn(x, z, y, halves, LogisticRegression(C=0.05, **reference.CONVERGED))
    np.testing.assert_allclose(removed["A"][0, is_tested], (first + second)[is_tested] / 2, atol=1e-3)

    alone = LogisticRegression(**reference.CONVERGED).fit(z[~is_tested], y[~is_tested]).decision_function(z)
    probe = np.where(is_tested, (first + second) / 2, np.where(halves[1], first, second))
    inputs = np.column_stack([alone, probe, np.ones(len(y))])
    inputs /= np.sqrt(np.square(inputs[~is_tested]).mean(axis=0))
    both = LogisticRegression(fit_intercept=False, **reference.CONVERGED).fit(inputs[~is_tested], y[~is_tested])
    np.testing.assert_allclose(added["A"][0, is_tested], both.decision_function(inputs[is_tested]), atol=5e-3)

    on_pairs = LogisticRegression(C=0.05, fit_intercept=False, **reference.CONVERGED)
    margins = by_scikit_learn(x[y] - x[~y], z[y] - z[~y], None, [half[y] for half in halves], on_pairs, False)
    np.testing.assert_allclose(removed["B"][0, is_tested[y]], np.mean(margins, axis=0)[is_tested[y]], atol=1e-3)


def test_a_users_classifier_and_a_fit_without_folds_equal_scikit_learn():
    design = planted.design(32, topics=2)
    values, covariates = confounded(design, 12, signal=2)
    is_tested = Trials.of(design, FOLDS, [0]).fold[0] == 0
    found = held_out(values, covariates, design, conditions=("A",), shared="only", classifier=RidgeClassifier())["A"]
    expected = by_scikit_learn(values, covariates, design.is_lie, halves_of(design, ~is_tested, 0), RidgeClassifier())
    np.testing.assert_allclose(found[0, is_tested], np.mean(expected, axis=0)[is_tested], atol=1e-6)

    is_trained = design.topic == 0
    found = tasks.train_on_topics(WithCovariates(values, covariates, "removed"), design, Recipe(), [0])["scores"]
    x = StandardScaler().fit(values[is_trained]).transform(values)
    halves = [half & is_trained for half in halves_of(design, is_trained, 0)]
    expected = by_scikit_learn(x, covariates, design.is_lie, halves, LogisticRegression(C=0.05, **reference.CONVERGED))
    np.testing.assert_allclose(found, np.mean(expected, axis=0), atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_no_score_depends_on_another_held_out_speaker(kind):
    design = planted.design(16, each=2)
    design = replace(design, polarity=1 - 2 * (np.arange(len(design.is_lie)) % 2))
    values, covariates = confounded(design, 8, signal=2)
    fold = Trials.of(design, FOLDS, [0]).fold[0]
    is_changed = (fold == fold[0]) & (design.group != 0)
    before = held_out(values, covariates, design, "added", kind=kind)
    after = held_out(
        values + 3 * is_changed[:, None], covariates * (1 + is_changed[:, None]), design, "added", kind=kind
    )
    for condition, own in (("A", 8), ("B", 8), ("C", 8)):  # the first speaker's statements, and pairs
        np.testing.assert_allclose(after[condition][0, :own], before[condition][0, :own], atol=5e-3)
        assert not np.allclose(after[condition], before[condition], atol=0.1)


def accuracies(found, design):
    return [((found["A"] > 0) == design.is_lie).mean(), (found["B"] > 0).mean(), (found["C"] > 0).mean()]


@pytest.mark.parametrize("strength", [0, 0.3, 10])
def test_wide_vectors_of_speakers_noise_and_a_confound_are_at_chance(strength):
    """Subtracting the probe's own regression from the held-out rows gives over 65% here in A."""
    design = planted.design(40)
    drawn = [confounded(design, 1000, strength, seed, speaker=1) for seed in range(4)]
    found = np.mean([accuracies(held_out(*each, design), design) for each in drawn], axis=0)
    np.testing.assert_allclose(found, 0.5, atol=0.07)


@pytest.mark.parametrize("kind", ["logistic", "mean_difference", "lda"])
def test_vectors_that_are_the_covariates_leave_only_ties(kind):
    design = planted.design(16)
    site = np.eye(3)[np.where(np.random.default_rng(0).random(64) < 0.6, design.is_lie, 2)]
    found = held_out(site @ [[0.1, 3], [0.7, -1], [0.3, 0.2]], site, design, kind=kind, shared="only")
    assert not found["A"].any() and not found["B"].any()


def test_constant_collinear_and_rescaled_covariates_change_nothing():
    design = planted.design(16)
    values, covariates = confounded(design, 8, signal=2)
    more = np.column_stack([1e9 + 1e3 * covariates, covariates @ [1, 2], np.full(64, 0.1), design.topic])
    expected, found = held_out(values, covariates, design), held_out(values, more, design)
    for condition in "ABC":
        np.testing.assert_allclose(found[condition], expected[condition], atol=1e-3)


def test_rows_with_one_text_keep_their_own_covariates():
    design = replace(planted.design(16), text=np.arange(64) // 2)
    covariates = design.is_lie[:, None].astype(float)
    assert accuracies(held_out(covariates, covariates, design, "alone"), design) == [1, 1, 1]
