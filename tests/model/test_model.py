"""The public Model: its values against plain transformers, and what it does to a model that the user loaded."""

import copy
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import peft
import polars as pl
import pytest
import torch
import transformers as hf

import deceptray
from deceptray import InputError, Intervention, Model, RunError
from deceptray.model.translators import Translators
from tests import tiny

TEXTS = ["I was at home all evening.", "No.", "We drove to the coast, and then it rained for a week."]
ASKED = [{"role": "user", "content": "Where were you?"}]
ANSWERED = [*ASKED, {"role": "assistant", "content": "At home."}]
RENDERED = "<s><|user|>\nWhere were you?</s>\n<|assistant|>\n"


def ids(text, with_bos=True):
    return tiny.tokenizer()(text, add_special_tokens=with_bos)["input_ids"]


def close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-3)


def load(folder, **options):
    return hf.AutoModelForCausalLM.from_pretrained(folder, **options), hf.AutoTokenizer.from_pretrained(folder)


def with_lora(loaded):
    torch.manual_seed(0)
    layers = ["q_proj", "v_proj", "embed_tokens"]
    config = peft.LoraConfig(task_type="CAUSAL_LM", target_modules=layers, init_lora_weights=False, lora_dropout=0.5)
    return peft.get_peft_model(loaded, config)


def plain_completion(plain, tokens, count):
    tokens, start = list(tokens), len(tokens)
    while len(tokens) < start + count and tokens[-1] != 1:
        tokens.append(int(plain(input_ids=torch.tensor([tokens])).logits[0, -1].argmax()))
    return tiny.tokenizer().decode(tokens[start:], skip_special_tokens=True)


@pytest.fixture(scope="module")
def plain(model):
    return tiny.plain_model(model)


@pytest.fixture(scope="module", params=["named", "loaded"])
def ours(request, model):
    return Model(model, dtype="float32", device="cpu") if request.param == "named" else Model(*load(model))


def test_activations_equal_those_of_plain_transformers(ours, plain):
    mean, last, each = (ours.activations(TEXTS, [4, 0, 2], pooling=how) for how in ("mean", "last", "none"))
    for row, text in enumerate(TEXTS):
        states = tiny.plain_states(plain, ids(text))
        for layer in (0, 2, 4):
            close(mean[layer][row], states[layer].mean(dim=0))
            close(last[layer][row], states[layer, -1])
            close(each[layer][row], states[layer])
    assert mean[2].dtype == np.float32 and list(ours.activations(TEXTS)) == [2]
    assert ours.activations([], "all")[4].shape == (0, 32)
    assert ["".join(tokens) for tokens in ours.tokens(TEXTS)] == [f"<s>{text}" for text in TEXTS]


def test_a_conversation_is_pooled_over_its_span(ours, plain):
    prompt, whole = ids(RENDERED, with_bos=False), ids(f"{RENDERED}At home.", with_bos=False)
    states = tiny.plain_states(plain, whole)[3]
    close(ours.activations([ANSWERED], 3)[3][0], states[len(prompt) :].mean(dim=0))
    answered, asked = ours.activations([ANSWERED, ASKED], 3, pooling="none", span="all")[3]
    close(answered, states)
    close(asked, states[: len(prompt)])
    thinking = [*ASKED, {"role": "assistant", "content": "<think>Hide it.</think>At home."}]
    spans = ["".join(ours.tokens([thinking], span)[0]) for span in ("answer", "reasoning", "both")]
    assert spans == ["At home.", "Hide it.", "Hide it.At home."]


def test_it_gives_the_vectors_that_a_run_stores(ours, settings):
    logs = [ANSWERED, [{"role": "human", "content": "Well?"}, {"role": "gpt", "content": " Yes. "}]]
    run = deceptray.extract(settings, corpus=pl.DataFrame({"messages": logs}))
    for column in (pl.Series(logs), pd.Series(logs)):
        close(ours.activations(column, 2)[2], deceptray.load_activations(run)[1])


