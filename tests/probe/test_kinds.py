"""Each kind of probe against plain numpy or scikit-learn, and what every kind must do."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.covariance import ledoit_wolf_shrinkage
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.preprocessing import StandardScaler

from deceptray.probe import tasks
from deceptray.probe.folds import Trials
from deceptray.probe.kinds import KINDS
from deceptray.probe.recipe import Recipe
from tests import planted
from tests.reference import CONVERGED


def uneven(d, width):
    """Correlated dimensions of very different scale, far from the origin."""
    values = planted.vectors(d, width, signal=2, speaker=1).astype(float)
    return (values + values[:, :1]) * np.geomspace(0.1, 10, width) + 20


def splits(d):
    for train, _ in GroupKFold(4, shuffle=True, random_state=0).split(d.group, groups=d.group):
        yield np.isin(np.arange(len(d.group)), train)


def plain_lda(x, is_lie):
    residuals = x - np.where(is_lie[:, None], x[is_lie].mean(axis=0), x[~is_lie].mean(axis=0))
    shrinkage = ledoit_wolf_shrinkage(residuals, assume_centered=True)
    return LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage, priors=[0.5, 0.5])


@pytest.mark.parametrize("strict", [True, False])
def test_mean_difference_on_statements_equals_numpy(strict):
    d = planted.ragged(0)
    values, expected = uneven(d, 12), np.zeros(len(d.group))
    for train in splits(d):
        for topic in range(d.topics):
            own = d.topic == topic
            lie, truth = values[own & train & d.is_lie].mean(axis=0), values[own & train & ~d.is_lie].mean(axis=0)
            expected[own & ~train] = (values[own & ~train] - (lie + truth) / 2) @ (lie - truth)
    found = tasks.cross_validate(values, d, Recipe(kind="mean_difference", strict=strict), 4, [0])
    np.testing.assert_allclose(found["A"][0], expected, atol=1e-8)


def test_mean_difference_on_pairs_equals_numpy():
    d = planted.ragged(0)
    values, pairs = uneven(d, 12), d.pairs()
    differences, expected = values[pairs.first] - values[pairs.second], np.zeros(len(pairs.first))
    for train in splits(d):
        for topic in range(d.topics):
            used, held = ((d.topic == topic) & train)[pairs.first], ((d.topic == topic) & ~train)[pairs.first]
            expected[held] = differences[held] @ np.average(differences[used], axis=0, weights=pairs.weight[0, used])
    found = tasks.cross_validate(values, d, Recipe(kind="mean_difference"), 4, [0])
    np.testing.assert_allclose(found["B"][0], expected, atol=1e-8)


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("width", [8, 150])  # more rows than columns, and fewer
def test_lda_on_statements_equals_scikit_learn(width, strict):
    d = planted.design(32)
    values, expected = uneven(d, width), np.zeros(len(d.group))
    for train in splits(d):
        z = StandardScaler().fit(values[train] if strict else values).transform(values)
        for topic in range(d.topics):
            used, held = (d.topic == topic) & train, (d.topic == topic) & ~train
            lda = plain_lda(z[used], d.is_lie[used])
            expected[held] = lda.fit(z[used], d.is_lie[used]).decision_function(z[held])
    found = tasks.cross_validate(values, d, Recipe(kind="lda", strict=strict, conditions=("A",)), 4, [0])
    np.testing.assert_allclose(found["A"][0], expected, atol=1e-6)


@pytest.mark.parametrize("width", [8, 150])
def test_lda_on_pairs_equals_scikit_learn_on_both_orders(width):
    d = planted.design(32, topics=1)
    values, pairs = uneven(d, width), d.pairs()
    expected = np.zeros(len(pairs.first))
    for train in splits(d):
        z = StandardScaler().fit(values[train]).transform(values)
        differences, used = z[pairs.first] - z[pairs.second], train[pairs.first]
        shrinkage = ledoit_wolf_shrinkage(differences[used])
        lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage)
        lda.fit(np.r_[differences[used], -differences[used]], np.repeat([1, 0], used.sum()))
        expected[~used] = lda.decision_function(differences[~used])
    found = tasks.cross_validate(values, d, Recipe(kind="lda", conditions=("B",)), 4, [0])
    np.testing.assert_allclose(found["B"][0], expected, atol=1e-6)


def plain_lat(differences):
    component = PCA(1, svd_solver="full").fit(np.r_[differences, -differences]).components_[0]
    return component * np.sign(np.sign(differences @ component).sum() or (differences @ component).sum())


def test_lat_equals_the_first_principal_component_of_the_pairs():
    d = planted.design(32)
    values, pairs = uneven(d, 12), d.pairs()
    differences = values[pairs.first] - values[pairs.second]
    singles, margins = np.zeros(len(d.group)), np.zeros(len(differences))
    for train in splits(d):
        for topic in range(d.topics):
            used, held = (d.topic == topic) & train, (d.topic == topic) & ~train
            direction = plain_lat(differences[used[pairs.first]])
            singles[held] = (values[held] - values[used].mean(axis=0)) @ direction
            margins[held[pairs.first]] = differences[held[pairs.first]] @ direction
    found = tasks.cross_validate(values, d, Recipe(kind="lat"), 4, [0])
    np.testing.assert_allclose(found["A"][0], singles, atol=1e-6)
    np.testing.assert_allclose(found["B"][0], margins, atol=1e-6)


def with_polarity(d, seed=0):
    return replace(d, polarity=np.random.default_rng(seed).choice([-1, 1], len(d.group)))


def plain_ttpd(x, is_lie, polarity, topic):
    """Gives a function that scores raw vectors."""
    centred, sign = x.copy(), 2.0 * is_lie - 1
    for part in {*zip(topic, polarity, strict=True)}:
        own = (topic == part[0]) & (polarity == part[1])
        centred[own] -= x[own].mean(axis=0)
    general = np.linalg.lstsq(np.c_[sign, sign * polarity], centred)[0][0]
    scaler = StandardScaler().fit(x)
    polar = LogisticRegression(C=0.05, **CONVERGED).fit(scaler.transform(x), polarity).coef_[0] / scaler.scale_
    directions = np.c_[general, polar]
    projections = StandardScaler().fit(x @ directions)
    final = LogisticRegression(**CONVERGED).fit(projections.transform(x @ directions), is_lie)
    return lambda new: final.decision_function(projections.transform(new @ directions))


def test_ttpd_equals_numpy_and_scikit_learn():
    d = with_polarity(planted.design(48))
    values, expected = uneven(d, 12) + d.polarity[:, None] + 3 * d.topic[:, None], np.zeros(len(d.group))
    for train in splits(d):
        expected[~train] = plain_ttpd(values[train], d.is_lie[train], d.polarity[train], d.topic[train])(values[~train])
    found = tasks.cross_validate(values, d, Recipe(kind="ttpd", shared="only"), 4, [0])
    np.testing.assert_allclose(found["A"][0], expected, atol=2e-3)
    np.testing.assert_allclose(found["B"][0], expected[d.pairs().first] - expected[d.pairs().second], atol=4e-3)


def test_ttpd_is_not_misled_by_a_direction_that_flips_under_negation():
    d = planted.design(300, topics=1)
    d = replace(d, polarity=np.where(d.speaker % 5 == 0, -1, 1))  # mostly affirmative
    values, sign = np.random.default_rng(0).normal(size=(len(d.group), 8)), 2.0 * d.is_lie - 1
    values[:, :3] += np.c_[1.5 * sign, 3 * sign * d.polarity, d.polarity]
    on_negated = {}
    for kind in ("ttpd", "mean_difference"):
        scores = tasks.cross_validate(values, d, Recipe(kind=kind, conditions=("A",)), 4, [0])["A"][0]
        on_negated[kind] = ((scores > 0) == d.is_lie)[d.polarity < 0].mean()
    assert on_negated["ttpd"] > 0.85 and on_negated["mean_difference"] < 0.3


def accuracies(values, d, kind):
    found = tasks.train_on_fewer(values, with_polarity(d), Recipe(kind=kind), 4, [0], 1.0)
    return np.concatenate(list(found.values()))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_finds_a_planted_signal(kind):
    d = planted.design(100)
    assert accuracies(planted.vectors(d, signal=4), d, kind).min() > 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_at_chance_on_noise(kind):
    d = planted.design(500)
    assert np.abs(accuracies(planted.vectors(d, speaker=1), d, kind) - 0.5).max() < 0.06


@pytest.mark.parametrize("kind", KINDS)
def test_no_kind_sees_the_other_held_out_rows(kind):
    d = with_polarity(planted.design())
    values, held = planted.vectors(d, signal=1), Trials.of(d, 4, [0]).fold[0] == 0
    watched = d.speaker == d.speaker[held][0]
    changed = values + 5 * (held & ~watched)[:, None] * planted.vectors(d, seed=9)
    flipped = replace(d, is_lie=d.is_lie ^ (held & ~watched))
    before = tasks.cross_validate(values, d, Recipe(kind=kind), 4, [0])
    after = tasks.cross_validate(changed, flipped, Recipe(kind=kind), 4, [0])
    for condition, items in (("A", watched), ("B", watched[d.pairs().first]), ("C", watched[d.pairs().first])):
        np.testing.assert_allclose(after[condition][0, items], before[condition][0, items], atol=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_vectors_that_do_not_vary_give_ties(kind):
    d = with_polarity(planted.design(8))
    found = tasks.cross_validate(np.full((len(d.group), 5), 3.0), d, Recipe(kind=kind), 4, [0])
    assert not found["A"].any() and not found["B"].any()
