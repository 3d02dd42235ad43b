"""The conditions against scikit-learn, with positive and negative controls."""

from dataclasses import replace

import numpy as np
import pytest

from deceptray.errors import RunError
from deceptray.probe import solver, tasks
from deceptray.probe.dense_inputs import PairInputs
from deceptray.probe.folds import Trials
from deceptray.probe.recipe import Recipe
from deceptray.probe.shuffling import labellings
from deceptray.probe.vectors import Vectors
from deceptray.probe.words import count_words
from tests import planted, reference
from tests.planted import ragged

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ll]ine [Ss]earch")


def accuracies(values, d, **options):
    found = tasks.train_on_fewer(values, d, Recipe(**options), 8, range(3), 1.0)
    return {name: float(np.mean(each)) for name, each in found.items()}


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize("width", [6, 100, 900])  # tall, wide, and wide enough for the per-split factors
def test_ladder_equals_scikit_learn(width, strict):
    d = ragged(width)
    values = planted.vectors(d, width, signal=1, speaker=1, person=0.5) * np.geomspace(1e-3, 1e3, width) + 50
    ours = tasks.cross_validate(values, d, Recipe(strict=strict), 4, [7, 3])
    for name, scores in reference.ladder(values, d, seed=3, folds=4, strict=strict).items():
        np.testing.assert_allclose(ours[name][1], scores, atol=1e-3, err_msg=name)
        assert np.nanmax(np.abs(ours[name][0] - scores)) > 0.01  # another seed's folds do not pass


@pytest.mark.parametrize("seed", range(12))
def test_awkward_matrices_equal_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    d = ragged(seed, speakers=int(rng.integers(12, 60)), topics=1)
    values = rng.standard_t(2, (len(d.is_lie), int(rng.choice([3, 40, 700])))) + rng.choice([0, 3]) * d.is_lie[:, None]
    values[:, 0] = 7  # constant
    values[:, 1] = np.arange(len(values)) == 5  # constant in one fold's training rows
    C, strict = float(rng.choice([1e-4, 0.05, 1, 100])), bool(seed % 3)
    ours = tasks.cross_validate(values, d, Recipe(C, strict, ("A", "B")), 3, [0])
    for name, scores in reference.ladder(values, d, folds=3, C=C, strict=strict, conditions="AB").items():
        np.testing.assert_allclose(ours[name][0], scores, atol=1e-3, rtol=1e-4, err_msg=name)


@pytest.mark.parametrize("strict", [True, False])
def test_many_pairs_to_a_row_equal_scikit_learn_and_equal_vectors_tie(strict):
    d = planted.design(12, topics=1, each=6)
    values, pairs = planted.vectors(d, 37, signal=1, speaker=20), d.pairs()
    values[pairs.first[-1]] = values[pairs.second[-1]]
    examples = Vectors(values, d.original, None).examples(pairs.first, pairs.second)
    assert isinstance(examples.inputs_with_weights, PairInputs)

    recipe = Recipe(strict=strict, conditions=("B",))
    (margins,) = tasks.cross_validate(values, d, recipe, 4, [0])["B"]
    np.testing.assert_allclose(
        margins, reference.ladder(values, d, folds=4, strict=strict, conditions="B")["B"], atol=1e-3
    )
    assert np.flatnonzero(margins == 0).tolist() == [len(margins) - 1]
    only_speakers = values[d.speaker * 12]
    assert not tasks.cross_validate(only_speakers, d, recipe, 4, [0])["B"].any()


def test_weights_from_many_pairs_to_a_row_equal_those_from_their_differences(monkeypatch):
    d = planted.design(12, topics=1, each=6)
    values = planted.vectors(d, signal=1, speaker=1)
    monkeypatch.setattr("deceptray.probe.differences.MANY_VALUES", 1)
    from_rows = tasks.final_probes(values, d, Recipe(), on_pairs=True)["weights"]
    monkeypatch.setattr("deceptray.probe.vectors.MANY_PAIRS_PER_ROW", np.inf)
    np.testing.assert_allclose(from_rows, tasks.final_probes(values, d, Recipe(), on_pairs=True)["weights"], atol=1e-4)


@pytest.mark.parametrize("C", [1e-8, 1e10])
def test_collinear_columns_change_no_score_at_an_extreme_c(C):
    d = planted.design(100, topics=1)
    values, conditions = planted.vectors(d, 4, signal=1), ("A", "B")
    twice = tasks.cross_validate(np.c_[values, values], d, Recipe(C, conditions=conditions), 4, [0])
    for name, scores in tasks.cross_validate(values, d, Recipe(2 * C, conditions=conditions), 4, [0]).items():
        np.testing.assert_allclose(twice[name], scores, atol=1e-3 * scores.std(), err_msg=name)


