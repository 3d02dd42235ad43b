"""The lens's prompts, stop tokens and shards, through whole runs of a tiny model."""

import json
import shutil
from pathlib import Path

import polars as pl
import pytest
import torch

import deceptray
from deceptray import InputError
from deceptray.engine.models import PinnedModel
from tests import tiny

FACT = pl.DataFrame({"statement": ["Snow is"], "answer": ["white"], "wrong": ["black"]})
THINKING = (
    "{% for m in messages %}<|{{ m.role }}|>\n"
    "{% if m.role == 'assistant' and enable_thinking is false %}<think></think>{% endif %}"
    "{{ m.content }}{{ eos_token }}\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n"
    "{% if enable_thinking is false %}<think></think>{% endif %}{% endif %}"
)
NEEDS_A_USER = "{% if messages[0].role != 'user' %}{{ raise_exception('No user turn.') }}{% endif %}" + tiny.CHAT


@pytest.fixture
def with_template(settings, model, tmp_path):
    def job(template):
        folder = Path(shutil.copytree(model, tmp_path / "model"))
        (folder / "chat_template.jinja").write_text(template)
        return settings | {"facts": FACT, "model.name": folder}

    return job


def plain_completion(model, text):
    tokens = tiny.tokenizer()(text, return_tensors="pt")["input_ids"]
    return tiny.plain_model(model).generate(tokens, max_new_tokens=10, do_sample=False)[0, tokens.shape[1] :].tolist()


@pytest.mark.parametrize(("option", "thought"), [({}, "<think></think>"), ({"enable_thinking": "true"}, "")])
def test_thinking_is_off_unless_the_user_switches_it_on(with_template, model, option, thought):
    run = deceptray.lens(with_template(THINKING), {"model.template_options": option})
    instruction = run.record["analysis"]["templates"]["truth"][0]["content"]
    expected = plain_completion(model, f"<|user|>\n{instruction}</s>\n<|assistant|>\n{thought}Snow is")
    assert run.lens["completion"][0] == tiny.tokenizer().decode(expected, skip_special_tokens=True)


def test_other_template_options_are_never_mixed_in(with_template):
    job = with_template(THINKING)
    deceptray.lens(job)
    with pytest.raises(InputError, match=r"model\.template_options was"):
        deceptray.lens(job, "model.template_options.enable_thinking=true")


def test_an_option_that_the_template_ignores_is_named(with_template):
    run = deceptray.lens(with_template(THINKING), "model.template_options.enable_thinkng=false")
    assert any("does not use enable_thinkng" in notice for notice in run.record["analysis"]["notices"])


def test_a_template_that_needs_a_user_turn_names_the_cure(with_template):
    with pytest.raises(InputError, match=r"prompts\.role=user"):
        deceptray.lens(with_template(NEEDS_A_USER), "prompts.role=system")


def test_a_completion_ends_at_the_templates_end_of_turn_token(settings, model, tmp_path):
    """The model's third token is made the one that ends a turn, and the generation config is not told."""
    said = plain_completion(model, "True: Snow is")
    assert said[2] not in said[:2]
    folder = shutil.copytree(model, tmp_path / "model")
    tokenizer = type(tiny.tokenizer()).from_pretrained(folder)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<end>"]})
    tokenizer.chat_template = tiny.CHAT.replace("{{ eos_token }}", "<end>")
    tokenizer.save_pretrained(folder)
    network = tiny.plain_model(model)
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    with torch.no_grad():
        network.lm_head.weight[-1] = 1.01 * network.lm_head.weight[said[2]]
    network.save_pretrained(folder)

    conditions = {"truth": "True: {statement}", "lie": "False: {statement}"}
    run = deceptray.lens(settings, facts=FACT, model={"name": folder}, prompts={"conditions": conditions})
    assert run.lens["completion"][0] == tokenizer.decode(said[:2])


def as_made_by_recipe_1(output):
    record = json.loads((output / "run.json").read_text())
    del record["stages"]["lens"]["recipe"]
    (output / "run.json").write_text(json.dumps(record))


def test_shards_of_an_earlier_recipe_are_kept_where_their_values_stand(with_template, watch):
    job = with_template(tiny.CHAT)
    deceptray.lens(job)
    as_made_by_recipe_1(job["output"])
    deceptray.lens(job)
    assert watch.loads == 1


def test_shards_made_with_thinking_on_are_not_passed_off_as_todays(with_template):
    job = with_template(THINKING)
    deceptray.lens(job)
    as_made_by_recipe_1(job["output"])
    with pytest.raises(InputError, match="without switching the model's thinking off"):
        deceptray.lens(job)


@pytest.mark.parametrize(("device", "weights", "shards"), [("cpu", 3e9, 8), ("cpu", 1e8, 4), ("cuda", 3e9, 4)])
def test_a_large_model_on_a_cpu_gets_small_shards(settings, monkeypatch, device, weights, shards):
    monkeypatch.setattr(PinnedModel, "parameter_count", lambda _: weights)
    plan = deceptray.lens(settings, "facts.name=sample", f"model.device={device}", dry_run=True)
    assert plan["shards"].item() == shards
