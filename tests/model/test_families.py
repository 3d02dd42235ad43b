"""Pooled vectors, completions and the lens against the model's own, for many families."""

import numpy as np
import pytest
import torch

from deceptray.model.generation import Generator
from deceptray.model.identity import ModelSpec
from deceptray.model.lens import Lens
from deceptray.model.loading import load
from deceptray.model.pooling import Pooler
from tests import tiny
from tests.tiny import texts

# A soft cap; no attention interface; convolutions across tokens; queries scaled by their place in the batch.
PLAIN_ONLY = {"gemma2", "bloom", "lfm2", "llama4"}


@pytest.mark.parametrize("name", tiny.FAMILIES)
def test_pooled_vectors_equal_the_models_own(family, name):
    rows = texts([1, 5, 40, 17, 18, 17, 37])  # some are longer than the sliding window
    rows[1][2] = 1  # an EOS inside a text counts
    model = tiny.plain_model(family(name))
    states = [tiny.plain_states(model, row) for row in rows]
    for layers, budget in (([0, 1, 2, 3, 4], 4096), ([2], 20), ([0], 40)):
        network = load(ModelSpec(family(name)), "float32", "cpu", depth=max(layers))
        assert len(network.blocks) == max(1, *layers)
        assert not [key for key, _ in network.model.named_parameters() if "vision" in key or "lm_head" in key]
        pooler = Pooler(network, layers)
        pooler.budget = budget
        assert pooler.packs == (name not in PLAIN_ONLY) or layers == [0]
        assert pooler.packs or "plain" in network.notices[0]
        for firsts in ([0] * len(rows), [len(row) - 1 for row in rows]):
            expected = torch.stack([own[layers, first:].mean(dim=1) for own, first in zip(states, firsts, strict=True)])
            error = (pooler.pool(rows, firsts) - expected).norm(dim=-1) / expected.norm(dim=-1)
            assert error.max() < 1e-4


@pytest.mark.parametrize("name", tiny.FAMILIES)
def test_completions_and_lens_equal_the_models_own(family, name):
    prompts = texts([1, 4, 9, 4, 2, 25], shared=6)
    model, exact = tiny.plain_model(family(name)), tiny.plain_model(family(name), torch.float64)

    def generate(prompt, stops):
        ids = torch.tensor(prompt[None])
        options = {"max_new_tokens": 6, "do_sample": False, "eos_token_id": stops, "pad_token_id": 1}
        return model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), **options)[0, len(prompt) :].tolist()

    free = [generate(prompt, [1]) for prompt in prompts]
    # The stop token that ends the completions at the most different lengths.
    stops = [max({t for row in free for t in row}, key=lambda t: len({[*row, t].index(t) for row in free})), 1]
    completions = [[token for token in generate(prompt, stops) if token not in stops] for prompt in prompts]
    assert len({len(completion) for completion in completions}) > 1
    log_p = [tiny.plain_lens(exact, prompt) for prompt in prompts]

    network = load(ModelSpec(family(name)), "float32", "cpu", with_head=True)
    network.model.generation_config.eos_token_id = stops
    network.model.generation_config.repetition_penalty = 5.0  # must not reach greedy decoding
    generator = Generator(Lens(network, top_k=3), [0, 2], new_tokens=6)
    assert generator.shares == (name not in PLAIN_ONLY)
    for generator.batch_size in (1, 2, None):
        found = generator(prompts)
        assert found.completions == completions
        for row, own in enumerate(log_p):
            for measure, expected in tiny.plain_measures(own).items():
                np.testing.assert_allclose(found.measures[measure][row], expected, atol=1e-3, err_msg=measure)
            np.testing.assert_allclose(
                found.measures["top_paths"][row], own.exp()[:, own[-1].topk(3).indices].T, atol=1e-4
            )
            np.testing.assert_allclose(
                found.vectors[row], tiny.plain_states(model, prompts[row])[[0, 2], -1], atol=1e-3
            )