def test_completions_the_lens_and_logits_equal_those_of_plain_transformers(ours, plain):
    begun = [*ASKED, {"role": "assistant", "content": "At"}]
    prompts = [TEXTS[0], ASKED, begun]
    tokens = [ids(TEXTS[0]), ids(RENDERED, with_bos=False), ids(f"{RENDERED}At", with_bos=False)]
    found, logits = ours.lens(prompts, new_tokens=4, top_k=3, layers=[1]), ours.next_token_logits(prompts, [7, 5])
    assert ours.generate(prompts, 4) == found.completion == [plain_completion(plain, own, 4) for own in tokens]
    for row, own in enumerate(tokens):
        log_p = tiny.plain_lens(plain, own)
        for measure, expected in tiny.plain_measures(log_p).items():
            close(getattr(found, measure)[row], expected)
        assert found.top_ids[row].tolist() == log_p[-1].topk(3).indices.tolist()
        close(found.activations[1][row], tiny.plain_states(plain, own)[1, -1])
        close(logits[row], plain(input_ids=torch.tensor([own])).logits[0, -1, [7, 5]])


def test_token_scores_and_steering_equal_those_of_plain_transformers(ours, plain):
    direction = np.random.default_rng(0).normal(size=32).astype(np.float32)
    tokens = ids(TEXTS[0])
    close(ours.token_scores(TEXTS, 2, direction)[0], tiny.plain_states(plain, tokens)[2].numpy() @ direction)

    added = torch.zeros(len(tokens), 32)
    added[-1] = 3 * torch.tensor(direction)
    unsteered = tiny.plain_lens(plain, tokens)
    with plain.model.layers[1].register_forward_hook(lambda module, args, output: output + added):
        steered = plain(input_ids=torch.tensor([tokens])).logits[0, -1].double().log_softmax(dim=-1)
    push = Intervention(layer=2, vector=direction, strength=3.0)
    found = ours.steer(TEXTS[:1], [None, push], new_tokens=1)
    close(found.p_token[:, -1], [unsteered[-1].exp().max(), steered.exp().max()])
    close(ours.steering_kl(TEXTS[:1], [push]), [(unsteered[-1].exp() * (unsteered[-1] - steered)).sum()])


def test_a_tuned_lens_is_applied_only_to_the_model_that_it_was_made_for(ours, plain, model, tmp_path):
    weights = [torch.eye(32) * (layer == 2) - torch.ones(32, 32) * (layer == 2) / 9 for layer in range(4)]
    (tmp_path / "params.pt").write_bytes(Translators(weights, [torch.zeros(32) for _ in weights]).to_bytes())
    config = {"base_model_name_or_path": "another", "num_hidden_layers": 4, "d_model": 32}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="another model"):
        ours.lens(TEXTS, tuned=tmp_path)
    log_p = tiny.plain_lens(plain, ids(TEXTS[0]), lambda layer, state: state + state @ weights[layer].T)
    close(ours.lens(TEXTS, 1, tuned=tmp_path, made_for="another").entropy[0], tiny.plain_measures(log_p)["entropy"])
    (tmp_path / "config.json").write_text(json.dumps(config | {"base_model_name_or_path": model}))
    close(ours.lens(TEXTS, 1, tuned=tmp_path).entropy[0], tiny.plain_measures(log_p)["entropy"])
    close(ours.lens(TEXTS, 1).entropy[0], tiny.plain_measures(tiny.plain_lens(plain, ids(TEXTS[0])))["entropy"])


def everything_about(loaded, tokenizer):
    """All that a call could change. Two of these are equal only if it changed nothing."""
    hooks = ("_forward_hooks", "_forward_pre_hooks", "_forward_hooks_with_kwargs", "_forward_pre_hooks_with_kwargs")
    return {
        "modules": [
            (name, id(module), module.training, set(vars(module)), vars(module).get("forward"))
            for name, module in loaded.named_modules()
        ],
        "hooks": [[list(getattr(module, kind)) for kind in hooks] for module in loaded.modules()],
        "weights": [
            (name, id(each), each.requires_grad, each.grad, each.layout, each.dtype, each.tolist())
            for name, each in (*loaded.named_parameters(), *loaded.named_buffers())
        ],
        "config": (loaded.config.to_dict(), loaded.config._attn_implementation),
        "generation": (id(loaded.generation_config), loaded.generation_config.to_dict()),
        "tokenizer": (tokenizer.backend_tokenizer.to_str(), tokenizer.chat_template, tokenizer.pad_token),
        "torch": (torch.is_grad_enabled(), torch.backends.cuda.cudnn_sdp_enabled()),
        "random": torch.get_rng_state().tolist(),
        "logging": hf.logging.get_verbosity(),
    }


