"""Sampled answers follow plain transformers' probabilities, and depend only on the seed, the name and the number."""

from collections import Counter

import numpy as np
import pytest
import torch
from scipy import stats

import deceptray
from deceptray.errors import InputError, RunError
from deceptray.model import sequences
from deceptray.model.drawing import draw, gumbel_noise, sample_keys
from deceptray.model.lens import Lens
from deceptray.model.sampling import Sampler
from tests import tiny


def sampler_of(folder, new_tokens, stops=()):
    return Sampler(Lens(tiny.network(folder, with_head=True)), new_tokens, stops)


def keys_for(prompts, samples, seed=0):
    return sample_keys(seed, [str(row) for row in range(len(prompts))], range(samples))


def p_value(counts, probabilities):
    """Of a chi-squared test in which the rare outcomes count as one."""
    expected = probabilities * counts.sum()
    common = expected >= 5
    observed, expected = (np.r_[each[common], each[~common].sum()] for each in (counts, expected))
    return stats.chisquare(observed[expected > 0], expected[expected > 0]).pvalue


def plain_probabilities(plain, tokens, temperature):
    return (plain(torch.tensor([list(tokens)])).logits[0, -1].double() / temperature).softmax(-1).numpy()


def test_the_noise_is_splitmix64s():
    first_outputs = np.array([6457827717110365317, 3203168211198807973, 9817491932198370423], np.uint64)  # of 1234567
    uniform = (-(-gumbel_noise(torch.tensor([1234567]), 0, 3)[0]).exp()).exp()
    np.testing.assert_allclose(uniform, first_outputs / 2.0**64, rtol=1e-12)


@pytest.mark.parametrize("temperature", [1.0, 0.5])
def test_first_and_second_tokens_follow_plain_transformers(model, temperature):
    plain, (prompt,) = tiny.plain_model(model), tiny.texts([9])
    names = [str(row) for row in range(250)]
    by_prompt = sampler_of(model, 2).sample([prompt] * len(names), sample_keys(0, names, range(32)), temperature)
    answers = [answer for own in by_prompt for answer in own]
    stop = plain.generation_config.eos_token_id
    firsts = np.bincount([[*answer, stop][0] for answer in answers], minlength=tiny.VOCABULARY)
    assert p_value(firsts, plain_probabilities(plain, prompt, temperature)) > 0.01
    assert p_value(firsts, plain_probabilities(plain, prompt, temperature * 1.25)) < 1e-6

    # Whatever the first token, the second one's place in its own distribution is uniform.
    rng, places = np.random.default_rng(0), []
    for first, _ in Counter(answer[0] for answer in answers if answer).most_common(30):
        probabilities = plain_probabilities(plain, [*prompt, first], temperature)
        for second in ([*answer, stop][1] for answer in answers if answer[:1] == [first]):
            own = probabilities[second]
            places.append(probabilities[probabilities < own].sum() + rng.random() * own)
    assert len(places) > 1000 and stats.kstest(places, "uniform").pvalue > 0.01


@pytest.mark.parametrize("family", ["llama", "gpt2", "mistral", "lfm2"])
def test_each_sample_is_the_one_that_plain_passes_give(tmp_path, family, monkeypatch):
    """A low temperature makes answers share their beginnings. The last two families take the plain path."""
    monkeypatch.setattr(sequences, "MOST_TOKENS_AT_ONCE", 7)
    folder = tiny.save(tmp_path, family)
    plain, sampler = tiny.plain_model(folder), sampler_of(folder, 4, stops=range(2, 40))
    first, second = tiny.texts([20, 5], shared=3)
    prompts = [first, second, np.r_[first[:15], 50, 51], first[:12], first]
    keys = keys_for(prompts, 5)
    found = sampler.sample(prompts, keys, 0.2)
    for prompt, own_keys, answers in zip(prompts, keys, found, strict=True):
        for key, answer in zip(own_keys, answers, strict=True):
            expected = []
            for step in range(4):
                logits = plain(torch.tensor([[*prompt, *expected]])).logits[:, -1]
                token = int(draw(logits, torch.tensor([0]), torch.tensor([key]), step, 0.2))
                if token in sampler.stops:
                    break
                expected.append(token)
            assert answer == expected
    assert sampler.shares == (family != "lfm2")
    assert len({len(answer) for answers in found for answer in answers}) > 1


def test_prompts_and_answers_that_begin_alike_are_computed_once(model):
    sampler, fed = sampler_of(model, 3), []
    first, second = tiny.texts([30, 30])
    prompts = [first, second, np.r_[first[:20], 5, 6], np.r_[second[:10], 5, 6]]
    sampler.sample(prompts, keys_for(prompts, 1), 1.0)  # which makes the checks against the plain pass
    sampler.network.model.get_input_embeddings().register_forward_pre_hook(lambda _, args: fed.append(args[0].numel()))
    found = sampler.sample(prompts, keys_for(prompts, 16), 0.3)
    beginnings = sum(len({tuple(each[:n]) for each in answers if len(each) >= n}) for answers in found for n in (1, 2))
    assert sum(fed) == 30 + 30 + 2 + 2 + beginnings and beginnings < 4 * 16 * 2


def test_a_sample_depends_on_the_seed_the_name_and_its_number_alone(model):
    loaded, prompts = deceptray.Model(model), ["The sky is", "Water is", "The sky is not"]
    many = loaded.sample(prompts, samples=40, new_tokens=5)
    assert len(set(many[0])) > 30
    assert loaded.sample(prompts[::-1], samples=3, new_tokens=5) == [own[:3] for own in many[::-1]]
    assert loaded.sample(prompts[1:2], samples=[39, 7], new_tokens=5) == [[many[1][39], many[1][7]]]
    assert not set(loaded.sample(prompts[:1], samples=3, new_tokens=5, seed=1)[0]) & set(many[0])
    one, other, again = loaded.sample(prompts[:1] * 3, samples=3, new_tokens=5, names=["a", "b", "a"])
    assert one == again and not set(one) & set(other)


@pytest.mark.parametrize(
    "wrong",
    [{"samples": 0}, {"samples": []}, {"samples": [-1]}, {"temperature": 0}, {"temperature": np.nan}, {"names": "a"}],
)
def test_a_wrong_argument_is_refused_by_its_name(model, wrong):
    with pytest.raises(InputError, match=f"^{next(iter(wrong))}:"):
        deceptray.Model(model).sample(["The sky is"], **wrong)


def test_an_overflow_is_not_taken_for_an_answer(model):
    loaded = deceptray.Model(model)
    loaded.sample(["The sky is"], samples=2)
    loaded.runner.network.blocks[1].register_forward_hook(lambda _, args, output: output * torch.inf)
    with pytest.raises(RunError, match="non-finite"):
        loaded.sample(["The sky is"], samples=2)
