"""Memory and placement on pretend cards, through the product's own loading."""

import numpy as np
import pytest
import torch
import transformers as hf

from deceptray.errors import InputError
from deceptray.model.checks import distance
from deceptray.model.generation import Generator
from deceptray.model.identity import ModelSpec
from deceptray.model.lens import Lens
from deceptray.model.loading import load, weight_bytes
from deceptray.model.pooling import Pooler
from deceptray.model.structure import read_config
from deceptray.model.weights import find_model
from tests import quantized, tiny
from tests.engine.test_adapters import save_adapter
from tests.pretend_cuda import L4, T4, cards

TEXTS = tiny.texts([9, 14, 5], shared=3)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


def size_of(folder, dtype="float16"):
    return weight_bytes(ModelSpec(folder), read_config(ModelSpec(folder)), 4, True, dtype)


def test_the_cards_refuse_what_cuda_refuses():
    with cards(count=2, size=1000):
        first, second = torch.ones(2, device="cuda"), torch.ones(2, device="cuda:1")
        for other in (second, torch.ones(2)):
            with pytest.raises(RuntimeError, match="same device"):
                first + other
        with pytest.raises(TypeError, match="numpy"):
            first.numpy()
        with pytest.raises(torch.OutOfMemoryError):
            torch.ones(300, device="cuda")
        assert (first + second.to("cuda:0")).cpu().numpy().tolist() == [2, 2]


@pytest.mark.parametrize("name", tiny.FAMILIES)
def test_every_family_loads_offline_on_two_cards_and_agrees_with_the_cpu(family, name):
    expected = Generator(Lens(tiny.network(family(name), with_head=True)), [2], 2)(TEXTS[:2])
    with cards(count=2):
        network = load(ModelSpec(family(name)), "float32", "cuda", with_head=True, gpus=2)
        assert {weight.device.index for weight in network.model.parameters()} == {0, 1}
        found = Generator(Lens(network), [2], 2)(TEXTS[:2])
    assert found.completions == expected.completions and not network.model.use_kernels
    torch.testing.assert_close(found.measures["entropy"], expected.measures["entropy"], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("capability", "dtype"), [(T4, "float16"), (T4, "float32"), (L4, "float32"), (L4, "float16")])
def test_a_long_text_takes_memory_that_is_linear_in_its_length(tmp_path, capability, dtype):
    hf.LlamaForCausalLM(hf.LlamaConfig(**tiny.LLAMA | {"max_position_embeddings": 4096})).save_pretrained(tmp_path)
    texts = tiny.texts([1000, 900], shared=1000)
    with cards(capability=capability) as card:
        pooler = Pooler(load(ModelSpec(str(tmp_path)), dtype, "cuda", depth=1), [1])
        pooler.pool(texts[:1], [0])  # packed, and then checked against the plain pass
        pooler.pool(texts, [0, 0])  # with a shared beginning
    scores = 4 * 4 * 2000**2
    assert card.kernels["math"] == 0 and card.peak[0] < scores / 5 and not pooler.network.notices


def test_the_check_above_sees_transformers_own_attention_fill_a_t4(model):
    with cards(capability=T4) as card:
        network = load(ModelSpec(model), "float32", "cuda", depth=1)
        network.model(input_ids=network.tensor(TEXTS[0][None]))
    assert card.kernels["math"] == 1


def test_an_actor_keeps_to_its_own_cards_and_never_spills_to_the_cpu(model):
    size = size_of(model)
    with cards(count=4, size=int(0.85 * size)) as card:
        with pytest.raises(InputError, match=r"Raise cluster\.gpus_per_actor"):
            load(ModelSpec(model), "float16", "cuda", with_head=True, gpus=1)
        assert card.peak == [0] * 4
    with cards(count=4, size=int(0.4 * size)), pytest.raises(InputError, match=r"Raise cluster\.gpus_per_actor"):
        load(ModelSpec(model), "float16", "cuda", with_head=True, gpus=2)
    with cards(count=4, size=int(0.85 * size)) as card:
        network = load(ModelSpec(model), "float16", "cuda", with_head=True, gpus=2)
        assert {str(weight.device) for weight in network.model.parameters()} == {"cuda:0", "cuda:1"}
    assert card.peak[2:] == [0, 0]


def test_a_tuned_lens_must_fit_on_the_first_card_and_the_blocks_make_room_for_it(model):
    size = size_of(model)
    with cards(count=2, size=10 * size) as card:
        with pytest.raises(InputError, match="for its tuned lens"):  # though the two cards together have room
            load(ModelSpec(model), "float16", "cuda", with_head=True, gpus=2, lens_bytes=10 * size)
        assert card.peak == [0, 0]
        network = load(ModelSpec(model), "float16", "cuda", with_head=True, gpus=2, lens_bytes=8 * size)
        assert {weight.device.index for weight in network.blocks.parameters()} == {1}
        assert network.device.index == network.model.lm_head.weight.device.index == 0


@pytest.mark.parametrize("name", ["FP8", "compressed-tensors W4A16", "a LoRA"])
@pytest.mark.parametrize("count", [1, 2])
def test_quantized_and_adapted_models_run_on_a_card_without_kernels_from_the_hub(model, tmp_path, name, count):
    spec = find_model(quantized.FORMATS.get(name, save_adapter)(model, tmp_path / "model")).spec
    expected = Pooler(load(spec, "float32", "cpu"), [4]).pool(TEXTS, [0] * 3)
    with cards(count) as card:
        found = Pooler(load(spec, "float16", "cuda", gpus=count), [4]).pool(TEXTS, [0] * 3)
    assert distance(found, expected) < 1e-2 and card.kernels["packed flash"]


def test_a_full_card_splits_the_batch_and_loses_no_text(model):
    texts = tiny.texts(np.full(40, 100))
    expected = Pooler(tiny.network(model), [4]).pool(texts, [0] * 40)
    with cards(size=size_of(model) + 400_000):
        pooler = Pooler(load(ModelSpec(model), "float16", "cuda"), [4])
        pooler.budget = 4000
        assert distance(pooler.pool(texts, [0] * 40), expected) < 5e-3


def test_long_prompts_are_answered_in_memory_that_is_linear_in_their_length(tmp_path):
    hf.LlamaForCausalLM(hf.LlamaConfig(**tiny.LLAMA | {"max_position_embeddings": 4096})).save_pretrained(tmp_path)
    peaks = []
    for length in (1100, 2200):
        prompts = tiny.texts([length, 600, 7])
        with cards(capability=T4) as card:
            generator = Generator(Lens(load(ModelSpec(str(tmp_path)), "float32", "cuda", with_head=True)), [4], 2)
            found = generator(prompts)
        peaks.append(card.peak[0])
    assert generator.shares and peaks[1] < 2.2 * peaks[0]
    expected = [tiny.plain_states(tiny.plain_model(tmp_path), prompt)[4, -1] for prompt in prompts[1:]]
    assert distance(found.vectors[1:, 0], torch.stack(expected)) < 1e-5
