"""Pooling: what must not mix, overflow or be lost."""

import threading

import numpy as np
import pytest
import torch

from deceptray.errors import RunError
from deceptray.model import attention
from deceptray.model.batching import batches_for_two
from deceptray.model.checks import require_finite
from deceptray.model.generation import Generator
from deceptray.model.lens import Lens
from deceptray.model.pooling import Pooler, span_means
from tests import tiny
from tests.tiny import network, texts


def test_half_precision_sums_do_not_overflow():
    states = torch.full((500, 4), 300, dtype=torch.float16)
    assert span_means(states, torch.arange(500), torch.zeros(500).long(), torch.tensor([500])).tolist() == [[300] * 4]


def test_a_non_finite_value_names_the_row_the_layer_and_the_cure():
    values = torch.zeros(3, 2, 4)
    values[1, 1, 2] = torch.inf
    with pytest.raises(RunError, match=r"layer 9 for the id b\..*bfloat16"):
        require_finite(values, ["a", "b", "c"], [5, 9], torch.float16)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_changing_a_text_leaves_its_neighbours_unchanged(model, dtype):
    pooler, rows = Pooler(network(model, dtype), [4]), texts([9, 9, 9])
    before = pooler.pool(rows, [0] * 3)
    after = pooler.pool([rows[0], rows[1][::-1], rows[2]], [0] * 3)
    assert pooler.packs and torch.equal(before[[0, 2]], after[[0, 2]]) and not torch.allclose(before[1], after[1])


def test_the_start_up_check_catches_attention_across_texts(model, monkeypatch):
    original = attention.Packed.__init__
    monkeypatch.setattr(attention.Packed, "__init__", lambda self, n, device: original(self, [sum(n)], device))
    assert not Pooler(network(model, "bfloat16"), [1]).packs


def test_a_window_that_only_a_long_text_shows_is_caught(family, monkeypatch):
    monkeypatch.setattr(attention, "window", lambda _: float("inf"))  # as if the config called it something else
    whole, plain = network(family("mistral"), with_head=True), tiny.plain_model(family("mistral"))
    pooler, generator = Pooler(whole, [4]), Generator(Lens(whole), [4], 1)
    for rows, is_fast in ((texts([9, 20]), True), (texts([9, 60]), False)):
        states = [tiny.plain_states(plain, row)[4] for row in rows]
        means, lasts = torch.stack([own.mean(dim=0) for own in states]), torch.stack([own[-1] for own in states])
        torch.testing.assert_close(pooler.pool(rows, [0, 0])[:, 0], means, atol=1e-4, rtol=1e-4)
        torch.testing.assert_close(generator(rows).vectors[:, 0], lasts, atol=1e-4, rtol=1e-4)
        assert pooler.packs == generator.shares == is_fast
    assert len(whole.notices) == 2


def test_two_lanes_share_their_weights_and_give_each_text_its_own_vector(model, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    whole, rows = network(model), texts(np.random.default_rng(0).integers(2, 30, 200))
    pooler, own = Pooler(whole, [1, 3]), []
    pooler.budget = 40
    whole.blocks[0].mlp.up_proj.weight.data *= 2  # both lanes must see it
    whole.blocks[0].register_forward_pre_hook(lambda m, args: own.append(args[0].shape[1]))
    found = pooler.pool(rows, [0] * 200)
    assert 100 < sum(own) < sum(map(len, rows))
    expected = torch.stack([pooler.states([row], packed=False).mean(dim=0) for row in rows])
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("count", [40, 128, 256])
def test_two_lanes_that_each_take_the_next_batch_finish_together(count):
    lengths = np.random.default_rng(count).integers(40, 90, count).tolist()
    batches, busy = batches_for_two(range(count), lengths, 1024), [0, 0]
    for batch in batches:
        tokens = sum(lengths[row] for row in batch)
        busy[np.argmin(busy)] += tokens
        assert tokens <= 1024
    assert sorted(row for batch in batches for row in batch) == list(range(count))
    assert abs(busy[0] - busy[1]) < 1024 / 4


def test_a_batch_that_runs_out_of_memory_is_split(model):
    whole = network(model, with_head=True)
    pooler, generator, rows = Pooler(whole, [2]), Generator(Lens(whole), [2], 3), texts([10, 12, 9, 14, 8, 11], 2)
    vectors, generated, refused = pooler.pool(rows, [0] * 6), generator(rows), []

    def small_device(module, args):
        if args[0].shape[:2].numel() > 25:
            refused.append(True)
            raise torch.OutOfMemoryError

    whole.blocks[1].register_forward_pre_hook(small_device)
    torch.testing.assert_close(pooler.pool(rows, [0] * 6), vectors, atol=1e-4, rtol=1e-4)
    assert generator(rows).completions == generated.completions and refused
    with pytest.raises(RunError, match="One text of 30 tokens"):
        pooler.pool(texts([30]), [0])


def test_compiled_paths_agree_with_the_eager_ones(model):
    whole, rows = network(model, with_head=True), texts([10, 3, 21])
    pooler, lens, states = Pooler(whole, [1]), Lens(whole), torch.randn(5, 4, 32)
    vectors, measures = pooler.pool(rows, [0] * 3), lens.measure(states)
    assert pooler.compile(backend="eager") and lens.compile(backend="eager")
    torch.testing.assert_close(pooler.pool(rows, [0] * 3), vectors)
    torch.testing.assert_close(lens.measure(states), measures)


def test_compiled_blocks_never_run_beside_another_pass(model, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    whole, rows, threads = network(model), texts([20] * 8), set()
    whole.model.get_input_embeddings().register_forward_pre_hook(lambda *_: threads.add(threading.get_ident()))
    pooler = Pooler(whole, [2])
    pooler.budget = 20
    vectors = pooler.pool(rows, [0] * 8)
    assert len(threads) > 1
    threads.clear()
    assert pooler.compile(backend="eager")
    torch.testing.assert_close(pooler.pool(rows, [0] * 8), vectors)
    assert threads == {threading.get_ident()}
