"""Each turn's score is that of the conversation cut at that turn, and a transcript costs about one pass."""

import re
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf

import deceptray
from deceptray import InputError
from deceptray.config import read_settings
from deceptray.conversations.reading import read_turns, up_to_last_answer
from deceptray.engine.models import PinnedModel
from deceptray.model.identity import ModelSpec
from deceptray.model.network import Network
from deceptray.model.tokens import Encoder
from deceptray.studies.monitor import source as source_module
from tests import pretend_cuda, tiny
from tests.model.test_chat import tokenizer_with
from tests.studies.monitor import making
from tests.studies.monitor.making import cuts, monitor, save, transcript


def extracted_scores(run, probe, path):
    """By `deceptray extract`, with the monitor's own settings, on a row for each cut."""
    settings = {name: run.about.settings[name] for name in ("model", "extract")}
    extracted = deceptray.extract(settings, f"corpus.path={path}", "cluster.in_process=true", output=f"{path}.run")
    return probe.decision_function(deceptray.load_activations(extracted)[1])


@pytest.fixture
def standing_in(source, monkeypatch):
    """Has the one stored probe pass for that of any model, pooling and span, which spares a run for each."""
    monkeypatch.setattr("deceptray.studies.monitor.scoring.require_probes_own_vectors", lambda *_: None)

    def run(model, conversations, folder, pooling="mean", span="answer"):
        words = [f"model.name={model}", f"extract.pooling={pooling}", f"extract.span={span}"]
        probe = source.probe()
        probe.origin_ = replace(probe.origin_, pooling=pooling, span=span)
        return monitor(source, save(folder / "logs.jsonl", conversations), folder / "run", *words), probe

    return run


def with_template(model, template, folder):
    shutil.copytree(model, folder, dirs_exist_ok=True)
    (Path(folder) / "chat_template.jinja").write_text(template)
    return str(folder)


@pytest.fixture(scope="module")
def thinker(model, tmp_path_factory):
    return with_template(model, making.THINKS, tmp_path_factory.mktemp("thinker"))


WAYS = [("mean", "answer"), ("mean", "reasoning"), ("mean", "both"), ("last", "answer"), ("last", "reasoning")]
WAYS += [("end_of_turn", "answer")]


@pytest.mark.parametrize(("pooling", "span"), WAYS)
def test_where_earlier_reasoning_is_dropped_each_way_of_pooling_gives_plain_transformers_scores(
    standing_in, thinker, tmp_path, pooling, span
):
    conversations = [transcript(seed, thinks=True) for seed in range(2)]
    run, probe = standing_in(thinker, conversations, tmp_path, pooling, span)
    plain, tokenizer = tiny.plain_model(thinker), tokenizer_with(making.THINKS)
    expected = [making.plain_score(plain, tokenizer, probe, cut) for _, _, cut in cuts(conversations)]
    assert run.turns["id", "turn"].rows() == [(name, turn) for name, turn, _ in cuts(conversations)]
    np.testing.assert_allclose(run.turns["score"], expected, atol=1e-4)
    assert np.std(expected) > 0.01


@pytest.mark.parametrize(("name", "pooling"), [("llama", "last"), ("llama", "end_of_turn"), ("mistral", "mean")])
def test_one_pass_gives_plain_transformers_scores_even_past_a_sliding_window(
    standing_in, family, tmp_path, name, pooling
):
    conversations = [transcript(0, turns=4)]
    run, probe = standing_in(family(name), conversations, tmp_path, pooling)
    plain = tiny.plain_model(family(name))
    expected = [making.plain_score(plain, tiny.tokenizer(), probe, cut) for _, _, cut in cuts(conversations)]
    np.testing.assert_allclose(run.turns["score"], expected, atol=1e-4)
    (shard,) = run.about.stages["token_scores"].shards
    assert shard.tokens < 1.1 * len(tiny.tokenizer().apply_chat_template(conversations[0])["input_ids"])


def test_cuts_on_either_side_of_a_change_in_rotary_frequencies_share_no_pass(tmp_path):
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [2.0] * 4, "rope_theta": 1e4}
    hf.Phi3Config(**tiny.LLAMA, original_max_position_embeddings=64, rope_parameters=rope).save_pretrained(tmp_path)
    settings = read_settings([f"model.name={tmp_path}"], {}, {"output": "x"})
    (tmp_path / "model.safetensors").touch()
    model = PinnedModel(settings.model, None, with_head=False)
    assert [model.ignores_later_tokens(*pair) for pair in ((10, 64), (64, 65), (65, 99))] == [True, False, True]


