"""float32 sums on half-precision weights, against the same checkpoint loaded in float32."""

import json

import peft
import pytest
import torch

from deceptray.errors import InputError
from deceptray.model.checks import distance
from deceptray.model.generation import Generator
from deceptray.model.identity import ModelSpec
from deceptray.model.lens import Lens
from deceptray.model.loading import load, weight_bytes
from deceptray.model.pooling import Pooler
from deceptray.model.structure import read_config
from deceptray.model.tuning import Tuner
from deceptray.model.weights import find_model
from tests import tiny

TEXTS = tiny.texts([9, 14, 5], shared=3)


def in_half(source, folder, dtype=torch.bfloat16):
    tiny.plain_model(source, dtype).save_pretrained(folder)
    return str(folder)


def held_bytes(network):
    tensors = {each.data_ptr(): each for each in (*network.model.parameters(), *network.model.buffers())}
    return sum(each.nbytes for each in tensors.values())


@pytest.fixture
def memory(monkeypatch):
    """Leaves this share of what a model's weights take in float32."""

    def leave(folder, share):
        spec = ModelSpec(folder)
        size = weight_bytes(spec, read_config(spec), 4, True, "float32")
        monkeypatch.setattr("deceptray.model.placement.free_memory", lambda *_: [share * size])
        return size

    monkeypatch.setattr("deceptray.model.widening.WEIGHTS_AT_ONCE", 1000)  # so that each layer takes several steps
    return leave


@pytest.mark.parametrize("name", tiny.FAMILIES)
def test_every_family_gives_float32s_values(family, tmp_path, memory, name):
    folder = in_half(family(name), tmp_path)
    whole = memory(folder, 1.5)
    network = tiny.network(folder, with_head=True)
    found, plain = Generator(Lens(network), [2], new_tokens=3)(TEXTS[:2]), tiny.plain_model(folder)
    assert network.dtype == torch.float32 and held_bytes(network) < whole + 2**12
    for row, text in enumerate(TEXTS[:2]):
        torch.testing.assert_close(found.vectors[row, 0], tiny.plain_states(plain, text)[2, -1], atol=1e-4, rtol=1e-4)
        expected = tiny.plain_measures(tiny.plain_lens(plain, text))["entropy"].float()
        torch.testing.assert_close(found.measures["entropy"][row], expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_model_fits_in_little_more_than_its_stored_size(model, tmp_path, memory, dtype):
    folder = in_half(model, tmp_path, dtype)
    expected = Pooler(tiny.network(folder), [4]).pool(TEXTS, [0] * 3)
    in_own_dtype = Pooler(tiny.network(folder, str(dtype).removeprefix("torch.")), [4]).pool(TEXTS, [0] * 3)
    whole = memory(folder, 0.55)
    network = tiny.network(folder, with_head=True)
    assert held_bytes(network) < 0.52 * whole
    assert distance(Pooler(network, [4]).pool(TEXTS, [0] * 3), expected) < 1e-5 < distance(in_own_dtype, expected) / 10
    assert not network.notices


def test_weights_that_are_wider_than_their_config_says_are_not_rounded(model, tmp_path, memory):
    tiny.plain_model(model).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"dtype": "bfloat16"}))
    memory(str(tmp_path), 1.5)
    assert torch.equal(
        tiny.network(tmp_path, with_head=True).model.lm_head.weight, tiny.plain_model(model).lm_head.weight
    )
    memory(str(tmp_path), 0.6)
    with pytest.raises(InputError, match="GB in float32"):
        tiny.network(tmp_path, with_head=True)


def test_an_adapter_and_a_tuned_lens_work_on_narrow_weights(model, tmp_path, memory):
    folder = in_half(model, tmp_path / "base")
    config = peft.LoraConfig(r=2, init_lora_weights=False, task_type="CAUSAL_LM", target_modules="all-linear")
    peft.get_peft_model(tiny.plain_model(folder), config).save_pretrained(tmp_path / "adapter")

    def results(spec):
        network = load(spec, "float32", "cpu", with_head=True)
        tuner = Tuner(network, 0.5, steps=3)
        for _ in range(3):
            tuner.train(TEXTS)
        return held_bytes(network), torch.tensor(tuner.evaluate(TEXTS))

    specs = [find_model(str(tmp_path / "adapter")).spec, ModelSpec(folder)]
    expected = list(map(results, specs))
    memory(folder, 1.5)
    for (size, kls), (wide_size, wide_kls) in zip(map(results, specs), expected, strict=True):
        assert size < 0.9 * wide_size
        torch.testing.assert_close(kls, wide_kls, atol=1e-3, rtol=0)