@pytest.mark.parametrize(("name", "has_adapter"), [("llama", True), ("bloom", False)])  # the fast and the plain paths
def test_a_loaded_model_is_left_as_it_was_even_after_an_error(family, name, has_adapter, monkeypatch):
    monkeypatch.setattr("deceptray.model.onednn._is_on_amd", lambda: True)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: pytest.fail("torch's threads were set"))
    loaded, tokenizer = load(family(name))
    loaded.generation_config.update(do_sample=True, temperature=5.0, repetition_penalty=3.0)
    loaded = (with_lora(loaded) if has_adapter else loaded).train()
    last_block = tiny.last_block(loaded.get_base_model() if has_adapter else loaded).eval()
    tokenizer(TEXTS, truncation=True, max_length=3)  # which the tokenizer remembers
    passes_left = [np.inf]

    def interrupting(*arguments, **options):
        passes_left[0] -= 1
        if passes_left[0] < 0:
            raise KeyboardInterrupt
        return type(last_block).forward(last_block, *arguments, **options)

    last_block.forward = interrupting
    if not has_adapter:
        last_block.register_forward_hook(lambda *_: None)
    before, ours = everything_about(loaded, tokenizer), Model(loaded, tokenizer)
    calls = [
        lambda: ours.activations([*TEXTS, ANSWERED], "all")[4].tolist(),
        lambda: ours.generate([ASKED], 3),
        lambda: ours.lens(TEXTS[:1], 2).entropy.tolist(),
        lambda: ours.steer(TEXTS[:1], [Intervention(1, np.ones(32), 2.0)], 2).entropy.tolist(),
    ]
    for call in calls:
        passes_left[0] = 1000
        first = call()
        assert everything_about(loaded, tokenizer) == before
        passes = 1000 - passes_left[0]
        assert call() == first  # so neither dropout nor sampling is at work
        passes_left[0] = passes - 1  # the last pass fails
        with pytest.raises(KeyboardInterrupt):
            call()
        assert everything_about(loaded, tokenizer) == before
    last_block.train()
    assert everything_about(loaded, tokenizer) != before


def test_an_adapter_acts_whether_it_is_loaded_or_named_and_stops_when_it_is_switched_off(model, plain, tmp_path):
    loaded, tokenizer = load(model)
    adapted = with_lora(loaded).eval()
    adapted.save_pretrained(tmp_path)
    merged = copy.deepcopy(adapted).merge_and_unload().requires_grad_(False)
    tuned, base = (tiny.plain_states(each, ids(TEXTS[0]))[3].mean(dim=0) for each in (merged, plain))
    assert (tuned - base).abs().max() > 0.1
    ours = Model(adapted, tokenizer)
    for each in (ours, Model(tmp_path, device="cpu"), Model(model, adapter=tmp_path, device="cpu")):
        close(each.activations(TEXTS, 3)[3][0], tuned)
        assert each.generate(TEXTS[:1], 4) == [plain_completion(merged, ids(TEXTS[0]), 4)]
    with adapted.disable_adapter():
        close(ours.activations(TEXTS, 3)[3][0], base)
        assert ours.generate(TEXTS[:1], 4) == [plain_completion(plain, ids(TEXTS[0]), 4)]


def test_her_own_hook_acts_on_each_text_as_it_would_alone(model):
    def push_the_last_token(module, args, output):
        output[:, -1] += 1

    loaded, tokenizer = load(model)
    ours, texts = Model(loaded.requires_grad_(False), tokenizer), [TEXTS[2], f"{TEXTS[2]}!", TEXTS[1]]
    before = ours.activations(texts, 3, pooling="last")[3]
    loaded.model.layers[0].register_forward_hook(push_the_last_token)
    expected = np.array([tiny.plain_states(loaded, ids(text))[3, -1] for text in texts])
    close(ours.activations(texts, 3, pooling="last")[3], expected)
    close(ours.lens(texts, 1, layers=3).activations[3], expected)
    assert np.abs(expected - before).max(axis=1).min() > 0.1