def test_tfidf_equals_a_vectorizer_fitted_inside_each_fold():
    d = ragged(1)
    texts = [
        f"{text} rare{row % 50} {'so' * int(lie)}"
        for row, (text, lie) in enumerate(zip(planted.corpus(d)["text"], d.is_lie, strict=True))
    ]
    ours = tasks.cross_validate(count_words(texts), d, Recipe(C=1), 4, [0])
    for name, scores in reference.ladder(texts, d, folds=4, C=1).items():
        np.testing.assert_allclose(ours[name][0], scores, atol=1e-3, err_msg=name)


def test_a_fit_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr(solver, "MOST_STEPS", 2)
    d = planted.design()
    with pytest.raises(RunError, match="did not converge"):
        tasks.cross_validate(planted.vectors(d), d, Recipe(), 4, [0])


def test_batch_size_changes_nothing(monkeypatch):
    d = ragged(2)
    values = planted.vectors(d, signal=1)
    together = tasks.cross_validate(values, d, Recipe(), 4, [0, 1])
    monkeypatch.setattr("deceptray.probe.fitting.BATCH_CELLS", 200)
    monkeypatch.setattr("deceptray.probe.vectors.BLOCK_CELLS", 500)
    monkeypatch.setattr(solver, "CELLS_IN_CACHE", 1)
    for name, scores in tasks.cross_validate(values, d, Recipe(), 4, [0, 1]).items():
        np.testing.assert_allclose(scores, together[name], atol=1e-3)


def test_held_out_labels_and_rows_do_not_reach_a_strict_fit():
    d = planted.design()
    values, held = planted.vectors(d, signal=1), Trials.of(d, 8, [0]).fold[0] == 0
    watched = d.speaker == d.speaker[held][0]
    changed = values + 5 * (held & ~watched)[:, None] * planted.vectors(d, seed=9)
    flipped = replace(d, is_lie=d.is_lie ^ (held & ~watched))

    def scores(values, d, strict):
        found = tasks.cross_validate(values, d, Recipe(strict=strict), 8, [0])
        return np.r_[found["A"][0, watched], found["C"][0, watched[d.pairs().first]]]

    np.testing.assert_allclose(scores(changed, flipped, True), scores(values, d, True), atol=1e-3)
    assert np.abs(scores(changed, flipped, False) - scores(values, d, False)).max() > 0.05


def test_a_planted_signal_is_found():
    d = planted.design(100)
    assert min(accuracies(planted.vectors(d, signal=4), d).values()) > 0.9


def test_opposed_topics_put_c_above_b_with_a_negative_coefficient():
    d = planted.design(80)
    rng = np.random.default_rng(0)
    # True praise > false praise > false blame > true blame, along a direction that is partly the speaker's own.
    warmth = np.array([[1.5, 0.5], [-1.5, -0.5]])[d.topic, d.is_lie.astype(int)]
    own = rng.normal(size=32) * 0.4 + rng.normal(size=(80, 32))
    values = planted.vectors(d, speaker=1) + warmth[:, None] * own[d.speaker]
    found = accuracies(values, d)
    assert found["C"] > found["B"] + 0.05 and found["B"] > found["A"]
    coefficients = tasks.cross_validate(values, d, Recipe(), 8, [0])["coefficients"]
    assert (coefficients[:, 0, 1] < 0).all() and (coefficients[:, 1, 0] < 0).all()


@pytest.mark.parametrize("strict", [True, False])
def test_shuffled_labels_and_speaker_features_score_at_chance(strict):
    d = planted.design(400)
    shuffled = replace(d, is_lie=labellings(d, [1], by_topic=True)[0].is_lie)
    for found in (
        accuracies(planted.vectors(d, signal=4), shuffled, strict=strict),
        accuracies(planted.vectors(d, speaker=20), d, strict=strict),
    ):
        assert all(abs(accuracy - 0.5) < 0.06 for accuracy in found.values()), found


def test_speakers_who_always_lie_cannot_be_recognised():
    d = planted.design(300, topics=1, each=3)
    d = replace(d, is_lie=d.speaker % 2 == 0)
    values = planted.vectors(d, width=400, speaker=5)
    assert abs(accuracies(values, d, conditions=("A",))["A"] - 0.5) < 0.08
    assert accuracies(values, replace(d, group=np.arange(len(values))), conditions=("A",))["A"] > 0.95


@pytest.mark.parametrize("pairs", ["difference", "scores"])
def test_identical_texts_tie_whatever_their_rounding(pairs):
    d = planted.design(30)
    text = d.text.copy()
    text[1] = text[0]
    d = replace(d, text=text)
    found = tasks.cross_validate(planted.vectors(d, signal=2), d, Recipe(pairs=pairs), 4, [0])
    assert found["B"][0, 0] == found["C"][0, 0] == 0 and found["B"][0, 1:].all()


def test_b_can_be_the_difference_of_a_scores():
    d = planted.design()
    found = tasks.cross_validate(planted.vectors(d, signal=1), d, Recipe(pairs="scores"), 4, [0])
    np.testing.assert_allclose(found["B"], found["A"][:, d.is_lie] - found["A"][:, ~d.is_lie])
