"""Projections through oneDNN against plain transformers."""

import pytest
import torch

from deceptray.model import onednn
from deceptray.model.generation import Generator
from deceptray.model.identity import ModelSpec
from deceptray.model.lens import Lens
from deceptray.model.loading import load
from deceptray.model.pooling import Pooler
from tests import tiny
from tests.tiny import texts


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this build of torch has no oneDNN")
@pytest.mark.parametrize("name", ["llama", "qwen2", "gemma2", "mixtral"])
def test_the_lens_through_onednn_equals_the_plain_lens(family, name):
    network = load(ModelSpec(family(name)), "float32", "cpu", with_head=True)
    onednn.use_for_projections(network)
    onednn.use_for_head(network)
    prompts = texts([5, 9], shared=4)
    measures = Generator(Lens(network), [2], new_tokens=1)(prompts).measures
    for prompt, entropy in zip(prompts, measures["entropy"], strict=True):
        expected = tiny.plain_measures(tiny.plain_lens(tiny.plain_model(family(name)), prompt))["entropy"]
        torch.testing.assert_close(entropy.double(), expected, atol=1e-3, rtol=0)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this build of torch has no oneDNN")
@pytest.mark.parametrize("shared", [0, 20])
def test_pooling_in_two_lanes_through_onednn_equals_plain_transformers(model, monkeypatch, shared):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    network = load(ModelSpec(model), "float32", "cpu", with_head=True)  # as a model with an adapter is
    onednn.use_for_projections(network)
    pooler, rows, plain = Pooler(network, [3]), texts([5, 9, 7, 12], shared), tiny.plain_model(model)
    pooler.budget = 12
    expected = torch.stack([tiny.plain_states(plain, row)[3].mean(dim=0) for row in rows])
    torch.testing.assert_close(pooler.pool(rows, [0] * 4)[:, 0], expected, atol=1e-4, rtol=1e-4)
    assert not network.notices
