"""`deceptray.cross_validate`, on plain cases and over ragged designs."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from scipy import sparse

import deceptray
from deceptray import InputError
from deceptray.config import read_settings
from deceptray.corpora.statements import read_statements
from deceptray.engine.context import Context
from deceptray.probe.folds import Trials
from deceptray.probe.kinds import KINDS
from deceptray.studies.ladder.cohort import drop_thin_topics, form_cohort
from tests import planted, reference

DESIGN = planted.design(24)
ROWS, VALUES = planted.corpus(DESIGN).drop("id", "text"), planted.vectors(DESIGN, signal=2)


def test_the_accuracies_equal_a_scikit_learn_loop():
    found = planted.overall(deceptray.cross_validate(VALUES, ROWS, seeds=1), "vectors")
    scores = reference.ladder(VALUES, DESIGN)
    expected = {"A": (scores["A"] > 0) == DESIGN.is_lie, "B": scores["B"] > 0, "C": scores["C"] > 0}
    assert found == pytest.approx({name: hits.mean() for name, hits in expected.items()})


def test_the_permutation_test_runs_when_it_is_asked_for():
    assert deceptray.cross_validate(VALUES, ROWS, seeds=1)["p"].is_null().all()
    found = deceptray.cross_validate(VALUES, ROWS, seeds=1, permutations=19)
    assert found.drop_nulls("p").select("topic", "p").rows() == [("all", 0.05)] * 3


def test_no_file_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    deceptray.cross_validate(VALUES, ROWS, seeds=1)
    assert not list(tmp_path.iterdir())


def test_settings_and_frames_can_be_given_in_each_form():
    expected = deceptray.cross_validate(VALUES, ROWS, seeds=2, C=1)
    numbered = ROWS.with_columns(label=pl.col("label") == "lie").to_pandas().rename(columns=str.upper)
    assert deceptray.cross_validate(VALUES, ROWS, "probe.C=1", probe={"seeds": 2}).equals(expected)
    assert deceptray.cross_validate(VALUES, numbered, seeds=2, C=1, lie=True).equals(expected)


def test_a_single_yes_or_no_feature_is_probed_row_by_row():
    is_lie = np.arange(200) % 2 == 0
    rows = pl.DataFrame({"label": np.where(is_lie, "lie", "truth")})
    assert deceptray.cross_validate(is_lie ^ (np.arange(200) < 20), rows)["accuracy"][-1] == 0.9


def test_a_holdout_column_is_kept_together_without_being_named():
    """Each holdout value has one label and a vector of its own, which only a leak could learn."""
    holdout = np.repeat(np.arange(100), 5)
    rows = pl.DataFrame({"label": np.where(holdout % 2, "lie", "truth"), "Holdout": holdout})
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(100, 200))[holdout] + 0.01 * rng.normal(size=(500, 200))
    assert deceptray.cross_validate(vectors, rows, seeds=1)["accuracy"][-1] < 0.65
    assert deceptray.cross_validate(vectors, rows.drop("Holdout"), seeds=1)["accuracy"][-1] > 0.95


def test_one_text_with_different_features_keeps_them_all():
    rows = ROWS.with_columns(text=pl.lit("I was at home."))
    assert deceptray.cross_validate(VALUES, rows, seeds=1).equals(deceptray.cross_validate(VALUES, ROWS, seeds=1))


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        (VALUES[1:], "95 vectors and 96 rows"),
        (np.where(np.arange(96)[:, None] == 7, np.nan, VALUES), "missing or infinite at index 7"),
        (VALUES[:, None], r"shape \(rows, features\)"),
        ([["a"]] * 96, "array of numbers"),
        (sparse.csr_array(VALUES), "toarray"),
    ],
)
def test_bad_vectors_are_refused_with_the_cause(vectors, message):
    with pytest.raises(InputError, match=message):
        deceptray.cross_validate(vectors, ROWS)


@st.composite
def ragged_corpora(draw):
    """Any mix of labels, speakers, topics and holdout values, with vectors of which some may be equal."""
    count = draw(st.integers(8, 60))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    columns = {"label": np.where(rng.random(count) < draw(st.sampled_from([0.3, 0.5])), "lie", "truth")}
    for name, most in (("speaker", 12), ("topic", 3), ("holdout", 6)):
        if values := draw(st.integers(0, most)):
            columns[name] = rng.integers(values + (name != "topic"), size=count)
    vectors = rng.normal(size=(count, draw(st.sampled_from([1, 4, 80]))))
    columns["polarity"] = rng.choice([-1, 1], count)
    return pl.DataFrame(columns), vectors.round(draw(st.sampled_from([0, 6])))


def results_or_reject(vectors, rows, kind):
    try:
        return deceptray.cross_validate(vectors, rows, kind=kind, seeds=2, folds=3)
    except InputError:  # such as when nothing can be held out
        reject()


@given(ragged_corpora(), st.sampled_from(list(KINDS)))
def test_accuracies_and_their_intervals_lie_within_0_and_1(corpus, kind):
    rows, vectors = corpus
    results = results_or_reject(vectors, rows, kind)
    shares = results.select(
        pl.selectors.float() - pl.selectors.starts_with("correct", "d_prime", "response_bias")
    ).to_numpy()
    assert np.nanmin(shares) >= 0 and np.nanmax(shares) <= 1 + 1e-9
    assert results["accuracy"].is_not_null().all() and (results["correct"] <= results["total"]).all()


@given(ragged_corpora(), st.sampled_from(list(KINDS)), st.integers(0, 1000))
def test_row_order_changes_nothing(corpus, kind, seed):
    rows, vectors = corpus
    order = np.random.default_rng(seed).permutation(len(rows))
    assert_frame_equal(results_or_reject(vectors, rows, kind), results_or_reject(vectors[order], rows[order], kind))


@given(ragged_corpora(), st.integers(0, 1000))
def test_groups_never_span_folds(corpus, seed):
    frame = corpus[0].with_columns(text=pl.format("text {}", pl.int_range(pl.len()) // 2))
    holdout = {"corpus.columns.holdout": "holdout" if "holdout" in frame.columns else None}
    settings = read_settings([holdout], {"corpus": frame, "cluster.in_process": True}, {"output": "x"})
    statements = read_statements(settings.corpus, labelled=True)
    try:
        rows = drop_thin_topics(statements.rows(), statements)
        cohort = form_cohort(Context(settings), rows, statements.texts(rows["id"]), width=1)
    except InputError:
        reject()
    trials = Trials.of(cohort.design, cohort.folds, [seed])
    together = next((name for name in ("holdout", "speaker") if name in frame.columns), "text_hash")
    for fold in [trials.fold[0], *trials.inner]:
        assert cohort.rows.with_columns(fold=fold).n_unique([together, "fold"]) == cohort.rows[together].n_unique()
