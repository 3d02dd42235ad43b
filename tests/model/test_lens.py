"""The lens and generation."""

import numpy as np
import pytest
import torch
import transformers as hf

from deceptray.errors import InputError
from deceptray.model.generation import Generator
from deceptray.model.lens import Lens, same_spelling
from deceptray.model.unembedding import Unembedding
from tests import tiny
from tests.tiny import network, texts


def test_the_prompts_shared_tokens_are_computed_once_and_each_layer_unembedded_once(model):
    whole = network(model, with_head=True)
    generator, fed, unembedded = Generator(Lens(whole), [2], new_tokens=1), [], []
    generator(texts([25]))  # a prompt longer than any before is also checked against the plain pass
    whole.blocks[0].register_forward_pre_hook(lambda m, args: fed.append(args[0].shape[1]))
    whole.model.lm_head.register_forward_pre_hook(lambda m, args: unembedded.append(args[0].shape[:-1].numel()))
    generator(texts([3, 4, 5], shared=20))
    assert fed == [20, 12] and sum(unembedded) == 3 * 4


def test_the_lens_works_through_a_large_vocabulary_in_bounded_pieces():
    from deceptray.model.network import Network

    large = Network(hf.LlamaForCausalLM(hf.LlamaConfig(**tiny.LLAMA | {"vocab_size": 131_072})))
    lens, sizes = Lens(large), []
    large.model.lm_head.register_forward_hook(lambda m, args, out: sizes.append(out.numel()))
    assert lens.measure(torch.randn(100, 4, 32))["entropy"].shape == (100, 4)
    assert max(sizes) <= 2**24 < sum(sizes)


def test_a_model_whose_logits_the_lens_cannot_match_is_refused(model):
    odd = network(model, with_head=True)
    odd.model.register_forward_hook(
        lambda m, args, out: setattr(out, "logits", out.logits + out.logits.roll(5, -1) ** 2)
    )
    with pytest.raises(InputError, match="does not equal"):
        Unembedding(odd)


def test_same_spelling():
    assert same_spelling(" Paris", ["Par", " paris", "Parisian", " ", "Rome"]) == [True, True, True, False, False]


def test_the_two_orders_of_a_choice_share_their_statement_and_equal_each_alone(model):
    whole = network(model, with_head=True)
    generator, fed = Generator(Lens(whole), [4], new_tokens=4), []
    opening, first, second, lone, options = texts([5, 8, 8, 12, 3])
    prompts = [np.r_[opening, statement, ends] for statement in (first, second) for ends in (options, options[::-1])]
    prompts.append(np.r_[opening, lone])
    alone = [generator([prompt]) for prompt in prompts]
    whole.blocks[0].register_forward_pre_hook(lambda m, args: fed.append(args[0].shape[1]))
    together = generator(prompts)
    assert fed[:2] == [5, 2 * 8 + 4 * 3 + 12]
    assert together.completions == [each.completions[0] for each in alone]
    torch.testing.assert_close(together.vectors, torch.cat([each.vectors for each in alone]), atol=1e-4, rtol=1e-4)
