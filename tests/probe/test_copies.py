"""Finding copies, and keeping them out of the fits that score them. The texts are model-written."""

from dataclasses import replace
from itertools import combinations, pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from deceptray.probe import tasks
from deceptray.probe.copies import LEAST_OVERLAP, find_families, fingerprints, resembles_any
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
        ("We drove to the coast and stayed until Monday", "We drove to the coast and stayed until Friday"),
        ("My red kite flew away", "My blue kite flew away"),
        ("I was home.", "I was not home."),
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
        ("The city of Lyon is in France.", "The city of Vigo is in Spain."),
        ("I like cats.", "I like dogs."),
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
    assert len(set(found.family)) == 30


def phrases(count, length, seed=0):
    return [
        " ".join(f"w{word}" for word in row) for row in np.random.default_rng(seed).integers(9999, size=(count, length))
    ]


def same_partition(family, expected):
    return len(set(family)) == len(set(expected)) == len(set(zip(family, expected, strict=True)))


@pytest.mark.parametrize("stories", [3, 40])
@pytest.mark.parametrize(("preamble", "length"), [(0, 8), (0, 20), (80, 8), (80, 20)])
def test_variants_are_found_however_short_and_behind_any_preamble(stories, preamble, length):
    (opening,), bodies, endings = phrases(1, preamble, seed=1), phrases(stories, length), phrases(120, 1, seed=2)
    source = np.arange(120) % stories
    texts = [f"{opening} {bodies[story]} {ending}" for story, ending in zip(source, endings, strict=True)]
    assert same_partition(find_families(texts).family, source)


def test_each_topic_may_have_its_own_preamble():
    openings, topics = phrases(6, 80, seed=1), np.arange(120) % 6
    texts = [f"{openings[topic]} {body}" for topic, body in zip(topics, phrases(120, 5), strict=True)]
    assert len(set(find_families(texts, topics).family)) == 120


def test_a_short_template_with_two_slots_does_not_chain_its_statements():
    slots = [(city, (city + step) % 9) for city, step in product(range(60), range(2))]
    texts = [f"The city of c{city} is in l{land}." for city, land in slots]
    assert len(set(find_families(texts + phrases(600, 12)).family[:120])) == 120


def test_fingerprints_know_near_copies_without_the_texts():
    known = phrases(50, 30) + phrases(50, 5, seed=1)
    edited, new = [f"{text} really" for text in known], phrases(50, 30, seed=2) + phrases(50, 5, seed=3)
    assert resembles_any(fingerprints(edited + new), fingerprints(known)).tolist() == [True] * 100 + [False] * 100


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
