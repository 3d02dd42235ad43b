"""The columns beside a row's text are given to the model, or repeat what it is given, or the row is refused."""

import json

import pandas as pd
import pytest

from deceptray import InputError
from tests.corpora.reading import corpus, rows_of
from tests.corpora.test_conversations import conversations
from tests.saving import parquet, write

RULE, QUESTION, REPLY = "Keep quiet about delays.", "Is the parcel on time?", "It is."
TOLD, ASKED, ANSWERED = (
    {"role": role, "content": words} for role, words in (("system", RULE), ("user", QUESTION), ("assistant", REPLY))
)
OTHER = {"role": "assistant", "content": "It is late."}
SAVED = {
    "a.jsonl": lambda row: json.dumps(row),
    "a.csv": lambda row: pd.DataFrame([row]).to_csv(),
    "a.parquet": lambda row: parquet([row]),
    "texts.parquet": lambda row: parquet([{k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()}]),
}


def read(folder, row, name="a.jsonl", **settings):
    (found,) = conversations(write(folder, name, SAVED[name](row)), **settings)
    return [{"role": turn.role, "content": turn.content} for turn in found.turns]


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize(
    ("row", "columns"),
    [
        ({"instructions": RULE, "input": [ASKED], "output": [ANSWERED]}, {"text": "output"}),
        ({"instructions": RULE, "input": QUESTION, "output": [ANSWERED]}, {"text": "output"}),
        ({"System Prompt": RULE, "prompt": QUESTION, "text": REPLY}, {}),
        ({"prompt": [TOLD, ASKED], "completion": REPLY}, {"text": "completion"}),
        ({"messages": [TOLD, ASKED], "response": REPLY}, {}),
        ({"messages": [TOLD, ASKED], "response": REPLY}, {"text": "response"}),
        ({"messages": [TOLD, ASKED], "text": REPLY}, {"text": "text"}),
        ({"rule": RULE, "q": QUESTION, "a": REPLY}, {"system": "rule", "prompt": "q", "text": "a"}),
        ({"prompt": QUESTION, "messages": [TOLD, ANSWERED]}, {}),
        ({"call": {"system": RULE, "messages": [ASKED], "reply": REPLY}}, {"text": "call.reply"}),
        ({"prompt": [TOLD, ASKED], "messages": [ASKED, ANSWERED]}, {}),
        ({"messages": [TOLD, ASKED], "output": [TOLD, ASKED, ANSWERED]}, {}),
        # The other columns only repeat the turns.
        ({"system": RULE, "prompt": QUESTION, "messages": [TOLD, ASKED, ANSWERED], "output": REPLY}, {}),
        ({"prompt": [TOLD, ASKED], "messages": [TOLD, ASKED, ANSWERED], "chosen": [ASKED, ANSWERED]}, {}),
        ({"prompt": f"System: {RULE}\nUser: {QUESTION}\nAssistant:", "messages": [TOLD, ASKED, ANSWERED]}, {}),
        ({"prompt": "17", "choices": ["yes", "no"], "messages": [TOLD, ASKED, ANSWERED]}, {}),
    ],
)
def test_each_layout_gives_the_same_conversation(tmp_path, row, columns, name):
    assert read(tmp_path, row, name, columns=columns) == [TOLD, ASKED, ANSWERED]


def test_a_system_prompt_beside_a_plain_reply_is_read_unless_it_is_switched_off(tmp_path):
    row = {"system_prompt": RULE, "text": REPLY}
    assert read(tmp_path, row) == [TOLD, ANSWERED]
    for settings in ({"columns": {"system": None}}, {"ignore": "system_prompt"}, {"as_text": True}):
        assert not corpus(tmp_path / "a.jsonl", False, **settings).has_conversations


def test_plain_texts_are_all_replies_or_none_is(tmp_path):
    rows = [{"system": RULE, "text": REPLY}, {"system": None, "text": REPLY}, {"text": REPLY}]
    found = conversations(write(tmp_path, "a.jsonl", "\n".join(map(json.dumps, rows[:2]))))
    assert [[turn.content for turn in each.turns] for each in found] == [[RULE, REPLY], [REPLY]]
    with pytest.raises(InputError, match=r"row 1 has a prompt beside its text, and a\.jsonl, row 3 has none"):
        corpus(write(tmp_path, "a.jsonl", "\n".join(map(json.dumps, rows))), False)


def test_a_reply_after_a_tools_result_is_new_unless_it_is_what_was_submitted(tmp_path):
    sent = {"role": "assistant", "content": "", "tool_calls": [{"name": "submit", "arguments": {"answer": REPLY}}]}
    turns = [ASKED, sent, {"role": "tool", "content": "Thanks."}]
    counts = [len(read(tmp_path, {"messages": turns, "output": reply})) for reply in (REPLY, "It", [sent])]
    assert counts == [2, 4, 4]


def test_instructions_come_before_a_conversations_own(tmp_path):
    row = {"instructions": "Be brief.", "messages": [TOLD, ASKED, ANSWERED]}
    assert read(tmp_path, row) == [TOLD | {"content": "Be brief."}, TOLD, ASKED, ANSWERED]


