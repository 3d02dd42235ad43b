"""Which checkpoints are loaded, and which are refused."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers as hf
from safetensors.torch import load_file, save_file

from deceptray.errors import InputError
from deceptray.model.identity import ModelSpec, find_weights
from deceptray.model.loading import load, weight_bytes
from deceptray.model.pooling import Pooler
from deceptray.model.structure import read_config
from tests import tiny
from tests.tiny import network, texts


@pytest.fixture
def copy(model, tmp_path):
    return Path(shutil.copytree(model, tmp_path / "copy"))


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_missing_weights_and_fp8_scales_are_refused(copy):
    weights = load_file(copy / "model.safetensors")
    name = "model.layers.3.mlp.up_proj.weight"
    save_file({key: value for key, value in weights.items() if key != name}, copy / "model.safetensors")
    assert len(network(copy, depth=3).blocks) == 3  # which does not need it
    with pytest.raises(InputError, match="left random"):
        network(copy)
    save_file(weights | {f"{name}_scale_inv": torch.ones(1)}, copy / "model.safetensors")
    with pytest.raises(InputError, match="FP8"):
        network(copy)


def test_ministral_keeps_its_own_head_when_the_wrapper_says_tied(family, tmp_path):
    folder = Path(shutil.copytree(family("ministral3"), tmp_path / "copy"))
    config = json.loads((folder / "config.json").read_text())
    del config["tie_word_embeddings"]
    (folder / "config.json").write_text(json.dumps(config))
    expected = tiny.plain_model(family("ministral3")).lm_head.weight
    assert torch.equal(network(folder, with_head=True).model.lm_head.weight, expected)


def test_a_model_too_large_for_the_device_is_refused_before_loading(copy):
    edit(copy / "config.json", intermediate_size=2**33)
    with pytest.raises(InputError, match=r"needs [\d,.]+ GB in float32"):
        network(copy)


def test_an_encoder_is_pooled_but_refused_by_the_lens(tmp_path):
    bert = hf.BertForMaskedLM(hf.BertConfig(**tiny.SIZE, intermediate_size=48)).eval()
    bert.save_pretrained(tmp_path)
    rows = texts([10, 11])
    expected = bert(torch.tensor(rows[0][None]), output_hidden_states=True).hidden_states[2].mean(dim=1)
    torch.testing.assert_close(Pooler(network(tmp_path, depth=2), [2]).pool(rows, [0, 0])[0], expected.detach())
    with pytest.raises(InputError, match="is an encoder"):
        network(tmp_path, with_head=True)


def test_remote_code_runs_only_when_asked_for(copy, monkeypatch, tmp_path):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    (copy / "own.py").write_text(
        f"import pathlib\nfrom transformers import LlamaConfig, LlamaForCausalLM\n"
        f"pathlib.Path({str(tmp_path / 'ran')!r}).touch()\n"
        "class Config(LlamaConfig):\n    model_type = 'own'\n"
        "class Model(LlamaForCausalLM):\n    config_class = Config\n"
    )
    edit(
        copy / "config.json",
        model_type="own",
        auto_map={"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"},
    )
    with pytest.raises(InputError, match="trust_remote_code=true"):
        network(copy)
    assert not (tmp_path / "ran").exists()
    assert len(load(ModelSpec(str(copy), trust_remote_code=True), "float32", "cpu", depth=2).blocks) == 2


def test_a_mistyped_or_gated_model_gets_a_plain_message(monkeypatch):
    from huggingface_hub.errors import GatedRepoError

    with pytest.raises(InputError, match="neither a folder nor a model"):
        find_weights("./no/such/folder", None)

    def gated(*args, **options):
        raise GatedRepoError.__new__(GatedRepoError)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", gated)
    with pytest.raises(InputError, match=r"gated.*HF_TOKEN"):
        find_weights("some/model", None)


@pytest.mark.parametrize(
    ("name", "message"),
    [("model.Q4.gguf", "is in GGUF"), ("some/model-GGUF", "is in GGUF"), ("some/model", "offline mode")],
)
def test_a_model_that_cannot_be_had_is_refused_with_the_cause(monkeypatch, name, message):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=message):
        find_weights(name, None)


def test_a_model_with_several_residual_streams_is_refused_from_its_config(tmp_path):
    from transformers import Gemma3nTextConfig

    Gemma3nTextConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="several residual streams"):
        read_config(ModelSpec(str(tmp_path)))


def test_the_sizes_that_the_manual_gives_for_a_70b_model():
    sizes = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64, "num_key_value_heads": 8}
    config = hf.LlamaConfig(**sizes, num_hidden_layers=80, vocab_size=128256)

    def gigabytes(depth, with_head):
        return round(weight_bytes(ModelSpec("70B"), config, depth, with_head, "float16") / 1e9)

    assert (gigabytes(40, False), gigabytes(80, True)) == (71, 141)
    config.quantization_config = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
    assert gigabytes(80, True) == 43