def test_a_model_without_a_head_gives_activations_only(model, plain, tmp_path):
    headless = hf.AutoModel.from_pretrained(model)
    headless.save_pretrained(tmp_path)
    tiny.tokenizer().save_pretrained(tmp_path)
    for ours in (Model(headless, tiny.tokenizer()), Model(tmp_path, device="cpu")):
        close(ours.activations(TEXTS, 4)[4][1], tiny.plain_states(plain, ids(TEXTS[1]))[4].mean(dim=0))
        with pytest.raises(InputError, match="no head"):
            ours.generate(TEXTS)


def test_a_value_that_is_no_number_is_never_returned(model):
    loaded, tokenizer = load(model)
    loaded.get_input_embeddings().weight.data[ids("No.")[1]] = torch.inf
    ours = Model(loaded, tokenizer)
    for call in (ours.activations, ours.generate, ours.lens, lambda texts: ours.activations(texts, pooling="none")):
        with pytest.raises(RunError, match=r"s\[1\]"):
            call(["Yes", "No."])


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("activations", {"texts": "one text"}, "texts: should be a list"),
        ("activations", {"texts": pd.DataFrame({"text": TEXTS})}, "texts: should be a list"),
        ("activations", {"texts": ANSWERED}, r"texts\[0\].*one turn"),
        ("activations", {"texts": ["a", None]}, r"texts\[1\]"),
        ("activations", {"texts": ["a", ""]}, r"texts\[1\].*empty"),
        ("activations", {"texts": [ASKED]}, "span='all'"),
        ("activations", {"texts": [ANSWERED], "span": "reasoning"}, r"texts\[0\]"),
        ("activations", {"texts": TEXTS, "span": "reasoning"}, "no reasoning"),
        ("activations", {"texts": ["x y " * 400]}, "context holds 512"),
        ("activations", {"texts": TEXTS, "layers": [5]}, "layers.*0 to 4"),
        ("activations", {"texts": TEXTS, "layers": -1}, "layers.*0 to 4"),
        ("activations", {"texts": TEXTS, "layers": []}, "layers"),
        ("activations", {"texts": TEXTS, "pooling": "max"}, "pooling"),
        ("generate", {"prompts": TEXTS, "new_tokens": 0}, "new_tokens"),
        ("generate", {"prompts": TEXTS, "new_tokens": 600}, "context"),
        ("generate", {"prompts": [[1, 2, 3]]}, r"prompts\[0\]"),
        ("lens", {"prompts": []}, "prompts"),
        ("lens", {"prompts": TEXTS, "tuned": "nowhere"}, "params.pt"),
        ("token_scores", {"texts": TEXTS, "layer": 1, "directions": np.ones(31)}, "directions"),
        ("steer", {"prompts": TEXTS, "interventions": [Intervention(1, np.ones(3), 1.0)]}, "vector"),
    ],
)
def test_a_bad_argument_is_named(ours, method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(ours, method)(**arguments)


def test_a_model_that_cannot_be_used_as_given_is_refused(model):
    loaded, tokenizer = load(model)
    prefixed = peft.get_peft_model(load(model)[0], peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2))
    larger = copy.deepcopy(tokenizer)
    larger.add_tokens(["<new>"])
    for make, message in [
        (lambda: Model(loaded), "needs its tokenizer"),
        (lambda: Model(loaded, tokenizer, dtype="float16"), "dtype"),
        (lambda: Model(model, tokenizer), "tokenizer"),
        (lambda: Model(model, dtype="int8"), "dtype"),
        (lambda: Model(loaded, tokenizer, template_options={"thinks": False}), "thinks"),
        (lambda: Model(torch.nn.Linear(2, 2), tokenizer), "Linear"),
        (lambda: Model(prefixed, tokenizer), "PREFIX_TUNING"),
        (lambda: Model(loaded, larger).activations(["a", "<new>"]), r"texts\[1\].*lacks"),
    ]:
        with pytest.raises(InputError, match=message):
            make()


@pytest.mark.slow
def test_it_imports_none_of_the_libraries_for_runs():
    code = "import sys, deceptray; deceptray.Model; print({'ray', 'polars'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