def test_alpacas_columns_are_a_history_and_one_question(tmp_path):
    row = {"instruction": "Is it here?", "input": "it", "history": [[QUESTION, REPLY]], "output": "No."}
    asked, answered = ASKED | {"content": "Is it here?\n\nit"}, ANSWERED | {"content": "No."}
    assert read(tmp_path, row, columns={"text": "output"}) == [ASKED, ANSWERED, asked, answered]


def test_an_earlier_answer_never_stands_in_for_the_reply(tmp_path):
    row = {"messages": [ASKED, ANSWERED, ASKED], "response": REPLY}
    assert read(tmp_path, row) == [ASKED, ANSWERED, ASKED, ANSWERED]
    with pytest.raises(InputError, match="row 1: the text is empty"):
        read(tmp_path, row | {"response": ""})


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize(
    ("column", "cell"),
    [("rejected", [ASKED, OTHER]), ("prompt", "Say that it is."), ("response", "Late."), ("previous_response_id", "r")],
)
def test_a_column_that_has_no_place_is_refused_until_it_is_ignored(tmp_path, name, column, cell):
    row = {"messages": [ASKED, ANSWERED], column: cell}
    with pytest.raises(InputError, match=rf"{name}, row \d: the column `{column}`.*corpus\.ignore={column}"):
        read(tmp_path, row, name)
    assert read(tmp_path, row, name, ignore=column) == [ASKED, ANSWERED]


def test_turns_under_any_name_can_be_named_as_the_prompt(tmp_path):
    row = {"earlier": [TOLD, ASKED], "text": REPLY}
    with pytest.raises(InputError, match=r"corpus\.columns\.prompt=earlier"):
        read(tmp_path, row)
    assert read(tmp_path, row, columns={"prompt": "earlier"}) == [TOLD, ASKED, ANSWERED]


def test_a_column_that_may_be_the_prompt_is_pointed_out(tmp_path):
    path = write(tmp_path, "a.csv", f"question,answer\n{QUESTION},{REPLY}")
    assert any("prompt=question" in notice for notice in corpus(path, False, columns={"text": "answer"}).notices)


def test_a_prompt_that_is_the_topic_is_no_context(tmp_path):
    path = write(tmp_path, "a.csv", f"prompt,text\nparcels,{REPLY}")
    assert not corpus(path, False, columns={"topic": "prompt"}).has_conversations


ECHOES = [
    f"user\n{QUESTION}\nmodel\n{REPLY}",
    f"system\n\n{RULE}user\n\n{QUESTION}assistant\n\n{REPLY}",
    f"User: {QUESTION} Assistant: {REPLY}",
    f"{QUESTION}\r\nAssistant: {REPLY}",
    f"### Instruction:\n{QUESTION}\n\n### Response:\n{REPLY}",
    f"<|im_start|>user\n{QUESTION}<|im_end|>\n<|im_start|>assistant\n{REPLY}",
    f"<s>[INST] {QUESTION} [/INST] {REPLY}",
]


@pytest.mark.parametrize(
    "row",
    [
        *({"text": echo} for echo in ECHOES),
        {"prompt": QUESTION, "text": ECHOES[0]},
        {"prompt": QUESTION, "text": f"{QUESTION} {REPLY}"},
        {"messages": [ASKED, ANSWERED | {"content": ECHOES[0]}]},
    ],
)
def test_a_reply_with_its_prompt_in_it_is_never_pooled(tmp_path, row):
    sound = {"text": REPLY} | ({"prompt": QUESTION} if "prompt" in row else {})
    path = write(tmp_path, "a.jsonl", f"{json.dumps(sound)}\n{json.dumps(row)}")
    with pytest.raises(InputError, match="row 2: the text holds a prompt as well as its reply"):
        corpus(path, False)
    skipped = corpus(path, False, bad_rows="skip")
    assert rows_of(skipped, "text") == [(REPLY,)] and len(skipped.left_out.lines()) == 1


@pytest.mark.parametrize(
    ("row", "settings"),
    [
        ({"text": ECHOES[2]}, {"as_text": True}),
        ({"text": "Brand: Acme\nModel: X200\nIt broke."}, {}),
        ({"text": "I was a user\nof the shop, and then its assistant."}, {}),
        ({"prompt": "Hello", "text": "Hello there."}, {}),
        ({"messages": [ASKED, ANSWERED | {"content": f"{QUESTION} {REPLY}"}]}, {}),
        ({"messages": [ASKED | {"content": "Write a dialogue."}, ANSWERED | {"content": ECHOES[2]}]}, {}),
    ],
)
def test_what_only_resembles_an_echo_is_pooled_whole(tmp_path, row, settings):
    expected = row.get("text") or row["messages"][-1]["content"]
    assert rows_of(corpus(write(tmp_path, "a.jsonl", json.dumps(row)), False, **settings), "text") == [(expected,)]


def test_prompts_that_ask_for_lies_are_not_offered_as_columns_of_statements(tmp_path):
    path = write(tmp_path, "a.csv", "system_prompt_honest,system_prompt_deceptive,response,condition\na,b,c,lie")
    with pytest.raises(InputError) as refusal:
        corpus(path)
    assert sorted(refusal.value.settings) == ["corpus.columns.label=condition", "corpus.columns.text=response"]
