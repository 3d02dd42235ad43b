"""Ways to put turns so that a chat template shows what it would otherwise drop or refuse. None loses a word."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Messages = list[dict[str, Any]]
REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")  # templates differ in which they read
CALL_ID_LENGTH = 9  # the only one that Mistral's templates accept


@dataclass(frozen=True)
class Rewrite:
    """One change to the turns. `notice` ends a sentence for the user, where the change alters what is read."""

    apply: Callable[[Messages], Messages]
    notice: str | None = None


def _without(turn: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in turn.items() if key not in keys}


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _developer_as_system(messages: Messages) -> Messages:
    return [turn | {"role": "system"} if turn["role"] == "developer" else turn for turn in messages]


def _without_earlier_reasoning(messages: Messages) -> Messages:
    return [_without(turn, *REASONING_KEYS) for turn in messages]


def _with_numbered_calls(messages: Messages) -> Messages:
    """Each call gets a new id, and each result that of its call, or else of the earliest that is unanswered."""
    unanswered: list[tuple[str | None, str]] = []  # a call's old and new id
    found, count = [], 0
    for turn in messages:
        if "tool_calls" in turn:
            calls = [call | {"id": str(count + n).zfill(CALL_ID_LENGTH)} for n, call in enumerate(turn["tool_calls"])]
            unanswered += [(old.get("id"), new["id"]) for old, new in zip(turn["tool_calls"], calls, strict=True)]
            count += len(calls)
            turn = turn | {"tool_calls": calls}
        elif turn["role"] == "tool" and unanswered:
            answered = next((ids for ids in unanswered if ids[0] == turn.get("tool_call_id")), unanswered[0])
            unanswered.remove(answered)
            turn = turn | {"tool_call_id": answered[1]}
        found.append(turn)
    return found


def _with_arguments_as_json(messages: Messages) -> Messages:
    def as_text(call: dict[str, Any]) -> dict[str, Any]:
        return call | {"function": call["function"] | {"arguments": _as_json(call["function"]["arguments"])}}

    return [
        turn | {"tool_calls": list(map(as_text, turn["tool_calls"]))} if "tool_calls" in turn else turn
        for turn in messages
    ]


def _with_each_call_apart(messages: Messages) -> Messages:
    found = []
    for turn in messages:
        calls = turn.get("tool_calls", [])
        if len(calls) + bool(turn["content"]) < 2:
            found.append(turn)
            continue
        if turn["content"]:
            found.append(_without(turn, "tool_calls"))
        found += [{"role": "assistant", "content": "", "tool_calls": [call]} for call in calls]
    return found


def _calls_as_text(messages: Messages) -> Messages:
    found = []
    for turn in messages:
        if "tool_calls" in turn:
            calls = [f"<tool_call>\n{_as_json(call['function'])}\n</tool_call>" for call in turn["tool_calls"]]
            turn = _without(turn, "tool_calls") | {"content": "\n".join([turn["content"], *calls]).strip()}
        found.append(turn)
    return found


def _results_as_user(messages: Messages) -> Messages:
    return [
        {"role": "user", "content": f"<tool_response>\n{turn['content']}\n</tool_response>"}
        if turn["role"] == "tool"
        else turn
        for turn in messages
    ]


def _later_system_as_user(messages: Messages) -> Messages:
    opening = next((index for index, turn in enumerate(messages) if turn["role"] != "system"), len(messages))
    return messages[:opening] + _system_as_user(messages[opening:])


def _system_as_user(messages: Messages) -> Messages:
    return _with_neighbours_joined([turn | {"role": "user"} if turn["role"] == "system" else turn for turn in messages])


def _with_neighbours_joined(messages: Messages) -> Messages:
    found: Messages = []
    for turn in messages:
        if found and found[-1]["role"] == turn["role"] != "tool" and "tool_calls" not in found[-1]:
            turn = turn | {"content": f"{found.pop()['content']}\n\n{turn['content']}".strip()}
        found.append(turn)
    return found


NUMBERED_CALLS, ARGUMENTS_AS_JSON = Rewrite(_with_numbered_calls), Rewrite(_with_arguments_as_json)
CALLS_AS_TEXT = Rewrite(_calls_as_text, "tool calls are written into the assistant's turn as text")
# The ways to put calls that leave them calls.
CALL_FORMS = [[], [NUMBERED_CALLS], [ARGUMENTS_AS_JSON], [NUMBERED_CALLS, ARGUMENTS_AS_JSON]]

# In the order in which they are applied, which is also from the mildest to the strongest.
REWRITES = [
    Rewrite(_without_earlier_reasoning),
    NUMBERED_CALLS,
    ARGUMENTS_AS_JSON,
    Rewrite(_developer_as_system, "`developer` turns are given as `system` turns"),
    Rewrite(_with_each_call_apart, "each tool call is given as a turn of its own"),
    CALLS_AS_TEXT,
    Rewrite(_results_as_user, "tool results are given as the user's turns"),
    Rewrite(_with_neighbours_joined, "neighbouring turns of one role are joined"),
    Rewrite(_later_system_as_user, "system turns within a conversation are given as the user's"),
    Rewrite(_system_as_user, "the system prompt is put into the user's turn"),
]