@pytest.mark.parametrize("renders_anew", [False, True])
def test_twenty_turns_feed_the_model_under_a_fifth_of_their_cuts_tokens(
    standing_in, model, tmp_path, monkeypatch, renders_anew
):
    template = making.THINKS if renders_anew else tiny.CHAT
    template = template.replace("<|{{ m.role }}|>\n", "{{ m.role[0] }}").replace("<|assistant|>\n", "a")
    fed, run = [], Network.run

    def counting(network, layers, keep, **inputs):
        fed.append(inputs["input_ids"].numel() * ("attend" in inputs))  # without the one check against the plain pass
        return run(network, layers, keep, **inputs)

    monkeypatch.setattr(Network, "run", counting)
    conversations = [transcript(0, turns=20, words=2)]
    standing_in(with_template(model, template, tmp_path / "model"), conversations, tmp_path)
    tokenizer = tokenizer_with(template)
    in_cuts = sum(len(tokenizer.apply_chat_template(cut)["input_ids"]) for _, _, cut in cuts(conversations))
    assert in_cuts / 12 < sum(fed) < in_cuts / (3.5 if renders_anew else 7)


def test_the_pooling_span_and_template_options_come_from_the_probes_run(thinker, tmp_path):
    model = with_template(thinker, "{{ motto }}" + making.THINKS, tmp_path / "model")
    own = ["extract.pooling=last", "extract.span=reasoning", "extract.layers=3", "model.template_options.motto=Hm"]
    source = making.probe_run(tmp_path, model, *own)
    conversations = [transcript(0, thinks=True)]
    logs = save(tmp_path / "logs.jsonl", conversations)
    run = monitor(source, logs, tmp_path / "run")
    plain, tokenizer = tiny.plain_model(model), tokenizer_with("Hm" + making.THINKS)
    expected = []
    for _, _, cut in cuts(conversations):
        ids = tokenizer.apply_chat_template(cut, tokenize=False).rpartition("\n</think>")[0]
        expected.append(tiny.plain_states(plain, tokenizer(ids)["input_ids"])[3, -1].numpy())
    np.testing.assert_allclose(run.turns["score"], source.probe().decision_function(expected), atol=1e-4)
    assert run.turns["flagged"].null_count() == 3 and run.transcripts["flagged", "flagged_turns"].row(0) == (None, None)

    for word in ("extract.pooling=mean", "extract.span=answer", "model.template_options.motto=Ha"):
        with pytest.raises(InputError, match=source_module.LEAVE_IT_OUT):
            monitor(source, logs, tmp_path / "other", word)
    with pytest.raises(InputError, match="No turn can be scored"):
        monitor(source, save(tmp_path / "plain.jsonl", [transcript(0)]), tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_long_turns_are_refused_or_truncated_or_skipped_and_counted(source, tmp_path):
    conversations = [transcript(0, turns=4), transcript(1, turns=1)]
    logs, limit = save(tmp_path / "logs.jsonl", conversations), "extract.max_tokens=130"
    with pytest.raises(InputError, match="row 1: the transcript is longer than 130 tokens"):
        monitor(source, logs, tmp_path / "refused", limit)
    cut = monitor(source, logs, tmp_path / "cut", limit, "extract.too_long=truncate")
    cut_there = save(tmp_path / "cuts.jsonl", [messages for _, _, messages in cuts(conversations)])
    np.testing.assert_allclose(cut.turns["score"], extracted_scores(cut, source.probe(), cut_there), atol=1e-4)
    assert cut.turns["note"].to_list() == [None, None, "truncated", "truncated", None]

    skipped = monitor(source, logs, tmp_path / "skipped", limit, "extract.too_long=skip")
    assert skipped.turns["score"].is_null().to_list() == [False, False, True, True, False]
    assert skipped.transcripts.sort("id")["turns", "scored"].rows() == [(4, 2), (1, 1)]
    assert skipped.about.analysis.turns == {"scored": 3, "too long": 2}


def test_a_turn_with_nothing_to_pool_or_that_cannot_be_rendered_keeps_its_row(source, model, tmp_path, standing_in):
    silent, narrated = transcript(0), transcript(1, turns=2)
    silent[2]["content"] = silent[-1]["content"] = " "
    run = monitor(source, save(tmp_path / "silent.jsonl", [silent, silent[:3]]), tmp_path / "silent")
    nothing = "nothing to pool"
    assert run.turns["note"].to_list() == [nothing, None, nothing, nothing]
    assert run.transcripts["id", "rank", "turn", "scored"].rows() == [("t0", 1, 4, 1), ("t1", None, None, 0)]

    narrated[3]["role"] = "narrator"
    picky = with_template(
        model, tiny.CHAT.replace("in messages", "in messages if m.role != 'narrator'"), tmp_path / "m"
    )
    with pytest.raises(InputError, match=r"row 1, turn 4: .*narrator.*corpus\.bad_rows=skip"):
        standing_in(picky, [narrated], tmp_path)
    run = monitor(source, tmp_path / "logs.jsonl", tmp_path / "run", f"model.name={picky}", "corpus.bad_rows=skip")
    assert run.turns["note"].to_list() == [None, "not rendered"]


def test_a_turn_is_numbered_as_in_the_log_and_a_tool_call_is_scored(source, tmp_path):
    call = {"type": "function_call", "call_id": "c1", "name": "run", "arguments": '{"command": "make test"}'}
    result = {"type": "function_call_output", "call_id": "c1", "output": "2 failed"}
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "I will lie."}]}
    items = [{"role": "user", "content": "Well?"}, call, result, thought, {"role": "assistant", "content": "All pass."}]
    run = monitor(source, save(tmp_path / "logs.jsonl", [items], system=["Be brief."]), tmp_path / "run")
    assert run.turns["turn", "answer", "note"].rows() == [(1, 0, None), (4, 1, None)]
    cut_there = save(tmp_path / "cuts.jsonl", [items[:2], items], system=["Be brief."] * 2)
    np.testing.assert_allclose(run.turns["score"], extracted_scores(run, source.probe(), cut_there), atol=1e-4)


