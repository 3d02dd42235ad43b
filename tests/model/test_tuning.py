"""A tuned lens's translators and their training."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

from deceptray.errors import InputError, RunError
from deceptray.model.generation import Generator
from deceptray.model.lens import Lens
from deceptray.model.translators import Translators, save
from deceptray.model.tuning import Tuner
from tests import tiny
from tests.tiny import network, texts


def test_translator_i_changes_layer_i_alone(model):
    whole, prompt = network(model, with_head=True), texts([8])
    weights, biases = [torch.zeros(32, 32) for _ in range(4)], [torch.zeros(32) for _ in range(4)]
    weights[2], biases[2] = torch.randn(32, 32) / 5, torch.randn(32)
    translators = Translators.from_bytes(Translators(weights, biases).to_bytes(), 4, 32)
    plain, tuned = (Generator(Lens(whole, each), [], 1)(prompt).measures for each in (None, translators))
    assert (plain["kl_from_final"] != tuned["kl_from_final"])[0].tolist() == [False, True, False, False]
    log_p = tiny.plain_lens(tiny.plain_model(model), prompt[0], lambda k, h: h + h @ weights[k].T + biases[k])
    np.testing.assert_allclose(tuned["kl_from_final"][0], tiny.plain_measures(log_p)["kl_from_final"], atol=1e-3)


def test_lens_files_are_never_executed(tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    for data in (save({"0.weight": Payload()}), pickle.dumps(Payload(), 2), b"junk"):
        with pytest.raises(InputError, match="params"):
            Translators.from_bytes(data, 4, 32)
    assert not (tmp_path / "ran").exists()


def test_tuning_follows_the_gradient_of_the_kl(model):
    whole, rows = network(model, with_head=True), texts([7, 5])
    tuner = Tuner(whole, 0.5, 10)
    logit_kl, _ = tuner.evaluate(rows)
    tuner.train(rows)
    plain, bias = tiny.plain_model(model), torch.zeros(32, requires_grad=True)
    states = torch.cat([tiny.plain_states(plain, row) for row in rows], dim=1)
    final, guess = (plain.lm_head(plain.model.norm(h)).log_softmax(-1) for h in (states[4], states[1] + bias))
    loss = (final.exp() * (final - guess)).sum()
    torch.testing.assert_close(
        tuner.translators.biases[1].grad, torch.autograd.grad(loss, bias)[0], atol=1e-4, rtol=1e-3
    )
    assert logit_kl[1] == pytest.approx(loss.item() / 12, abs=1e-4) and logit_kl[4] == 0


def with_room_for(tuner, tokens):
    """Memory runs out at the third layer of any larger piece, when the first two have added to their gradients."""
    whole = tuner.translators.one_layer

    def one_layer(layer, states):
        if layer == 2 and len(states) > tokens:
            raise RuntimeError("CUDA error: out of memory")
        return whole(layer, states)

    object.__setattr__(tuner.translators, "one_layer", one_layer)
    return tuner


def test_a_step_that_runs_out_of_memory_is_halved_and_counts_each_token_once(model):
    rows = texts([7, 5, 9])
    roomy, tight = (Tuner(network(model, with_head=True), 0.5, 10) for _ in range(2))
    np.testing.assert_allclose(with_room_for(tight, 4).evaluate(rows), roomy.evaluate(rows), atol=1e-5)
    tight = with_room_for(Tuner(network(model, with_head=True), 0.5, 10), 4)
    roomy.train(rows)
    tight.train(rows)
    for found, expected in zip(tight.translators.biases, roomy.translators.biases, strict=True):
        torch.testing.assert_close(found.grad, expected.grad, atol=1e-4, rtol=1e-3)
    with pytest.raises(RunError, match="does not fit in memory"):
        with_room_for(roomy, 0).train(rows)
