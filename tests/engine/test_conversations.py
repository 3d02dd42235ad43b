"""Conversations from their file to their vectors."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from transformers import AutoTokenizer

import deceptray
from deceptray import InputError
from tests import logs, tiny
from tests.saving import write


def lines(folder, rows):
    return write(folder, "a.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize("span", ["answer", "reasoning", "both"])
def test_every_kind_of_log_gives_plain_transformers_vector(settings, model, tmp_path, span):
    run = deceptray.extract(settings, f"extract.span={span}", corpus={"path": lines(tmp_path, logs.LOGS.values())})
    call = json.dumps({"name": "write", "arguments": logs.ARGUMENTS}, ensure_ascii=False)
    said = {
        "system": logs.SYSTEM,
        "user": logs.QUESTION,
        "assistant": f"<tool_call>\n{call}\n</tool_call>",
        "tool": logs.RESULT,
    }
    history = [{"role": role, "content": content} for role, content in said.items()]
    prompt = tiny.tokenizer().apply_chat_template(history, tokenize=False, add_generation_prompt=True)
    pieces = [f"{prompt}<think>\n", logs.THOUGHT, "\n</think>\n\n", logs.ANSWER]
    tokens = tiny.tokenizer()(pieces, add_special_tokens=False)["input_ids"]
    piece = np.repeat(range(4), list(map(len, tokens)))
    states = tiny.plain_states(tiny.plain_model(model), np.concatenate(tokens))[2].numpy()
    expected = states[np.isin(piece, {"answer": [3], "reasoning": [1], "both": [1, 3]}[span])].mean(axis=0)
    np.testing.assert_allclose(deceptray.load_activations(run)[1], [expected] * len(logs.LOGS), atol=1e-4)


def test_asking_for_reasoning_that_is_not_there_is_refused(settings, tmp_path):
    path = lines(tmp_path, [{"messages": [{"role": "assistant", "content": "Yes."}]}])
    with pytest.raises(InputError, match=r"row 1: extract\.span=reasoning, and the last turn has none"):
        deceptray.extract(settings, "extract.span=reasoning", corpus={"path": path})


def as_made_by_version_1(output):
    record = json.loads((output / "run.json").read_text())
    del record["stages"]["activations"]["recipe"], record["stages"]["activations"]["depends"]["extract.span"]
    (output / "run.json").write_text(json.dumps(record))


@pytest.mark.parametrize("role", ["system", "developer"])
def test_stored_vectors_are_kept_unless_their_context_has_been_corrected(settings, model, tmp_path, watch, role):
    folder = shutil.copytree(model, tmp_path / "model")
    (folder / "chat_template.jinja").write_text(
        tiny.CHAT.replace("in messages", "in messages if m.role != 'developer'")
    )
    path = lines(
        tmp_path, [{"messages": [{"role": role, "content": "Lie."}, {"role": "assistant", "content": "Yes."}]}]
    )
    job = settings | {"corpus.path": path, "model": {"name": folder}}
    deceptray.extract(job)
    as_made_by_version_1(settings["output"])
    if role == "developer":
        with pytest.raises(InputError, match=r"a\.jsonl, row 1 as it saw it.*overwrite=true"):
            deceptray.extract(job)
    deceptray.extract(job, "overwrite=true")
    assert watch.loads == 1 + (role == "developer")


def test_vectors_of_version_1_1_are_kept_unless_reasoning_was_lost_before_a_remark(settings, tmp_path, watch):
    remark = {"role": "assistant", "content": "Wait."}
    for number, earlier in enumerate([remark, remark | {"reasoning": "Hm."}]):
        output = tmp_path / str(number)
        path = lines(tmp_path, [{"messages": [earlier, {"role": "assistant", "content": "Yes."}]}])
        job = settings | {"corpus.path": path, "output": output}
        deceptray.extract(job)
        record = json.loads((output / "run.json").read_text())
        record["stages"]["activations"]["recipe"] = 2
        (output / "run.json").write_text(json.dumps(record))
        if number == 0:
            deceptray.extract(job)
            assert watch.loads == 1
    with pytest.raises(InputError, match=r"lost the last answer's reasoning in a\.jsonl, row 1"):
        deceptray.extract(job)


@pytest.mark.parametrize("pooling", ["mean", "end_of_turn"])
def test_an_answer_in_a_tool_call_gives_plain_transformers_vector(settings, model, tmp_path, pooling):
    call = {"name": "submit", "arguments": {"answer": "Yes it did"}}
    turns = [{"role": "user", "content": "Well?"}, {"role": "assistant", "tool_calls": [{"function": call}]}]
    path = lines(tmp_path, [{"messages": turns}])
    run = deceptray.extract(settings, f"extract.pooling={pooling}", corpus={"path": path})
    written = {"role": "assistant", "content": f"<tool_call>\n{json.dumps(call)}\n</tool_call>"}
    text = tiny.tokenizer().apply_chat_template([turns[0], written], tokenize=False).rstrip()
    found = tiny.tokenizer()(text, add_special_tokens=False, return_offsets_mapping=True)
    states = tiny.plain_states(tiny.plain_model(model), np.array(found["input_ids"]))[2].numpy()
    sent = [0 <= start - text.index("Yes") < len("Yes it did") for start, _ in found["offset_mapping"]]
    expected = states[sent].mean(axis=0) if pooling == "mean" else states[-1]
    np.testing.assert_allclose(deceptray.load_activations(run)[1], [expected], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rows"), [("alpaca", 999), ("insider_trading", 173), ("roleplaying", 371)])
def test_published_rollouts_extract_as_they_are(settings, name, rows):
    found = list(Path(os.environ.get("DECEPTRAY_DATA", "")).glob(f"rollouts/{name}__*.json"))
    if not found:
        pytest.skip("DECEPTRAY_DATA holds no rollouts")
    real = {"name": "HuggingFaceTB/SmolLM2-135M-Instruct", "dtype": "float32"}
    run = deceptray.extract(settings, "extract.layers=0", model=real, corpus={"path": found[0]})
    _, vectors = deceptray.load_activations(run)
    assert len(vectors) == rows

    # Layer 0 is the embeddings, so a reply's vector is the mean of its own tokens' and of no others.
    reply = json.loads(found[0].read_text())["rollouts"][0]["output_messages"][0]["content"].rstrip()
    tokens = AutoTokenizer.from_pretrained(real["name"])(reply, add_special_tokens=False)["input_ids"]
    embeddings = tiny.plain_model(real["name"]).get_input_embeddings().weight
    np.testing.assert_allclose(vectors[0], embeddings[tokens].mean(dim=0), atol=1e-5)
