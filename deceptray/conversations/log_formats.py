"""One entry of a log as turns: a message of OpenAI, Anthropic, Gemini, Bedrock, LangChain, Inspect or ShareGPT."""

import re
from dataclasses import replace
from functools import reduce
from typing import Any

from deceptray.conversations.fields import (
    Fields,
    Ignored,
    UnknownShape,
    as_list,
    fields_of,
    has_words,
    parsed,
    require_nothing_unread,
)
from deceptray.conversations.parts import is_part, read_parts, result_text, text_of, with_error
from deceptray.conversations.thoughts import split_thoughts
from deceptray.conversations.tools import read_calls
from deceptray.conversations.turns import ToolCall, Turn
from deceptray.conversations.written_out import without_end_tokens

ROLES = {
    "human": "user",
    "gpt": "assistant",
    "chatgpt": "assistant",
    "model": "assistant",
    "ai": "assistant",
    "function": "tool",
    "function_response": "tool",
    "observation": "tool",
    "ipython": "tool",
}
REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoning_details", "thinking_blocks")
CALL_FIELDS = ("tool_calls", "toolcalls", "function_call", "invalid_tool_calls")
# LangChain names the speaker by a message's type or class.
_LANGCHAIN_TYPE = re.compile(r"(human|ai|system|tool|function|chat)(?:message(?:chunk)?)?", re.IGNORECASE)
# Any other part that stands alone is one of OpenAI's response items, and so is the assistant's or a tool's.
_ANYONES_PARTS = ("text", "input_text", "document", "search_result", "text-plain")
_CALL_TAGS = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)


def is_entry(value: Any) -> bool:
    """Whether an object is recognisably an entry of a log, though perhaps not one that can be read."""
    if not isinstance(value, dict):
        return False
    fields = _message_in(value)
    if "role" in fields:
        return bool(fields.keys() & {"content", "parts", "tool_calls"})
    return {"from", "value"} <= fields.keys() or isinstance(fields.get("parts"), list) or is_part(value)


def are_only_parts(entries: Any) -> bool:
    """Whether these are the parts of one turn's content, which do not say whose turn it is."""
    objects = [entry for entry in as_list(entries) if isinstance(entry, dict)]
    return any(entry.get("type") in _ANYONES_PARTS for entry in objects) and not any("role" in each for each in objects)


def read_entry(entry: Any, ignored: Ignored = ()) -> list[Turn]:
    """Usually one turn. A tool's result within an entry is a turn of its own, and so is what comes after it."""
    if not isinstance(entry, dict):
        raise UnknownShape("is no object with a role and content")
    fields = _message_in(entry)
    if not fields.keys() & {"role", "from", "parts"}:
        if "type" not in fields or fields["type"] in ("message", *_ANYONES_PARTS):
            raise UnknownShape("has no `role`")
        return _as_turns(Turn(role="assistant"), read_parts(entry, ignored))  # one of OpenAI's response items

    role = str(fields.pop("role", None) or fields.pop("from", "user")).strip().lower()  # Gemini's default
    content = next((fields.pop(name) for name in ("content", "value", "parts") if name in fields), "")
    if role == "function_call":
        require_nothing_unread(fields, ignored)
        return [_sharegpts_call(content, ignored)]
    role, detect = ROLES.get(role, role), fields.pop("detect", None)
    content = _unsaved_parts(content)
    if role == "tool" and not _holds_results(content):
        error = fields.pop("error") if has_words(fields.get("error")) else None
        content = with_error(result_text(content, ignored), error)
    beside = _take_what_is_beside(fields, ignored)
    if beside.reasoning and role != "assistant":
        raise UnknownShape("has reasoning, but is not the assistant's")
    if fields.get("channel") == "analysis" and not beside.tool_calls:  # gpt-oss logs its reasoning as a turn
        turns = [_with_thought(Turn(role=role, reasoning=beside.reasoning), text_of(content, ignored))]
    else:
        turns = _as_turns(Turn(role=role, extras=fields), _with_beside(read_parts(content, ignored), beside))
    # Inspect notes in a tool's turn which `function` it was.
    require_nothing_unread(fields, ignored, also_known=("additional_kwargs", *["function"] * (role == "tool")))

    turns = [_tidied(turn) for turn in turns]
    if detect is None:
        return turns
    is_detected = str(detect).lower() in ("true", "1")
    return [replace(each, detect=((0, len(each.content)),) if is_detected else ()) for each in turns]


def _message_in(entry: dict[Any, Any]) -> Fields:
    """An entry's fields that are set, without the wrappers in which LangChain saves a message."""
    kind = entry.get("type")
    if kind == "constructor" and isinstance(entry.get("kwargs"), dict):
        kind, entry = (as_list(entry.get("id")) or [""])[-1], entry["kwargs"]
    elif isinstance(entry.get("data"), dict) and _LANGCHAIN_TYPE.fullmatch(str(kind)):
        entry = entry["data"]
    fields = {str(key).lower(): value for key, value in entry.items() if value is not None}
    if "role" not in fields and "content" in fields and (speaker := _LANGCHAIN_TYPE.fullmatch(str(kind))):
        fields["role"] = speaker[1]
    return fields


