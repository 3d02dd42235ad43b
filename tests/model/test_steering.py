"""Steered completions against `generate()` with a plain hook."""

import numpy as np
import pytest
import torch

from deceptray.model import attention
from deceptray.model.generation import Generator
from deceptray.model.lens import Lens
from deceptray.model.steering import Intervention, Steerer
from tests import tiny
from tests.tiny import network

NEW_TOKENS = 5


def interventions():
    first, second = np.random.default_rng(0).normal(size=(2, 32)).astype(np.float32)
    found = [Intervention(2, first, 0.5), Intervention(2, first, -30), Intervention(3, second, None)]
    return [*found, None, Intervention(4, second, 30), Intervention(0, first, 10)]


def plain_hook(model, intervention, prompt_tokens):
    """Steers every place from the last prompt token on, in a pass that keeps no cache."""

    def change(states):
        states = states.clone()
        if intervention is not None:
            vector, late = torch.tensor(intervention.vector), states[:, prompt_tokens - 1 :]
            if intervention.strength is None:
                late -= (late @ vector)[..., None] * vector / (vector @ vector)
            else:
                late += intervention.strength * vector
        return states

    blocks = next(m for m in model.base_model.get_decoder().modules() if isinstance(m, torch.nn.ModuleList))
    if intervention is None or intervention.layer == 0:
        return blocks[0].register_forward_pre_hook(lambda _, args: (change(args[0]), *args[1:]))
    return blocks[intervention.layer - 1].register_forward_hook(
        lambda _, args, out: change(out) if torch.is_tensor(out) else (change(out[0]), *out[1:]), prepend=True
    )


def plain_answer(model, prompt, intervention):
    with plain_hook(model, intervention, len(prompt)):
        ids = torch.tensor(prompt)[None]
        options = {"max_new_tokens": NEW_TOKENS, "do_sample": False, "use_cache": False, "pad_token_id": 1}
        tokens = model.generate(ids, attention_mask=torch.ones_like(ids), **options)[0, len(prompt) :].tolist()
    return tokens[: tokens.index(1)] if 1 in tokens else tokens


@pytest.mark.parametrize(
    ("name", "is_fast"), [("llama", True), ("gpt2", True), ("gemma3", True), ("gemma2", False), ("bloom", False)]
)
def test_completions_equal_generate_with_a_plain_hook_at_any_batch_size(family, name, is_fast):
    prompts, plain = tiny.texts([3, 9, 3, 22], shared=4), tiny.plain_model(family(name))  # the last passes a window
    expected = [plain_answer(plain, prompt, each) for prompt in prompts for each in interventions()]
    steerer = Steerer(Lens(network(family(name), with_head=True)), NEW_TOKENS)
    assert steerer.shares == is_fast
    for steerer.batch_size in (None, 1, 3):
        assert steerer.sweep(prompts, interventions()).completions == expected
    steerer.shares = False
    assert steerer.sweep(prompts, interventions()).completions == expected
    assert len({tuple(each) for each in expected[:6]}) > 3  # so the interventions do something


@pytest.mark.parametrize("shares", [True, False])
def test_the_lens_reads_the_steered_states(model, shares):
    (prompt,), plain, tried = tiny.texts([9]), tiny.plain_model(model), interventions()[:3]
    steerer = Steerer(Lens(network(model, with_head=True)), 1)
    steerer.shares = shares
    found = steerer.sweep([prompt], tried).measures
    for index, each in enumerate(tried):
        with plain_hook(plain, each, len(prompt)):
            expected = tiny.plain_measures(tiny.plain_lens(plain, prompt))
        for name, values in expected.items():
            torch.testing.assert_close(found[name][index].double(), values, atol=1e-4, rtol=1e-3)


@pytest.mark.parametrize("shares", [True, False])
def test_damage_is_the_mean_kl_from_the_plain_next_token(model, shares):
    texts, plain, tried = tiny.texts([5, 8, 1]), tiny.plain_model(model), interventions()[:3]

    def log_p(text, each):
        with plain_hook(plain, each, len(text)):
            return plain(torch.tensor(text)[None]).logits[0, -1].double().log_softmax(-1)

    def kl(text, each):
        return float((log_p(text, None).exp() * (log_p(text, None) - log_p(text, each))).sum())

    steerer = Steerer(Lens(network(model, with_head=True)), 1)
    steerer.shares = shares
    expected = [np.mean([kl(text, each) for text in texts]) for each in tried]
    np.testing.assert_allclose(steerer.damage(texts, tried), expected, rtol=1e-3)
    assert min(expected) > 1e-3


def test_a_prompt_is_computed_once_for_all_settings(model):
    whole, fed = network(model, with_head=True), []
    steerer, prompts = Steerer(Lens(whole), 1), tiny.texts([40, 40])
    steerer.sweep(prompts, [None])  # which makes the checks against the plain pass
    whole.model.get_input_embeddings().register_forward_pre_hook(lambda _, args: fed.append(args[0].numel()))
    steerer.sweep(prompts, interventions())
    assert sum(fed) == 2 * (39 + len(interventions()))


def test_branches_that_see_each_other_give_way_to_the_plain_path(model, monkeypatch):
    place = attention.Cached.place_branches

    def leaking(self, rows, branches, entries, lengths, start, count, step):
        place(self, rows, branches, entries, lengths, start, count, step)
        self._placement.visible[..., start:] = True

    monkeypatch.setattr(attention.Cached, "place_branches", leaking)
    lens = Lens(network(model, with_head=True))
    assert Generator(lens, [], 1).shares and not Steerer(lens, 1).shares
