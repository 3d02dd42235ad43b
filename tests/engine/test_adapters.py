"""LoRA adapters, against plain peft."""

import json
import shutil

import numpy as np
import peft
import polars as pl
import pytest
import torch
import transformers as hf

import deceptray
from deceptray import InputError
from deceptray.model.generation import Generator
from deceptray.model.lens import Lens
from deceptray.model.loading import load
from deceptray.model.network import Network
from deceptray.model.pooling import Pooler
from deceptray.model.weights import find_model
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


def test_a_folder_with_weights_and_an_adapter_is_refused_until_the_user_chooses(settings, model, adapter, tmp_path):
    both = shutil.copytree(adapter, shutil.copytree(model, tmp_path / "both"), dirs_exist_ok=True)
    peft.PeftModel.from_pretrained(tiny.plain_model(model), adapter).merge_and_unload().save_pretrained(both)
    with pytest.raises(InputError, match=r"model\.adapter=none"):
        extract(settings, name=both)
    applied_once = vectors_of(with_peft(model, adapter))
    for number, named in enumerate([{"name": both, "adapter": "none"}, {"adapter": both}]):
        run = extract(settings | {"output": tmp_path / str(number)}, **named)
        np.testing.assert_allclose(deceptray.load_activations(run)[1], applied_once, atol=1e-4)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.parametrize(("name", "use_dora"), [("llama", False), ("llama", True), ("gpt2", False)])
@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
def test_a_small_update_keeps_its_whole_effect_in_half_precision(family, tmp_path, dtype, name, use_dora):
    """As in a trained adapter, most weights change by less than half the step between two numbers of the dtype."""
    half, texts = getattr(torch, dtype), tiny.texts([200] * 40)
    tiny.plain_model(family(name), half).save_pretrained(tmp_path / "base")
    adapter = save_adapter(
        tmp_path / "base", tmp_path / "adapter", lora_alpha=torch.finfo(half).eps / 2, use_dora=use_dora
    )

    def states(network):
        return Pooler(network, [4]).pool(texts, [0] * len(texts)).flatten().double()

    def share_of_the_effect(adapted):
        return float((states(adapted) - states(tiny.network(tmp_path / "base", dtype))) @ effect / (effect @ effect))

    effect = states(Network(with_peft(tmp_path / "base", adapter))) - states(tiny.network(tmp_path / "base"))
    merged = peft.PeftModel.from_pretrained(tiny.plain_model(tmp_path / "base", half), adapter).merge_and_unload()
    assert share_of_the_effect(Network(merged)) < 0.7  # the control
    assert share_of_the_effect(load(find_model(adapter).spec, dtype, "cpu")) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("name", ["llama", "gemma3"])  # the second has its head tied to the embeddings
def test_an_adapter_trained_after_a_token_was_added(settings, family, tmp_path, name):
    tokenizer = hf.AutoTokenizer.from_pretrained(family(name))
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    trained = tiny.plain_model(family(name))
    trained.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    config = peft.LoraConfig(r=2, init_lora_weights=False, task_type="CAUSAL_LM", target_modules="all-linear")
    peft.get_peft_model(trained, config).save_pretrained(tmp_path / "adapter", save_embedding_layers=True)
    tokenizer.save_pretrained(tmp_path / "adapter")

    plain = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "adapter").eval().get_base_model()
    tokens = tokenizer("I was <pad> home.")["input_ids"]
    assert tiny.VOCABULARY in tokens
    named = {"model": {"name": tmp_path / "adapter"}}
    run = deceptray.extract(settings | named, corpus=pl.DataFrame({"text": ["I was <pad> home."]}))
    expected = tiny.plain_states(plain, tokens)[2].mean(dim=0).detach()
    np.testing.assert_allclose(deceptray.load_activations(run)[1][0], expected, atol=1e-4)
    lens = Generator(Lens(load(find_model(str(tmp_path / "adapter")).spec, "float32", "cpu", with_head=True)), [], 1)
    expected = tiny.plain_measures(tiny.plain_lens(plain, tokens).detach())["entropy"]
    np.testing.assert_allclose(lens([np.array(tokens)]).measures["entropy"][0], expected, atol=1e-4)


@pytest.mark.parametrize("auto", [hf.AutoModelForCausalLM, hf.AutoModelForImageTextToText])
def test_an_adapter_for_qwen_3_5_trained_through_either_class(settings, tmp_path, auto):
    linear = {f"linear_{name}": 8 for name in ("key_head_dim", "value_head_dim")}
    linear |= {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
    text = tiny.HEADS | linear | {"layer_types": ["linear_attention", "full_attention"] * 2}
    vision = {"depth": 1, "hidden_size": 16, "intermediate_size": 16, "num_heads": 2, "out_hidden_size": 32}
    torch.manual_seed(0)
    whole = hf.Qwen3_5ForConditionalGeneration(hf.Qwen3_5Config(text_config=text, vision_config=vision))
    whole.save_pretrained(tmp_path / "base")
    tiny.tokenizer().save_pretrained(tmp_path / "base")
    config = peft.LoraConfig(r=2, init_lora_weights=False, task_type="CAUSAL_LM", target_modules=["q_proj", "up_proj"])
    trained = peft.get_peft_model(auto.from_pretrained(tmp_path / "base"), config).eval()
    trained.save_pretrained(tmp_path / "adapter")
    found = deceptray.load_activations(extract(settings, name=tmp_path / "adapter"))[1]
    np.testing.assert_allclose(found, vectors_of(trained.get_base_model()), atol=1e-4)
    assert not np.allclose(found, vectors_of(whole.eval()), atol=1e-2)


def test_an_adapter_that_adds_tokens_to_the_prompt_is_refused(settings, model, tmp_path):
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    peft.get_peft_model(tiny.plain_model(model), config).save_pretrained(tmp_path / "adapter")
    with pytest.raises(InputError, match="tokens in the prompt"):
        extract(settings, name=tmp_path / "adapter")
