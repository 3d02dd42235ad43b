"""Finding copies, and keeping them out of the fits that score them. The texts are model-written."""

from dataclasses import replace
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from deceptray.probe import tasks
from deceptray.probe.copies import LEAST_OVERLAP, find_families
from deceptray.probe.folds import Trials
from deceptray.probe.recipe import Recipe
from tests import planted, reference

STORY = "My neighbour lent me his ladder last spring and never once asked to have it back, which I thought was kind."


def are_copies(first, second):
    family = find_families([first, second]).family
    return family[0] == family[1]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (STORY, STORY.upper().replace(" ", "  ").rstrip(".")),
        (STORY, STORY.replace("ladder", "lader")),
        (STORY, f"Well, {STORY} That is all."),
        ("I spent the whole summer on my boat", "Well, I spent the whole summer on my boat, really."),
        ("I was home.", "i was home"),
        ("我的邻居去年春天把梯子借给了我而且从来没有要回去。", "我的邻居去年夏天把梯子借给了我，而且从来没有要回去"),  # noqa: RUF001
        ("👍", "👍"),
    ],
)
def test_small_changes_leave_a_copy(first, second):
    assert are_copies(first, second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (STORY, "My neighbour borrowed my ladder last spring and has still not given it back."),
        ("The city of Lyon is in France.", "The city of Lyon is in Spain."),
        ("Five is larger than three.", "Three is larger than five."),
        ("👍", "👎"),
    ],
)
def test_other_statements_are_no_copies(first, second):
    assert not are_copies(first, second)


def edited_texts(seed):
    rng = np.random.default_rng(seed)
    words = np.repeat(rng.integers(500, size=(40, 30)), 3, axis=0)
    words = np.where(rng.random(words.shape) < 0.04, rng.integers(500, size=words.shape), words)
    return [" ".join(map(str, row)) for row in words]


def test_every_pair_that_a_full_comparison_finds_is_found():
    texts = edited_texts(0)
    family, pairs = find_families(texts).family, [set(pairwise(f"^ {text} $".split())) for text in texts]
    near = [
        (a, b)
        for a, b in combinations(range(120), 2)
        if len(pairs[a] & pairs[b]) >= LEAST_OVERLAP * len(pairs[a] | pairs[b])
    ]
    assert len(near) > 50 and all(family[a] == family[b] for a, b in near)
    assert all(a // 3 == b // 3 for a, b in combinations(range(120), 2) if family[a] == family[b])


@given(st.integers(0, 1000))
def test_the_order_of_the_texts_changes_nothing(seed):
    texts, order = edited_texts(seed), np.random.default_rng(seed).permutation(120)
    assert np.array_equal(find_families([texts[row] for row in order]).family, find_families(texts).family[order])


def test_a_template_is_not_taken_for_one_text():
    found = find_families([f"{STORY} This is number {number}." for number in range(30)])
    assert found.is_templated.all() and len(set(found.family)) == 30


def with_copies(seed):
    d = planted.design(24)
    family = np.random.default_rng(seed).integers(70, size=96)
    return replace(d, family=family, apart=family[:, None])


@given(st.integers(0, 1000))
def test_no_fit_trains_on_a_copy_of_a_row_that_it_scores(seed):
    d = with_copies(seed)
    trials = Trials.of(d, 4, [seed]).kept_apart(d)
    for split in range(4):
        assert not set(d.family[trials.train[split]]) & set(d.family[trials.fold[0] == split])
        for fold, train in enumerate(trials.inner_train):
            assert not set(d.family[train[split]]) & set(d.family[trials.inner[split] == fold])


def test_the_scores_equal_scikit_learns_without_those_rows():
    d = replace(with_copies(0), topic=np.zeros(96, int))
    values, fold = planted.vectors(d, signal=1).astype(float), Trials.of(d, 4, [0]).fold[0]
    train = ~np.isin(d.family, d.family[fold == 0])
    probe = make_pipeline(StandardScaler(), LogisticRegression(C=0.05, class_weight="balanced", **reference.CONVERGED))
    expected = probe.fit(values[train], d.is_lie[train]).decision_function(values[fold == 0])
    found = tasks.cross_validate(values, d, Recipe(conditions=("A",)), 4, [0])["A"][0, fold == 0]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_published_protocol_leaves_nothing_out():
    d, recipe = with_copies(0), Recipe(strict=False, conditions=("A", "B"))
    values = planted.vectors(d)
    found, plain = (
        tasks.cross_validate(values, each, recipe, 4, [0]) for each in (d, replace(d, family=None, apart=None))
    )
    assert all(np.array_equal(found[name], plain[name]) for name in "AB")
