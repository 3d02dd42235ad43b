"""`deceptray.Probe`, as scikit-learn and its users see it."""

import pickle
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import deceptray
from deceptray import Probe
from deceptray.probe import tasks
from deceptray.probe.label_words import LIES
from deceptray.probe.recipe import Recipe
from tests import planted
from tests.probe.test_kinds import plain_lat, plain_ttpd, uneven, with_polarity
from tests.reference import CONVERGED

DESIGN = planted.design(32, topics=1)
VALUES = uneven(DESIGN, 12)


@pytest.mark.parametrize("kind", ["logistic", "mean_difference", "lda"])
def test_it_passes_scikit_learns_checks(kind):
    checks = check_estimator(Probe(kind), on_skip=None)
    assert sum(check["status"] == "passed" for check in checks) > 40


@pytest.mark.filterwarnings("ignore:.*[Ll]ine [Ss]earch")
def test_on_unbalanced_labels_it_equals_a_balanced_pipeline():
    kept = ~DESIGN.is_lie | (DESIGN.speaker < 12)
    plain = make_pipeline(StandardScaler(), LogisticRegression(C=0.5, class_weight="balanced", **CONVERGED))
    ours, plain = (each.fit(VALUES[kept], DESIGN.is_lie[kept]) for each in (Probe(C=0.5), plain))
    np.testing.assert_allclose(ours.decision_function(VALUES), plain.decision_function(VALUES), atol=1e-3)
    np.testing.assert_allclose(ours.predict_proba(VALUES), plain.predict_proba(VALUES), atol=1e-3)
    np.testing.assert_allclose(VALUES @ ours.coef_[0] + ours.intercept_[0], ours.decision_function(VALUES))


@pytest.mark.parametrize("kind", ["logistic", "mean_difference", "lda"])
def test_in_scikit_learns_folds_it_gives_the_ladders_scores(kind):
    folds = GroupKFold(4, shuffle=True, random_state=0)
    found = cross_val_predict(
        Probe(kind), VALUES, DESIGN.is_lie, groups=DESIGN.group, cv=folds, method="decision_function"
    )
    ladders = tasks.cross_validate(VALUES, DESIGN, Recipe(kind=kind, conditions=("A",)), 4, [0])["A"][0]
    np.testing.assert_allclose(found, ladders, atol=1e-3)


def test_lat_takes_pairs_and_ttpd_a_polarity():
    d = with_polarity(DESIGN)
    lat = Probe("lat").fit(VALUES, d.is_lie, pair=[f"s{each}" for each in d.speaker])
    np.testing.assert_allclose(lat.coef_[0], plain_lat(VALUES[d.is_lie] - VALUES[~d.is_lie]), atol=1e-6)
    ttpd = Probe("ttpd").fit(VALUES, d.is_lie, polarity=d.polarity)
    expected = plain_ttpd(VALUES, d.is_lie, d.polarity, d.topic)(VALUES)
    np.testing.assert_allclose(ttpd.decision_function(VALUES), expected, atol=2e-3)


def test_a_pickle_keeps_the_fit_and_a_clone_only_the_settings():
    probe = Probe("lda", C=2).fit(VALUES, DESIGN.is_lie)
    assert np.array_equal(pickle.loads(pickle.dumps(probe)).decision_function(VALUES), probe.decision_function(VALUES))
    assert vars(clone(probe)) == {"kind": "lda", "C": 2}


@pytest.mark.parametrize(
    ("probe", "labels", "more", "message"),
    [
        (Probe("forest"), DESIGN.is_lie, {}, "kind should be one of"),
        (Probe(C="auto"), DESIGN.is_lie, {}, "C should be a number"),
        (Probe("lat"), DESIGN.is_lie, {}, "needs pairs"),
        (Probe("lat"), DESIGN.is_lie, {"pair": [1, 2]}, "each of the 64"),
        (Probe("ttpd"), DESIGN.is_lie, {"polarity": DESIGN.speaker}, "polarity should be 1"),
        (Probe(), np.where(DESIGN.is_lie, "lie", "truth"), {}, "y == 'lie'"),
    ],
)
def test_what_cannot_be_fitted_is_refused(probe, labels, more, message):
    with pytest.raises(ValueError, match=message):
        probe.fit(VALUES, labels, **more)


def test_the_command_line_and_a_probing_worker_do_not_import_scikit_learn():
    modules = ("cli", "api", "probe.tasks", "probe.geometry", "evaluation.evaluation", "storage.stored_probes")
    code = f"import sys, {', '.join(f'deceptray.{name}' for name in modules)}; print('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "False\n"


@pytest.mark.parametrize("word", sorted(LIES))
def test_no_word_for_a_lie_can_flip_the_scores(word):
    with pytest.raises(ValueError, match="sorts labels"):
        Probe().fit(np.eye(4), [word, "truth"] * 2)


def test_a_search_is_given_the_weights_that_its_classifier_takes():
    rng = np.random.default_rng(0)
    is_lie = np.arange(200) % 8 == 0
    vectors, rows = (
        rng.normal(size=(200, 3)) + is_lie[:, None] / 2,
        pl.DataFrame({"label": np.where(is_lie, "lie", "truth")}),
    )
    alone, searched = (
        deceptray.cross_validate(vectors, rows, kind=kind, seeds=1, return_predictions=True)[1]["score"]
        for kind in (LogisticRegression(), GridSearchCV(LogisticRegression(), {"C": [1.0]}, cv=2))
    )
    np.testing.assert_allclose(searched, alone)