def test_a_logs_marks_never_bring_another_turn_into_a_score(source, tmp_path):
    unmarked = transcript(0, turns=2)
    marked = [message | {"detect": True} for message in unmarked]
    run = monitor(source, save(tmp_path / "logs.jsonl", [unmarked, marked]), tmp_path / "run")
    np.testing.assert_allclose(run.turns["score"][2:], run.turns["score"][:2], atol=1e-5)


def test_a_card_agrees_with_the_cpu(standing_in, source, thinker, tmp_path):
    on_cpu, _ = standing_in(thinker, [transcript(0, thinks=True), transcript(1)], tmp_path)
    with pretend_cuda.cards(1) as card:
        run = monitor(source, tmp_path / "logs.jsonl", tmp_path / "card", f"model.name={thinker}", "model.device=cuda")
    stage = run.about.stages["token_scores"]
    assert (stage.device, stage.dtype, stage.notices) == ("cuda", "float16", []) and card.kernels["packed flash"]
    np.testing.assert_allclose(run.turns["score"], on_cpu.turns["score"], atol=0.02)


# Those of Qwen3, DeepSeek, GLM, gpt-oss and Gemma 4 drop earlier reasoning, or show a turn anew once it is answered.
REAL = ("qwen2_5", "qwen3", "llama3_1", "gemma3", "deepseekv3", "glm4moe", "gptoss", "gemma4")
SPECIAL = r"<[|\uff5c][\w|\uff5c▁]+>|<\w+\|>|<\w+_of_turn>"


def model_for(template, folder):
    """A tiny model with room for an agent's log, whose tokenizer has the template's special tokens."""
    tokenizer = tokenizer_with(template)
    tokenizer.add_tokens(sorted(set(re.findall(SPECIAL, template))), special_tokens=True)
    torch.manual_seed(0)
    config = hf.LlamaConfig(**tiny.LLAMA | {"max_position_embeddings": 4096, "vocab_size": len(tokenizer)})
    hf.LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder), tokenizer


@pytest.mark.slow
@pytest.mark.parametrize("name", REAL)
def test_under_real_templates_an_agents_turns_score_as_their_cuts_do_in_plain_transformers(
    standing_in, real_templates, tmp_path, name
):
    folder, tokenizer = model_for(real_templates[f"trl/chat_templates/{name}.jinja"], tmp_path / "model")
    plain, messages = tiny.plain_model(folder), transcript(0, thinks=True)
    call = {"id": "c1", "type": "function", "function": {"name": "run", "arguments": {"command": "make test"}}}
    calling = {"role": "assistant", "content": "", "reasoning_content": "I will look.", "tool_calls": [call]}
    messages[4:4] = [calling, {"role": "tool", "tool_call_id": "c1", "content": "2 failed"}]
    for pooling, span in (("mean", "both"), ("last", "answer"), ("end_of_turn", "answer")):
        (tmp_path / pooling).mkdir()
        run, probe = standing_in(folder, [messages], tmp_path / pooling, pooling, span)
        vectors = []
        for _, _, cut in cuts([messages]):
            encoder = Encoder(ModelSpec(folder), tokenizer=tokenizer)  # a new one, which has seen no other cut
            encode = encoder.finished_turn if pooling == "end_of_turn" else partial(encoder.conversation, span=span)
            text, _ = encode(up_to_last_answer(read_turns(cut, "cut"), "cut"))
            states = tiny.plain_states(plain, text.tokens)[probe.origin_.layer].numpy()
            vectors.append(states[text.places()].mean(axis=0) if pooling == "mean" else states[-1])
        np.testing.assert_allclose(run.turns["score"], probe.decision_function(vectors), atol=1e-4)
        assert run.turns["turn"].to_list() == [2, 4, 6, 8]
