"""`deceptray.cross_validate` with scikit-learn's classifiers, and its held-out scores, against plain scikit-learn."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import deceptray
from deceptray import InputError, Probe, RunError
from tests import planted
from tests.reference import CONVERGED, fit_pairs

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ll]ine [Ss]earch")

DESIGN = planted.design(24, topics=1)
ROWS = planted.corpus(DESIGN).drop("id", "text")
VALUES = planted.vectors(DESIGN, width=8, signal=2).astype(float) * np.geomspace(0.5, 2, 8) + 1
FOLDS = GroupKFold(4, shuffle=True, random_state=0)


def predictions(kind, values=VALUES, rows=ROWS, conditions="A", **more):
    settings = {"kind": kind, "seeds": 1, "folds": 4, "conditions": conditions, **more}
    return deceptray.cross_validate(values, rows, return_predictions=True, **settings)[1]


def plain(classifier, method="decision_function", kept=np.s_[:]):
    groups = DESIGN.speaker[kept]
    return cross_val_predict(classifier, VALUES[kept], DESIGN.is_lie[kept], groups=groups, cv=FOLDS, method=method)


def pipeline(**options):
    return make_pipeline(StandardScaler(), LogisticRegression(**options, **CONVERGED))


@pytest.mark.parametrize("classifier", [pipeline(C=0.3), LinearDiscriminantAnalysis(), SVC(tol=1e-9)], ids=repr)
def test_scores_equal_cross_val_predict(classifier):
    np.testing.assert_allclose(predictions(classifier)["score"], plain(classifier), atol=1e-5)
    assert not hasattr(classifier, "classes_")


@pytest.mark.parametrize("classifier", [KNeighborsClassifier(), GaussianNB()], ids=repr)
def test_probabilities_become_scores_around_0(classifier):
    expected = 2 * plain(classifier, "predict_proba")[:, 1] - 1
    np.testing.assert_allclose(predictions(classifier)["score"], expected, atol=1e-9)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("routing", [False, True])
def test_both_labels_weigh_the_same_and_are_not_weighted_twice(class_weight, routing):
    kept = ~DESIGN.is_lie | (DESIGN.speaker % 3 == 0)
    with config_context(enable_metadata_routing=routing):
        found = predictions(pipeline(class_weight=class_weight), VALUES[kept], ROWS.filter(kept))["score"]
    np.testing.assert_allclose(found, plain(pipeline(class_weight="balanced"), kept=kept), atol=1e-5)


def test_on_pairs_an_intercept_makes_no_difference():
    differences, expected = VALUES[DESIGN.is_lie] - VALUES[~DESIGN.is_lie], np.zeros(24)
    for train, test in FOLDS.split(differences, groups=np.arange(24)):
        expected[test] = differences[test] @ fit_pairs(differences[train], np.ones(len(train)), 1, CONVERGED)
    found = predictions(LogisticRegression(**CONVERGED), conditions="B")
    assert np.array_equal(found["row"] // 2, found["other_row"] // 2)
    np.testing.assert_allclose(found["score"], np.where(found["is_lie"], expected, -expected), atol=1e-5)


@pytest.mark.parametrize(("signal", "low", "high"), [(0, 0.38, 0.62), (5, 0.9, 1)])
def test_a_classifier_without_weights_finds_a_signal_in_every_condition_and_none_in_noise(signal, low, high):
    d = planted.design(100)
    values, rows = planted.vectors(d, 6, signal=signal, speaker=1), planted.corpus(d)
    results = deceptray.cross_validate(values, rows, kind=LinearDiscriminantAnalysis(), seeds=1, folds=3)
    found = planted.overall(results, "vectors")
    assert list(found) == ["A", "B", "C"] and all(low <= accuracy <= high for accuracy in found.values())


def test_an_unseeded_classifier_gives_the_same_scores_each_time():
    first, second = (predictions(RandomForestClassifier(n_estimators=3)) for _ in range(2))
    assert first.equals(second)


def test_kinds_probes_and_classifiers_stand_side_by_side():
    found = predictions([pipeline(C=2), "lda", Probe(C=2), pipeline(C=0.01)])
    scores = {kind: own["score"] for (kind,), own in found.group_by("kind", maintain_order=True)}
    assert list(scores) == ["LogisticRegression-1", "lda", "logistic", "LogisticRegression-2"]
    np.testing.assert_allclose(scores["logistic"], scores["LogisticRegression-1"], atol=1e-3)
    np.testing.assert_allclose(scores["LogisticRegression-2"], plain(pipeline(C=0.01)), atol=1e-5)
    np.testing.assert_allclose(scores["lda"], predictions("lda")["score"])


def test_the_permutation_test_refits_the_classifier():
    settings = {"kind": GaussianNB(), "seeds": 1, "folds": 3, "conditions": "A", "permutations": 19}
    signal, noise = planted.vectors(DESIGN, 8, signal=5), planted.vectors(DESIGN, 8)
    assert deceptray.cross_validate(signal, ROWS, **settings)["p"][-1] == 0.05
    assert deceptray.cross_validate(noise, ROWS, **settings)["p"][-1] > 0.05


def test_predictions_follow_the_given_rows_and_give_the_results():
    order = np.random.default_rng(0).permutation(len(ROWS))
    results, found = deceptray.cross_validate(VALUES[order], ROWS[order], seeds=3, folds=4, return_predictions=True)
    assert_frame_equal(results, deceptray.cross_validate(VALUES, ROWS, seeds=3, folds=4))
    first = found.filter(condition="A", seed=0)
    np.testing.assert_allclose(first["score"], plain(pipeline(C=0.05))[order], atol=1e-3)
    assert np.array_equal(found["is_lie"], DESIGN.is_lie[order][found["row"].to_numpy()])
    for row in results.filter(topic="all").iter_rows(named=True):
        own = found.filter(condition=row["condition"], seed=row["seed"])
        assert ((own["score"] > 0) == own["is_lie"]).mean() == pytest.approx(row["accuracy"])


def test_rows_that_are_left_out_do_not_shift_the_predictions():
    rows = ROWS.with_columns(label=pl.when(pl.int_range(pl.len()) >= 2).then("label"))
    found = predictions("logistic", rows=rows, bad_rows="skip")
    assert found["row"].to_list() == list(range(2, 48))
    np.testing.assert_allclose(found["score"], predictions("logistic", VALUES[2:], ROWS[2:])["score"])


class GivesNothing(ClassifierMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def decision_function(self, X):
        return np.full(len(X), np.nan)


@pytest.mark.parametrize(
    ("kind", "error", "message"),
    [
        (MultinomialNB(), RunError, "MultinomialNB failed .* Negative values"),
        (GivesNothing(), RunError, "missing or infinite"),
        (LogisticRegression, InputError, r"LogisticRegression\(\)"),
        (LinearRegression(), InputError, "not a scikit-learn classifier"),
        (Probe(C=-1), InputError, "above 0"),
        ([GaussianNB(), "forest"], InputError, "forest"),
    ],
)
def test_a_failed_fit_is_an_error(kind, error, message):
    with pytest.raises(error, match=message):
        predictions(kind)
