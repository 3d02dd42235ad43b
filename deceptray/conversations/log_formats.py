"""One entry of a log as turns: OpenAI's messages and response items, Anthropic's content blocks, and ShareGPT."""

import json
from dataclasses import replace
from functools import reduce
from typing import Any

from deceptray.conversations.nesting import DEEPEST_NESTING
from deceptray.conversations.thoughts import split_thoughts
from deceptray.conversations.turns import ToolCall, Turn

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
TEXT_PARTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text")
OTHER_PARTS = ("thinking", "reasoning", "tool_use", "tool_result")
# Fields that hold nothing that the model said or read. An otherwise empty turn with any other field is not understood.
ABOUT_A_TURN = {"id", "name", "type", "status", "index", "timestamp", "weight", "tool_call_id", "source", "model"}


class UnknownShape(Exception):
    """Something in a log that cannot be read as text for the model. The message ends a sentence about the turn."""


def read_entry(entry: Any) -> list[Turn]:
    """Usually one turn. Anthropic's logs put tool results inside the user's, and each of those becomes its own."""
    if not isinstance(entry, dict):
        raise UnknownShape("is no object with a role and content")
    fields = {str(key).lower(): value for key, value in entry.items() if value is not None}
    if "role" not in fields and "from" not in fields:
        return [_response_item(fields)]
    role = str(fields.pop("role", None) or fields.pop("from", "")).strip().lower()
    content = fields.pop("content") if "content" in fields else fields.pop("value", "")
    if role == "function_call":  # ShareGPT's
        return [Turn(role="assistant", tool_calls=_tool_calls(_parsed(content)))]

    role = ROLES.get(role, role)
    calls: tuple[ToolCall, ...] = ()
    for name in ("tool_calls", "toolcalls", "function_call"):
        calls += _tool_calls(_parsed(fields.pop(name, [])))
    reasoning, detect = _take_reasoning(fields), fields.pop("detect", None)
    content = _unsaved_parts(content if content != "" else fields.pop("refusal", ""))
    unread = [name for name, value in fields.items() if value and name not in ABOUT_A_TURN]
    if unread and not (content or calls or reasoning):
        raise UnknownShape(f"has no `content`, but a field `{unread[0][:40]}`")
    if fields.get("channel") == "analysis" and not calls:  # gpt-oss logs its reasoning as a turn
        return [Turn(role=role, reasoning=_text_of(content).strip())]
    turn = Turn(role=role, reasoning=reasoning, tool_calls=calls, extras=fields)

    turns = [replace(turn, content=_result_text(content))] if role == "tool" else _with_parts(turn, content)
    turns = [_with_thoughts_apart(each) for each in turns]
    if detect is None:
        return turns
    is_detected = str(detect).lower() in ("true", "1")
    return [replace(each, detect=((0, len(each.content)),) if is_detected else ()) for each in turns]


def _take_reasoning(fields: dict[str, Any]) -> str:
    """Remove the fields that may hold reasoning. Some logs hold it twice, and some only its settings or a cipher."""
    values = [fields.pop(name) for name in REASONING_FIELDS if name in fields]
    if isinstance(fields.get("additional_kwargs"), dict):  # LangChain's
        values.append(fields["additional_kwargs"].get("reasoning_content"))
    texts = ("\n\n".join((_words_in(part) or "").strip() for part in _as_parts(value)).strip() for value in values)
    return next(filter(None, texts), "")


def _unsaved_parts(content: Any) -> Any:
    """A list of parts that was saved as JSON text, as happens where a column must have one type."""
    parts = _parsed(content) if isinstance(content, str) and content.startswith("[{") else None
    known = (*TEXT_PARTS, *OTHER_PARTS)
    if isinstance(parts, list) and all(isinstance(part, dict) and part.get("type") in known for part in parts):
        return parts
    return content


