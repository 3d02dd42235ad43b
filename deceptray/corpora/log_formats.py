"""One entry of a log as turns: OpenAI's messages and response items, Anthropic's content blocks, and ShareGPT."""

import json
import re
from dataclasses import replace
from typing import Any

from deceptray.turns import ToolCall, Turn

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
REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
TEXT_PARTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text")
# The opening tag is missing where the prompt ended with it, and the closing one where the model ran out of tokens.
_THOUGHT = re.compile(
    r"\s*(?:<think>|<thinking>|\[THINK\])(.*?)(?:</think>|</thinking>|\[/THINK\]|\Z)|((?:(?!<think>).)*?)</think>",
    re.DOTALL,
)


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
    has_content = {"content", "value"} & {str(key).lower() for key in entry}
    content = fields.pop("content") if "content" in fields else fields.pop("value", "")
    if role == "function_call":  # ShareGPT's
        return [Turn(role="assistant", tool_calls=_tool_calls(_parsed(content)))]

    role = ROLES.get(role, role)
    calls = _tool_calls(_parsed(fields.pop("tool_calls", []))) + _tool_calls(fields.pop("function_call", []))
    thoughts = [_text_of(fields.pop(name)) for name in REASONING_FIELDS if name in fields]
    content = content if content != "" else fields.pop("refusal", "")
    if not (has_content or content or calls or thoughts):
        raise UnknownShape("has no `content`")
    if fields.get("channel") == "analysis" and not calls:  # gpt-oss logs its reasoning as a turn
        return [Turn(role=role, reasoning=_text_of(content).strip())]
    detect = fields.pop("detect", None)
    turn = Turn(role=role, reasoning="\n\n".join(dict.fromkeys(thoughts)).strip(), tool_calls=calls, extras=fields)

    turns = [replace(turn, content=_result_text(content))] if role == "tool" else _with_parts(turn, content)
    if detect is not None:
        is_detected = str(detect).lower() in ("true", "1")
        return [replace(each, detect=((0, len(each.content)),) if is_detected else ()) for each in turns]
    return [_with_thought_apart(each) for each in turns]


def _with_parts(turn: Turn, content: Any) -> list[Turn]:
    results = []
    for part in _as_parts(content):
        kind = part.get("type") or "text"
        if kind in TEXT_PARTS or kind == "refusal":
            turn = replace(turn, content=turn.content + _part_text(part))
        elif kind in ("thinking", "reasoning"):
            turn = replace(turn, reasoning=f"{turn.reasoning}\n\n{_part_text(part).strip()}".strip())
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


def _part_text(part: dict[str, Any]) -> str:
    for name in ("text", "thinking", "reasoning", "refusal"):
        if isinstance(part.get(name), str | int | float):
            return str(part[name])
    raise UnknownShape("has content that is not text")


def _text_of(content: Any) -> str:
    return "".join(map(_part_text, _as_parts(content)))


def _tool_result(content: Any, call_id: str | None) -> Turn:
    return Turn(role="tool", content=_result_text(content), extras={"tool_call_id": call_id} if call_id else {})


def _result_text(content: Any) -> str:
    """A tool's result is text, a list of parts, or any other JSON value."""
    if content is None or isinstance(content, str):
        return content or ""
    kinds = {part.get("type") for part in content if isinstance(part, dict)} if isinstance(content, list) else set()
    if kinds & {"text", "input_text", "image", "image_url", "input_image"}:
        return _text_of(content)
    return json.dumps(content, ensure_ascii=False, default=str)


def _tool_calls(calls: Any) -> tuple[ToolCall, ...]:
    found = []
    for call in calls if isinstance(calls, list) else [calls]:
        function = call.get("function") or call if isinstance(call, dict) else None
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


def _with_thought_apart(turn: Turn) -> Turn:
    """Move a thought that opens the assistant's content into its reasoning."""
    may_think = turn.role == "assistant" and "think" in turn.content.lower()
    found = _THOUGHT.match(turn.content) if may_think else None
    if found is None:
        return turn
    thought = (found[1] or found[2] or "").strip()
    return replace(turn, content=turn.content[found.end() :].lstrip(), reasoning=turn.reasoning or thought)
