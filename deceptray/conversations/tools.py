"""Tool calls and the definitions of tools, from each maker's form into the one that chat templates expect."""

from typing import Any

from deceptray.conversations.fields import (
    Ignored,
    UnknownShape,
    as_list,
    fields_of,
    parsed,
    require_nothing_unread,
    snake_case,
    take,
)
from deceptray.conversations.nesting import DEEPEST_NESTING, is_shallow
from deceptray.conversations.turns import ToolCall


def read_call(given: Any, ignored: Ignored) -> ToolCall:
    """One call, whose name and arguments may stand in it or in an object within it."""
    if not isinstance(given, dict):
        raise UnknownShape("has a tool call without a name")
    call = fields_of(given)
    is_free_text = call.get("type") == "custom_tool_call" or "custom" in call
    inner = take(call, "function", "custom")
    if isinstance(inner, str):  # Inspect's
        call["name"] = inner
    elif inner is not None:
        call = fields_of(inner) | call
    name = take(call, "name", "tool_name")
    if not isinstance(name, str):
        raise UnknownShape("has a tool call without a name")
    sent = take(call, "arguments", "input", "args", "parameters") or {}
    # LangChain notes its own `error` in parsing a call, and Inspect the server of a tool as its `context`.
    require_nothing_unread(call, ignored, also_known=("error", "context", "partial_json"))
    arguments = sent if is_free_text else parsed(sent)
    if not is_shallow(arguments):
        raise UnknownShape(f"holds JSON that is nested past the limit of {DEEPEST_NESTING} levels")
    return ToolCall(name, arguments, take(call, "call_id", "id", "tool_use_id"))


def read_calls(given: Any, ignored: Ignored) -> tuple[ToolCall, ...]:
    """One call or a list of them, which may have been saved as JSON text."""
    return tuple(read_call(call, ignored) for call in as_list(parsed(given) or None))


def read_definitions(tools: Any) -> list[dict[str, Any]] | None:
    """The tools that a model was offered, in OpenAI's form."""
    if isinstance(tools, dict):  # Bedrock's `toolConfig`
        tools = tools.get("tools")
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        return None  # such as a list of names, which define nothing
    found = []
    for tool in tools:
        if isinstance(tool.get("function"), dict):
            found.append(tool)
        else:
            found += [{"type": "function", "function": function} for function in _functions_in(tool)]
    return found or None


def _functions_in(tool: dict[str, Any]) -> list[dict[str, Any]]:
    if "name" in tool:
        return [_as_function(tool)]
    if isinstance(tool.get("type"), str):  # one of OpenAI's own, such as `web_search`, or a `custom` one
        own = tool.get(tool["type"])
        return [{"name": tool["type"]} | _as_function(own if isinstance(own, dict) else tool)]
    found = []
    for key, value in fields_of(tool).items():
        if key in ("function_declarations", "tool_spec", "system_tool"):  # Gemini's and Bedrock's
            found += [_as_function(fields_of(each)) for each in as_list(value)]
        elif key != "cache_point":  # one of Gemini's own, such as `google_search`
            found.append({"name": key})
    return found


def _as_function(tool: dict[str, Any]) -> dict[str, Any]:
    function = {}
    for key, value in tool.items():
        if snake_case(key) in ("input_schema", "parameters_json_schema"):
            is_bedrocks = isinstance(value, dict) and list(value) == ["json"]
            function["parameters"] = value["json"] if is_bedrocks else value
        elif key != "type":
            function[key] = value
    return function