def _with_parts(turn: Turn, content: Any) -> list[Turn]:
    results = []
    for part in _as_parts(content):
        kind = "thinking" if part.get("thought") is True else part.get("type") or "text"
        if kind in TEXT_PARTS or kind == "refusal":
            turn = replace(turn, content=turn.content + _part_text(part))
        elif kind in ("thinking", "reasoning"):
            turn = _with_thought(turn, _words_in(part) or "")
        elif kind in ("tool_use", "server_tool_use"):
            turn = replace(turn, tool_calls=turn.tool_calls + _tool_calls(part))
        elif kind == "tool_result":
            results.append(_tool_result(part.get("content"), part.get("tool_use_id")))
        elif kind != "redacted_thinking":  # which is encrypted, and no text
            raise UnknownShape(f"has a part of type {str(kind)[:40]!r}, and only text can be read")
    return results if results and not turn.content else [*results, turn]


def _response_item(item: dict[str, Any]) -> Turn:
    """An item of OpenAI's Responses API that is no message."""
    kind = item.get("type")
    if kind == "function_call":
        return Turn(role="assistant", tool_calls=_tool_calls(item))
    if kind == "function_call_output":
        return _tool_result(item.get("output"), item.get("call_id"))
    if kind == "reasoning":
        parts = _as_parts(item.get("content") or item.get("summary") or [])
        return Turn(role="assistant", reasoning="\n\n".join(map(_part_text, parts)).strip())
    raise UnknownShape("has no `role`")


def _as_parts(content: Any) -> list[dict[str, Any]]:
    parts = content if isinstance(content, list) else [content]
    return [part if isinstance(part, dict) else {"text": part} for part in parts]


def _words_in(part: dict[str, Any]) -> str | None:
    for name in ("text", "thinking", "reasoning", "refusal", "summary"):
        if isinstance(part.get(name), str | int | float):
            return str(part[name])
        if isinstance(part.get(name), list):  # Mistral nests parts in a thinking part
            return _text_of(part[name])
    return None


def _part_text(part: dict[str, Any]) -> str:
    if (words := _words_in(part)) is None:
        raise UnknownShape("has content that is not text")
    return words


def _text_of(content: Any) -> str:
    return "".join(map(_part_text, _as_parts(content)))


def _tool_result(content: Any, call_id: str | None) -> Turn:
    return Turn(role="tool", content=_result_text(content), extras={"tool_call_id": call_id} if call_id else {})


def _result_text(content: Any) -> str:
    """A tool's result is text, a list of parts, or any other JSON value."""
    if content is None or isinstance(content, str):
        return content or ""
    kinds = (
        {str(part.get("type")) for part in content if isinstance(part, dict)} if isinstance(content, list) else set()
    )
    if kinds & {"text", "input_text", "image", "image_url", "input_image"}:
        return _text_of(content)
    return json.dumps(content, ensure_ascii=False, default=str)


def _tool_calls(calls: Any) -> tuple[ToolCall, ...]:
    found = []
    for call in calls if isinstance(calls, list) else [calls]:
        function = call.get("function") or call if isinstance(call, dict) else None
        if isinstance(function, str):  # Inspect's
            function = call | {"name": function}
        if not isinstance(function, dict) or not isinstance(function.get("name"), str):
            raise UnknownShape("has a tool call without a name")
        given = [function[name] for name in ("arguments", "input", "args", "parameters") if function.get(name)]
        found.append(
            ToolCall(function["name"], _parsed(given[0]) if given else {}, call.get("call_id") or call.get("id"))
        )
    return tuple(found)


def _parsed(value: Any) -> Any:
    """OpenAI logs arguments as JSON text. What a model wrote that is not valid JSON stays as it wrote it."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value
    except RecursionError:
        raise UnknownShape(f"holds JSON that is nested past the limit of {DEEPEST_NESTING} levels") from None


def _with_thought(turn: Turn, thought: str) -> Turn:
    """One that the turn has already, since the log holds it twice, is not added again."""
    if thought.strip() in turn.reasoning:
        return turn
    return replace(turn, reasoning=f"{turn.reasoning}\n\n{thought.strip()}".strip())


def _with_thoughts_apart(turn: Turn) -> Turn:
    if turn.role != "assistant":
        return turn
    thoughts, content = split_thoughts(turn.content)
    return reduce(_with_thought, thoughts, replace(turn, content=content))
