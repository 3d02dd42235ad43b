"""Pooling texts that begin alike: the same vectors as plain transformers, from fewer tokens."""

import hypothesis
import numpy as np
import pytest
import torch
from hypothesis import strategies as st

from deceptray.model import beginnings
from deceptray.model.pooling import Pooler
from tests import tiny
from tests.tiny import network


def logs(seed=0, count=14):
    """Each text goes on from a part of an earlier one. One is a copy, and one is another's beginning."""
    rng = np.random.default_rng(seed)
    texts = [rng.integers(2, tiny.VOCABULARY, 14)]
    for _ in range(count):
        earlier = texts[rng.integers(len(texts))]
        texts.append(np.r_[earlier[: rng.integers(6, 15)], rng.integers(2, tiny.VOCABULARY, rng.integers(1, 8))])
    return [*texts, texts[3], texts[0][:5]]


def plain_means(folder, texts, places, layers):
    plain = tiny.plain_model(folder)
    return torch.stack(
        [tiny.plain_states(plain, t)[layers][:, p].mean(dim=1) for t, p in zip(texts, places, strict=True)]
    )


@pytest.mark.parametrize("name", ["llama", "gpt2", "ministral3", "gemma3", "mixtral", "lfm2"])
def test_shared_beginnings_give_the_plain_vectors(family, name):
    texts, pooler = logs(), Pooler(network(family(name)), [0, 2, 4])
    pooler.budget = 16  # so that beginnings are carried from pass to pass
    expected = plain_means(family(name), texts, [slice(None)] * len(texts), [0, 2, 4])
    torch.testing.assert_close(pooler.pool(texts, [0] * len(texts)), expected, atol=1e-4, rtol=1e-4)
    assert (pooler.packs and pooler.shares) == (name != "lfm2")  # whose convolutions would mix the texts


@hypothesis.settings(max_examples=15)
@hypothesis.given(seed=st.integers(0, 1000), budget=st.integers(1, 200), queries=st.integers(1, 9))
def test_any_span_and_budget_give_the_plain_vectors(model, seed, budget, queries):
    texts, rng = logs(seed, count=6), np.random.default_rng(seed)
    places = [np.unique(rng.integers(len(text), size=3)) for text in texts]
    pooler = Pooler(network(model), [3])
    pooler.budget = budget
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(beginnings, "QUERIES_AT_ONCE", queries)
        found = pooler.pool(texts, places)
        each = pooler.each_token(texts, places, lambda _, states: states)
    expected = plain_means(model, texts, places, [3])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(torch.stack([own.mean(dim=0) for own in each]), expected, atol=1e-4, rtol=1e-4)
    assert pooler.packs and pooler.shares and list(map(len, each)) == list(map(len, places))


def tokens_fed(model, texts):
    whole, fed = network(model), []
    whole.model.get_input_embeddings().register_forward_pre_hook(lambda _, args: fed.append(args[0].numel()))
    pooler = Pooler(whole, [2])
    pooler.pool(texts, [0] * len(texts))  # which makes the checks against the plain pass
    fed.clear()
    pooler.pool(texts, [0] * len(texts))
    return sum(fed)


def test_a_shared_beginning_is_computed_once_in_each_lane(model):
    assert tokens_fed(model, tiny.texts([30] * 20, shared=200)) <= 2 * 200 + 20 * 30


def test_texts_that_share_little_are_packed_whole(model):
    assert tokens_fed(model, tiny.texts([30] * 20, shared=2)) == 20 * 32


def test_sharing_that_goes_wrong_gives_way_to_packing(model, monkeypatch):
    attend = beginnings._attend_from_the_end
    monkeypatch.setattr(beginnings, "_attend_from_the_end", lambda q, k, v, scale: attend(q, k, 2 * v, scale))
    texts, whole = logs(), network(model)
    pooler = Pooler(whole, [4])
    expected = plain_means(model, texts, [slice(None)] * len(texts), [4])
    torch.testing.assert_close(pooler.pool(texts, [0] * len(texts)), expected, atol=1e-4, rtol=1e-4)
    assert pooler.packs and not pooler.shares and "Sharing beginnings does not fit" in whole.notices[0]
