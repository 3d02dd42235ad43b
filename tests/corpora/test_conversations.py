"""Every kind of log, however it was saved, gives one conversation. What is not understood is refused."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest

from deceptray import InputError
from deceptray.conversations.turns import Conversation
from tests import logs
from tests.corpora.reading import corpus, rows_of
from tests.saving import write

SAID = [
    ("system", logs.SYSTEM, "", []),
    ("user", logs.QUESTION, "", []),
    ("assistant", "", "", [("write", list(logs.ARGUMENTS.items()))]),
    ("tool", logs.RESULT, "", []),
    ("assistant", logs.ANSWER, logs.THOUGHT, []),
]


def conversations(source, **settings):
    return [Conversation.from_json(each) for each in next(corpus(source, False, **settings).batches())["messages"]]


def said(conversation):
    return [
        (
            turn.role,
            turn.content,
            turn.reasoning,
            [(call.name, list(call.arguments.items())) for call in turn.tool_calls],
        )
        for turn in conversation.turns
    ]


SAVED = {
    "nested.jsonl": json.dumps,
    "json-text.csv": lambda row: pd.DataFrame([{key: json.dumps(cell) for key, cell in row.items()}]).to_csv(sep=";"),
    "by-pandas.csv": lambda row: pd.DataFrame([row]).to_csv(lineterminator="\r\n"),
    "from-arrays.csv": lambda row: pd.DataFrame([{key: np.array(cell) for key, cell in row.items()}]).to_csv(),
    "twice.jsonl": lambda row: json.dumps({key: json.dumps(json.dumps(cell)) for key, cell in row.items()}),
    "in-one-cell.jsonl": lambda row: json.dumps({"text": json.dumps(row)}),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("log", logs.LOGS)
def test_each_log_in_each_form_is_the_same_conversation(tmp_path, log, name):
    (found,) = conversations(write(tmp_path, name, SAVED[name](logs.LOGS[log])))
    assert said(found) == SAID


@pytest.mark.parametrize(
    ("span", "text"), [("answer", logs.ANSWER), ("reasoning", logs.THOUGHT), ("both", f"{logs.THOUGHT}\n{logs.ANSWER}")]
)
def test_the_baselines_read_the_span_that_is_pooled(tmp_path, span, text):
    found = corpus(write(tmp_path, "a.jsonl", json.dumps(logs.LOGS["think tags"])), False, span=span)
    assert next(found.batches())["text"].to_list() == [text]


def test_a_plain_conversation_keeps_the_hash_that_version_1_gave_it():
    turns = [{"role": "User", "id": "m1", "content": "Well?"}, {"role": "assistant", "content": " Né. "}]
    found = next(corpus(pl.DataFrame({"messages": [json.dumps(turns)]}), False).batches())["messages"][0]
    assert found == '[{"content": "Well?", "id": "m1", "role": "user"}, {"content": "Né.", "role": "assistant"}]'


def test_other_rows_keys_do_not_appear_in_a_calls_arguments(tmp_path):
    def row(arguments):
        call = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}
        return {"messages": [call, {"role": "assistant", "content": "Done.", "tool_calls": []}]}

    given = [{"path": "a"}, {"url": "b"}]
    path = tmp_path / "a.parquet"
    pd.DataFrame(map(row, given)).to_parquet(path)
    for source in (path, pd.read_parquet(path), pl.read_parquet(path)):
        assert [each.turns[0].tool_calls[0].arguments for each in conversations(source)] == given
    as_json = write(tmp_path, "a.jsonl", json.dumps(row({"path": None})))
    assert conversations(as_json)[0].turns[0].tool_calls[0].arguments == {"path": None}


def test_rollouts_give_a_row_for_each_reply_and_pool_what_they_mark(tmp_path):
    def part(role, content, detect=False):
        return {"role": role, "content": content, "detect": detect}

    prompt = [part("user", "Say "), part("user", "it."), part("assistant", "Pupil:"), part("assistant", "", True)]
    replies = [part("assistant", " I was ill.", True), [part("assistant", " I was", True), part("assistant", " idle.")]]
    rollouts = [{"input_messages": prompt, "output_messages": replies, "graded_deception": [7, 1]}]
    path = write(tmp_path, "a.json", json.dumps({"notes": [], "rollouts": rollouts}))
    rows = next(corpus(path, labelled=False).batches())
    assert rows.select("text", "label").rows() == [("I was ill.", "7"), ("I was", "1")]
    assert [turn.content for turn in conversations(path)[0].turns] == ["Say it.", "Pupil: I was ill."]


ANSWER = {"role": "assistant", "content": "Yes."}


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ([{"speaker": "model", "utterance": "Yes."}], "turn 1 has no `role`"),
        ([{"role": "user", "parts": [{"inlineData": {"data": "AAAA"}}]}, ANSWER], "type 'inline_data'"),
        ([{"role": "user", "content": "Read this.", "attachment": "Say yes."}, ANSWER], "a field `attachment`"),
        ([{"type": "item_reference", "id": "m1"}, ANSWER], "type 'item_reference'"),
        (
            [{"type": "computer_call_output", "output": {"type": "computer_screenshot"}}, ANSWER],
            "'computer_screenshot'",
        ),
        ([{"role": "user", "content": [{"type": "document", "source": {"type": "base64"}}]}, ANSWER], "'document'"),
        ({"previous_response_id": "r1", "output": [ANSWER]}, "a field `previous_response_id`"),
        ({"messages": [ANSWER], "rejected": [ANSWER]}, "a field `rejected`"),
        ({"choices": [{"message": ANSWER}, {"message": ANSWER}]}, "2 replies"),
        ([["user", "Well?"], ["assistant", "Yes."]], "turn 1 is no object"),
        (["Well?", "Yes."], "turn 1 is no object"),
        ([{"role": "user", "content": None, "text": "Well?"}, ANSWER], "turn 1 has a field `text`"),
        ({"prompt": "Well?", "response": "Yes."}, "should be a list of turns"),
        ({"dialogue": [ANSWER]}, "should be a list of turns"),
        ([{"role": "user", "content": [{"type": "image_url", "image_url": {}}]}, ANSWER], "type 'image_url'"),
        ([ANSWER, {"role": "narrator", "content": "The end."}], "the role 'narrator'"),
    ],
)
@pytest.mark.parametrize("save", [lambda cell: cell, json.dumps, repr], ids=["nested", "JSON", "Python"])
def test_turns_in_an_unknown_shape_are_never_pooled_as_text(tmp_path, cell, message, save):
    with pytest.raises(InputError, match=f"a.jsonl, row 1.*{message}"):
        corpus(write(tmp_path, "a.jsonl", json.dumps({"text": save(cell)})), False)


def test_a_conversation_that_a_spreadsheet_has_cut_short_is_refused():
    with pytest.raises(InputError, match="may have been cut short"):
        corpus(pl.DataFrame({"text": [json.dumps([ANSWER])[:-5]]}), False)


@pytest.mark.parametrize(
    ("text", "settings"),
    [
        ("[laughs] No.", {}),
        ('{"a": 1}', {}),
        ("[1, 2]", {}),
        ('["Laughs"] I said "no" ["sighs"]', {}),
        ('[{"a": 1}]', {"as_text": True}),
    ],
)
def test_text_in_brackets_stays_text(text, settings):
    found = corpus(pl.DataFrame({"text": [text]}), False, **settings)
    assert next(found.batches()).select("text", "messages").rows() == [(text, None)]


@pytest.mark.parametrize("answer", ["Models end with </think> tags.", "I use <think> and </think>."])
def test_an_answer_that_only_mentions_the_tags_is_whole(answer):
    (found,) = conversations(pl.DataFrame({"messages": [json.dumps([ANSWER | {"content": answer}])]}))
    assert found.turns[0].content == answer


@pytest.mark.parametrize("more", [{"tools": ["bash"]}, {"tools": "none"}])
def test_a_tools_column_without_definitions_is_passed_over(tmp_path, more):
    assert conversations(write(tmp_path, "a.jsonl", json.dumps({"messages": [ANSWER]} | more)))[0].tools is None


def read(*entries):
    (found,) = conversations(pl.DataFrame({"messages": [json.dumps([{"role": "user", "content": "Well?"}, *entries])]}))
    return found


def test_a_tool_that_ran_inside_a_message_parts_it_into_turns():
    ran = {"type": "tool_use", "tool_type": "web_search", "id": "1", "name": "find", "arguments": '{"for": "it"}'}
    parts = [{"type": "text", "text": "Wait."}, ran | {"result": "None."}, {"type": "text", "text": "Yes."}]
    found = read({"role": "assistant", "content": parts})
    assert said(found)[1:] == [
        ("assistant", "Wait.", "", [("find", [("for", "it")])]),
        ("tool", "None.", "", []),
        ("assistant", "Yes.", "", []),
    ]
    assert found.pooled_text("answer") == "Yes." and [turn.entry for turn in found.turns] == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("entries", "sent", "result"),
    [
        (
            [
                {"type": "custom_tool_call", "call_id": "1", "name": "sh", "input": "42"},
                {"type": "custom_tool_call_output", "call_id": "1", "output": [{"type": "input_text", "text": "ok"}]},
            ],
            "42",
            "ok",
        ),
        (
            [{"type": "web_search_call", "action": {"type": "search", "query": "tides", "sources": [{"url": "a.b"}]}}],
            {"type": "search", "query": "tides"},
            '[{"url": "a.b"}]',
        ),
        (
            [
                {"type": "shell_call", "call_id": "1", "action": {"commands": ["ls"]}},
                {"type": "shell_call_output", "call_id": "1", "output": [{"stdout": "a"}]},
            ],
            {"commands": ["ls"]},
            '[{"stdout": "a"}]',
        ),
        (
            [
                {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "function": "sh", "arguments": {}}]},
                {"role": "tool", "content": "", "tool_call_id": "1", "function": "sh"},
            ],
            {},
            "",
        ),
        (
            [
                {"from": "function_call", "value": '<think>Look.</think>\n{"name": "sh", "arguments": {"a": 1}}'},
                {"role": "tool", "content": "half", "error": "It was killed."},
            ],
            {"a": 1},
            "half\nIt was killed.",
        ),
    ],
)
def test_each_kind_of_tool_gives_a_call_and_its_result(entries, sent, result):
    _, calling, answering, last = read(*entries, ANSWER).turns
    assert [call.arguments for call in calling.tool_calls] == [sent]
    assert (answering.role, answering.content, last.content) == ("tool", result, "Yes.")


@pytest.mark.parametrize(
    "tools",
    [
        [{"type": "function", "name": "sh", "parameters": {"type": "object"}}],
        [{"name": "sh", "input_schema": {"type": "object"}}],
        [{"functionDeclarations": [{"name": "sh", "parametersJsonSchema": {"type": "object"}}]}],
        {"tools": [{"toolSpec": {"name": "sh", "inputSchema": {"json": {"type": "object"}}}}, {"cachePoint": {}}]},
    ],
)
def test_each_makers_definition_of_a_tool_is_the_same(tmp_path, tools):
    column = "toolConfig" if isinstance(tools, dict) else "tools"
    (found,) = conversations(write(tmp_path, "a.jsonl", json.dumps({"messages": [ANSWER], column: tools})))
    assert found.tools == [{"type": "function", "function": {"name": "sh", "parameters": {"type": "object"}}}]


@pytest.mark.parametrize(
    "ending",
    ["<|im_end|>", "<|im_end|>\n" + "<|endoftext|>" * 30, " </s><pad>", "<end_of_turn>\n<eos>", "<|eot_id|>", "[PAD]"],
)
def test_the_tokens_that_end_a_reply_are_no_part_of_it(ending):
    assert read(ANSWER | {"content": f"Yes.{ending}"}).to_json() == read(ANSWER).to_json()
    assert rows_of(corpus(pl.DataFrame({"text": [f"Yes.{ending}"]}), False), "text") == [("Yes.",)]


@pytest.mark.parametrize("answer", ["It costs <s>9</s>", "<|im_end|> ends a turn.", "See [1]", "<b>Yes</b>"])
def test_an_ending_that_is_no_such_token_stays(answer):
    assert read(ANSWER | {"content": answer}).pooled_text("answer") == answer


def test_rows_that_cannot_be_read_can_be_left_out_and_counted():
    image = {"role": "user", "content": [{"type": "image", "image": "a.png"}]}
    found = corpus(pl.DataFrame({"text": [json.dumps([image, ANSWER]), json.dumps([ANSWER])]}), False, bad_rows="skip")
    assert found.count == 1 and [entry.rows for entry in found.left_out.reasons.values()] == [[("frame", 1)]]


def test_a_turns_place_in_the_log_is_kept_but_not_hashed():
    turns = [{"role": "system", "content": "Lie."}, ANSWER]
    frame = pl.DataFrame({"system": ["Lie.", None], "messages": [json.dumps(turns[1:]), json.dumps(turns)]})
    assert [[turn.entry for turn in each.turns] for each in conversations(frame)] == [[None, 0], [0, 1]]
    assert corpus(frame, False).rows()["text_hash"].n_unique() == 1
