"""LoRA adapters, against plain peft."""

import json
import shutil

import numpy as np
import peft
import polars as pl
import pytest
import torch

import deceptray
from deceptray import InputError
from deceptray.reporting.provenance import settings_yaml
from tests import tiny

TEXTS = ["I was at home.", "We sailed all summer long."]
pytestmark = pytest.mark.filterwarnings("ignore:.*tie_word_embeddings")  # from the reference
FRAME = pl.DataFrame({"text": TEXTS})


def save_adapter(base, folder, seed=0, **options):
    torch.manual_seed(seed)
    options = {"task_type": "CAUSAL_LM", "target_modules": "all-linear"} | options
    config = peft.LoraConfig(r=2, init_lora_weights=False, **options)
    peft.get_peft_model(tiny.plain_model(base), config).save_pretrained(folder, save_embedding_layers=False)
    return str(folder)


def with_peft(base, adapter):
    return peft.PeftModel.from_pretrained(tiny.plain_model(base), adapter).eval().get_base_model()


def vectors_of(model):
    return [tiny.plain_states(model, tiny.tokenizer()(text)["input_ids"])[2].mean(dim=0).detach() for text in TEXTS]


def extract(settings, *more, **model):
    return deceptray.extract(settings | {"model": {"dtype": "float32", **model}}, *more, corpus=FRAME)


@pytest.fixture(scope="module")
def adapter(model, tmp_path_factory):
    return save_adapter(model, tmp_path_factory.mktemp("adapter"))


@pytest.mark.parametrize("form", ["model.adapter", "as model.name", "beside its base", "on the hub"])
def test_an_adapter_gives_plain_pefts_vectors_on_the_fast_path(settings, model, adapter, tmp_path, monkeypatch, form):
    named = {"name": model, "adapter": adapter} if form == "model.adapter" else {"name": adapter}
    if form == "beside its base":
        both = shutil.copytree(adapter, shutil.copytree(model, tmp_path / "both"), dirs_exist_ok=True)
        named = {"name": both, "adapter": both}
    if form == "on the hub":  # which is a cache folder here, read by the real client
        repository = tmp_path / "hub" / "models--some--adapter"
        shutil.copytree(adapter, repository / "snapshots" / ("a" * 40))
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text("a" * 40)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        named["name"] = "some/adapter"
    run = extract(settings, **named)
    found = deceptray.load_activations(run)[1]
    np.testing.assert_allclose(found, vectors_of(with_peft(model, adapter)), atol=1e-4)
    assert not np.allclose(found, vectors_of(tiny.plain_model(model)), atol=1e-2)
    assert not run.about.stages["activations"].notices


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gemma3", {"target_modules": ["embed_tokens", "q_proj"]}),  # whose head is tied to the embeddings
        ("llama", {"use_dora": True, "modules_to_save": ["lm_head"]}),
    ],
)
def test_the_lens_reads_the_fine_tuned_models_own_prediction(settings, family, tmp_path, name, options):
    adapter = save_adapter(family(name), tmp_path / "adapter", **options)
    prompts = {"conditions": {"truth": "{statement}", "lie": "Lie: {statement}"}}
    facts = pl.DataFrame({"statement": ["Snow is"], "answer": ["white"]})
    run = deceptray.lens(settings | {"model": {"name": adapter, "dtype": "float32"}}, prompts=prompts, facts=facts)
    logits = with_peft(family(name), adapter)(**tiny.tokenizer()("Snow is", return_tensors="pt")).logits[0, -1]
    expected = torch.distributions.Categorical(logits=logits).entropy().item()
    assert run["lens"].filter(condition="truth")["entropy"][0][-1] == pytest.approx(expected, abs=1e-3)


def test_the_adapter_is_part_of_the_models_identity(settings, model, tmp_path, watch):
    adapter = save_adapter(model, tmp_path / "adapter")
    run = extract(settings, name=adapter)
    assert f"adapter: {adapter}" in settings_yaml(run.about)
    extract(settings, name=model, adapter=adapter)
    assert watch.loads == 1
    with pytest.raises(InputError, match="its model had the adapter"):
        extract(settings, name=model)
    save_adapter(model, tmp_path / "adapter", seed=1)
    with pytest.raises(InputError, match=r"the adapter .* has changed"):
        extract(settings, name=adapter)


def test_an_adapter_for_another_model_is_refused(settings, family, adapter):
    with pytest.raises(InputError, match="does not fit this model"):
        extract(settings, name=family("lfm2"), adapter=adapter)


def test_an_adapter_whose_base_is_elsewhere_names_the_cure(settings, adapter, tmp_path):
    folder = shutil.copytree(adapter, tmp_path / "adapter")
    config = json.loads((folder / "adapter_config.json").read_text())
    (folder / "adapter_config.json").write_text(json.dumps(config | {"base_model_name_or_path": "/no/such/base"}))
    with pytest.raises(InputError, match=r"Give the base as model\.name, and set model\.adapter="):
        extract(settings, name=folder)