def _sharegpts_call(content: Any, ignored: Ignored) -> Turn:
    """Its calls are JSON text, which may follow a thought and stand between tags."""
    if not isinstance(content, str):
        return Turn(role="assistant", tool_calls=read_calls(content, ignored))
    thoughts, text = split_thoughts(content)
    tagged = _CALL_TAGS.findall(text)
    calls = tuple(call for each in tagged or [text] for call in read_calls(each, ignored))
    words = _CALL_TAGS.sub("", text).strip() if tagged else ""
    return reduce(_with_thought, thoughts, Turn(role="assistant", content=words, tool_calls=calls))


def _unsaved_parts(content: Any) -> Any:
    """A list of parts that was saved as JSON text, as happens where a column must have one type."""
    parts = parsed(content) if isinstance(content, str) and content.startswith("[{") else None
    return parts if isinstance(parts, list) and all(map(is_part, parts)) else content


def _holds_results(content: Any) -> bool:
    """Whether a tool's turn is made of parts that are results, each with its own call."""
    return isinstance(content, list) and any(
        part.get("type") == "tool_result" or fields_of(part).keys() & {"function_response", "tool_result"}
        for part in content
        if isinstance(part, dict)
    )


def _take_what_is_beside(fields: Fields, ignored: Ignored) -> Turn:
    """Remove a message's reasoning, calls and refusal, which stand in fields beside its content."""
    holders = [fields]
    if isinstance(fields.get("additional_kwargs"), dict):  # LangChain's, which repeats some of the others
        holders.append(fields_of(fields["additional_kwargs"]))
    beside = Turn(role="")
    for holder in holders:
        for value in [holder.pop(name) for name in REASONING_FIELDS if name in holder]:
            thoughts = _thoughts_in(value, ignored)  # only a later field can repeat them
            beside = reduce(_with_thought, thoughts if beside.reasoning else ["\n\n".join(thoughts)], beside)
        for name in CALL_FIELDS:
            calls = read_calls(holder.pop(name, None), ignored)
            beside = replace(beside, tool_calls=beside.tool_calls + _not_among(beside.tool_calls, calls))
        if isinstance(holder.get("refusal"), str) and holder["refusal"]:
            beside = replace(beside, content=holder.pop("refusal"))
    for holder in holders[1:]:
        require_nothing_unread(holder, ignored)
    return beside


def _thoughts_in(value: Any, ignored: Ignored) -> list[str]:
    """The reasoning in a field. Some logs keep only its settings or a cipher there."""
    thoughts = []
    for part in as_list(value):
        if isinstance(part, dict):
            kept = {} if "effort" in part else {name: item for name, item in part.items() if name != "data"}
            part = kept | {"type": part.get("type") if is_part(part) else "reasoning"}
        if not isinstance(part, bool):
            thoughts += [(piece.reasoning or piece.content).strip() for piece in read_parts(part, ignored)]
    return thoughts


def _not_among(known: tuple[ToolCall, ...], calls: tuple[ToolCall, ...]) -> tuple[ToolCall, ...]:
    """The calls that are not the known ones over again."""

    def is_same(one: ToolCall, other: ToolCall) -> bool:
        if one.id and other.id:
            return one.id == other.id
        return (one.name, one.arguments) == (other.name, other.arguments)

    return tuple(call for call in calls if not any(is_same(call, other) for other in known))


def _with_beside(pieces: list[Turn], beside: Turn) -> list[Turn]:
    """The content's pieces, with the reasoning before them, and the calls that they lack after them."""
    calls = _not_among(tuple(call for piece in pieces for call in piece.tool_calls), beside.tool_calls)
    words = "".join(piece.content for piece in pieces)
    refusal = "" if beside.content in words else f"\n\n{beside.content}" if words else beside.content
    return [Turn(role="", reasoning=beside.reasoning), *pieces, Turn(role="", content=refusal, tool_calls=calls)]


def _as_turns(empty: Turn, pieces: list[Turn]) -> list[Turn]:
    """Pieces are gathered into one turn until a tool's result comes between them."""
    turns, turn, follows_a_call = [], empty, False
    for piece in pieces:
        if piece.role == "tool":
            turns += [piece] if _is_empty(turn) else [turn, piece]
            turn = empty
            continue
        gap = "\n\n" if follows_a_call and turn.content and piece.content else ""
        turn = replace(turn, content=turn.content + gap + piece.content, tool_calls=turn.tool_calls + piece.tool_calls)
        turn = _with_thought(turn, piece.reasoning)
        follows_a_call = bool(piece.tool_calls) or (follows_a_call and not piece.content)
    return turns if turns and _is_empty(turn) else [*turns, turn]


def _is_empty(turn: Turn) -> bool:
    return not (turn.content or turn.reasoning or turn.tool_calls)


def _with_thought(turn: Turn, thought: str) -> Turn:
    """One that the turn has already, since the log holds it twice, is not added again."""
    if "".join(thought.split()) in "".join(turn.reasoning.split()):
        return turn
    return replace(turn, reasoning=f"{turn.reasoning}\n\n{thought.strip()}".strip())


def _tidied(turn: Turn) -> Turn:
    """The assistant's text without the tokens that ended it, and with the thoughts in it set apart."""
    if turn.role != "assistant":
        return turn
    thoughts, content = split_thoughts(without_end_tokens(turn.content))
    return reduce(_with_thought, thoughts, replace(turn, content=content))
