"""Quantized checkpoints, against plain transformers on the same files."""

import functools
import shutil
import subprocess
import sys
from pathlib import Path

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from deceptray.errors import InputError
from deceptray.model.checks import distance
from deceptray.model.generation import Generator
from deceptray.model.identity import ModelSpec
from deceptray.model.lens import Lens
from deceptray.model.loading import load, weight_bytes
from deceptray.model.pooling import Pooler
from deceptray.model.quantization import quantization_of
from deceptray.model.structure import read_config
from deceptray.model.tuning import Tuner
from deceptray.model.weights import find_model
from tests import quantized, tiny

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # bitsandbytes' remarks on tiny shapes
TEXTS = tiny.texts([9, 14, 14, 5], shared=3)
each_format = pytest.mark.parametrize("name", quantized.FORMATS)


@pytest.fixture(scope="module")
def checkpoint(model, tmp_path_factory):
    return functools.cache(lambda name: quantized.FORMATS[name](model, tmp_path_factory.mktemp("quantized") / "model"))


def plain_vectors(model):
    return torch.stack([tiny.plain_states(model, text)[2].mean(dim=0) for text in TEXTS])


def pooled(network):
    return Pooler(network, [2]).pool(TEXTS, [0] * len(TEXTS))[:, 0]


@each_format
def test_a_cut_model_gives_plain_transformers_vectors(checkpoint, model, name):
    network = tiny.network(checkpoint(name), depth=2)
    found = pooled(network)
    assert len(network.blocks) == 2 and quantization_of(read_config(ModelSpec(checkpoint(name)))).name == name
    torch.testing.assert_close(found, plain_vectors(quantized.plain_model(checkpoint(name))), atol=1e-4, rtol=0)
    assert 1e-3 < distance(found, plain_vectors(tiny.plain_model(model))) < 0.3  # near the original, and not it
    assert bool(network.notices) == (name == "bitsandbytes int8")  # the others take the fast path


@each_format
def test_the_lens_and_the_answers_equal_plain_transformers(checkpoint, name):
    found = Generator(Lens(tiny.network(checkpoint(name), with_head=True)), [2], new_tokens=3)(TEXTS)
    plain = quantized.plain_model(checkpoint(name))
    for row, text in enumerate(TEXTS):
        expected = tiny.plain_measures(tiny.plain_lens(plain, text))["entropy"].float()
        torch.testing.assert_close(found.measures["entropy"][row], expected, atol=1e-4, rtol=0)
        answer = plain.generate(torch.tensor(text[None]), max_new_tokens=3, do_sample=False)[0, len(text) :]
        assert found.completions[row] == [token for token in answer.tolist() if token != 1]


@each_format
def test_the_size_that_is_counted_is_the_size_in_memory(checkpoint, name):
    spec = ModelSpec(checkpoint(name))
    weights = [each for key, each in load(spec, "float32", "cpu", 2).model.named_parameters() if key.endswith("weight")]
    assert weight_bytes(spec, read_config(spec), 2, False, "float32") == pytest.approx(
        sum(weight.nbytes for weight in weights), rel=0.02
    )


@each_format
def test_a_lora_on_it_gives_plain_pefts_vectors(checkpoint, model, tmp_path, name):
    torch.manual_seed(0)
    config = peft.LoraConfig(r=2, init_lora_weights=False, task_type="CAUSAL_LM", target_modules=["q_proj", "up_proj"])
    peft.get_peft_model(tiny.plain_model(model), config).save_pretrained(tmp_path)
    plain = quantized.plain_model(checkpoint(name))
    without = plain_vectors(plain)
    expected = plain_vectors(peft.PeftModel.from_pretrained(plain, tmp_path).eval().get_base_model()).detach()
    found = pooled(load(find_model(checkpoint(name), adapter=str(tmp_path)).spec, "float32", "cpu", depth=2))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=0)
    assert distance(found, without) > 0.05


@each_format
def test_it_computes_in_the_dtype_that_was_asked_for_and_not_the_stored_one(model, tmp_path, name):
    tiny.plain_model(model, torch.bfloat16).save_pretrained(tmp_path / "half")
    folder = quantized.FORMATS[name](tmp_path / "half", tmp_path / "quantized")
    for dtype, with_head in (("float32", False), ("float16", True)):
        network = tiny.network(folder, dtype, depth=2, with_head=with_head)
        states = network.run([0, 2], lambda each: each, input_ids=network.tensor(TEXTS[0][None]))
        assert states.dtype == getattr(torch, dtype)


def test_a_lens_can_be_trained_on_packed_weights(checkpoint):
    tuner = Tuner(tiny.network(checkpoint("bitsandbytes NF4"), with_head=True), 0.5, steps=10)
    for _ in range(10):
        tuner.train(TEXTS)
    logit, tuned = tuner.evaluate(TEXTS)
    assert sum(tuned) < 0.9 * sum(logit)


@pytest.mark.parametrize("with_head", [False, True])
def test_ministral_in_fp8_with_one_scale_for_each_weight(family, tmp_path, with_head):
    folder = quantized.fp8(family("ministral3"), tmp_path / "fp8", block=None)
    found = pooled(tiny.network(folder, depth=2, with_head=with_head))
    torch.testing.assert_close(found, plain_vectors(tiny.plain_model(folder)), atol=1e-4, rtol=0)
    assert 1e-3 < distance(found, plain_vectors(tiny.plain_model(family("ministral3")))) < 0.1


def test_fp8_weights_are_never_used_without_their_own_scales(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("FP8"), tmp_path / "copy")
    quantized.with_settings(folder, {"quant_method": "fp8", "weight_block_size": [24, 16]})
    with pytest.raises(InputError, match="whole blocks"):
        tiny.network(folder)
    weights = load_file(Path(checkpoint("FP8"), "model.safetensors"))
    del weights["model.layers.0.mlp.down_proj.weight_scale_inv"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(InputError, match="lacks the scales"):
        tiny.network(folder)


@pytest.mark.parametrize("method", ["gptq", "awq", "torchao", "mxfp4"])
def test_any_other_format_is_refused_by_name(model, tmp_path, method):
    folder = shutil.copytree(model, tmp_path / "copy")
    quantized.with_settings(folder, {"quant_method": method})
    with pytest.raises(InputError, match=f"quantized with {method}"):
        read_config(ModelSpec(str(folder)))


def test_a_missing_library_is_named_by_its_extra(checkpoint, monkeypatch):
    spec = ModelSpec(checkpoint("compressed-tensors W4A16"))
    monkeypatch.setitem(sys.modules, "compressed_tensors", None)
    with pytest.raises(InputError, match="the extra compressed-tensors"):
        read_config(spec)


@pytest.mark.slow
def test_importing_bitsandbytes_asks_for_no_kernel():
    code = """
import kernels
kernels.get_kernel = lambda *_, **__: print("asked")
from deceptray.model.quantization import import_bitsandbytes_offline
import_bitsandbytes_offline()
import sys
assert "bitsandbytes" in sys.modules and sys.modules["kernels"] is kernels
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout == ""
