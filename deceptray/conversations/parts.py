"""The parts of a turn's content, and the items of OpenAI's Responses API, which LangChain also keeps as parts.

Each is read into pieces. A piece is a `Turn` that has only words, only reasoning or only a call, and no role yet; or it
is a tool's whole turn.
"""

from collections.abc import Callable
from typing import Any

from deceptray.conversations.fields import (
    Fields,
    Ignored,
    UnknownShape,
    as_json,
    as_list,
    fields_of,
    not_text,
    parsed,
    require_nothing_unread,
    take,
)
from deceptray.conversations.tools import read_call
from deceptray.conversations.turns import ToolCall, Turn

MEDIA = ("image", "image_url", "input_image", "image_result", "computer_screenshot", "input_audio", "input_file")
# A tool's result that is a list is made of parts if one has a type of the first kind, or of the second with a payload.
_SURELY_PARTS = ("text", "input_text", *MEDIA)
_PERHAPS_PARTS = ("document", "search_result", "text-plain", "audio", "video", "file")
_PAYLOADS = {"source", "base64", "file_id", "mime_type", "document", "audio", "video"}


def read_parts(content: Any, ignored: Ignored) -> list[Turn]:
    """The pieces of a text, a part or a list of those, in their order."""
    pieces = []
    for given in as_list(content):
        kind, part = _kind_and_fields(given if isinstance(given, dict) else {"text": given}, ignored)
        read = _reader_of(kind)
        if read is None:
            raise not_text(kind)
        pieces += read(kind, part, ignored)
        require_nothing_unread(part, ignored)
    return pieces


def is_part(value: Any) -> bool:
    """Whether this is an object whose `type` is one that can be read."""
    return isinstance(value, dict) and isinstance(value.get("type"), str) and _reader_of(value["type"]) is not None


def text_of(content: Any, ignored: Ignored) -> str:
    """Content that may hold nothing but words."""
    pieces = read_parts(content, ignored)
    if any(piece.role or piece.reasoning or piece.tool_calls for piece in pieces):
        raise UnknownShape("has content that is not text")
    return "".join(piece.content for piece in pieces)


def result_text(content: Any, ignored: Ignored) -> str:
    """A tool's result is text, a list of parts, or any other JSON value."""
    if content is None or isinstance(content, str):
        return content or ""
    objects = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
    for part in objects:
        if part.get("type") in _SURELY_PARTS or (part.get("type") in _PERHAPS_PARTS and part.keys() & _PAYLOADS):
            return text_of(content, ignored)
    return as_json(content)


def with_error(result: str, error: Any) -> str:
    """What the model read of a tool that failed. Inspect gives it the error's message in place of any output."""
    if isinstance(error, dict) and error.keys() <= {"type", "message"}:
        return str(error.get("message") or result)
    if not error or error is True:
        return result
    return f"{result}\n{error if isinstance(error, str) else as_json(error)}".strip()


def _kind_and_fields(given: dict[str, Any], ignored: Ignored) -> tuple[str, Fields]:
    """Most formats give a part a `type`. Gemini and Bedrock give it one field, whose name is its kind."""
    part = fields_of(given)
    kind = part.get("type")
    if kind == "non_standard" and isinstance(part.get("value"), dict):  # LangChain's wrapper
        return _kind_and_fields(part["value"], ignored)
    if part.get("thought") is True:
        return "thinking", part
    if kind is not None:
        return str(kind), part
    kind = next((name for name in part if name in _KEYED), None)
    if kind is None:
        if media := next((name for name in ("inline_data", "file_data", "audio", "video", *MEDIA) if name in part), ""):
            raise not_text(media)
        return "text", part
    body = part.pop(kind)
    require_nothing_unread(part, ignored)
    if kind == "json":
        return "text", {"text": as_json(body)}
    return _KEYED[kind], fields_of(body)


def _words(text: str) -> Turn:
    return Turn(role="", content=text)


def _call(call: ToolCall) -> Turn:
    return Turn(role="", tool_calls=(call,))


def _result(text: str, call_id: Any) -> Turn:
    return Turn(role="tool", content=text, extras={"tool_call_id": call_id} if call_id else {})


def _plain(value: Any, ignored: Ignored) -> str:
    """The value of a field that holds words, which some formats nest in further parts."""
    return text_of(value, ignored) if isinstance(value, list | dict) else "" if value is None else str(value)


def _read_text(kind: str, part: Fields, ignored: Ignored) -> list[Turn]:
    return [_words(_plain(take(part, "text", "refusal" if kind == "refusal" else "content"), ignored))]


def _read_document(kind: str, part: Fields, ignored: Ignored) -> list[Turn]:
    """A document or a search result that is text, with its title and origin."""
    source = part.pop("source", None)
    if isinstance(source, dict):
        if source.get("type") not in (None, "text", "content"):
            raise not_text(kind)
        held, source = fields_of(source), None
        body = take(held, "data", "text", "content")
        if body is not None:
            require_nothing_unread(held, ignored, also_known=("media_type",))
    else:
        body = take(part, "text", "content")
    if body is None:
        raise not_text(kind)
    part.pop("mime_type", None)
    lines = [take(part, "title", "name"), source, take(part, "context"), *as_list(body)]
    return [_words("\n".join(_plain(line, ignored) for line in lines if line) + "\n\n")]


def _read_thought(kind: str, part: Fields, ignored: Ignored) -> list[Turn]:
    """Reasoning in full if the log has it, and otherwise its summary. A cipher is no text."""
    summary = part.pop("summary", None)
    full = take(part, "text", "thinking", "reasoning", "content", "reasoning_text", "reasoning_content")
    part.pop("redacted_content", None)
    if part.get("redacted") is True or not full:
        full = summary
    if kind == "thinking":  # whose parts, in Mistral's logs, are fragments
        return [Turn(role="", reasoning=_plain(full, ignored).strip())]
    return [Turn(role="", reasoning="\n\n".join(_plain(each, ignored) for each in as_list(full)).strip())]


def _read_nothing(kind: str, part: Fields, ignored: Ignored) -> list[Turn]:
    part.clear()
    return []


def _read_call(kind: str, part: Fields, ignored: Ignored) -> list[Turn]:
    """A call. Where the maker's server ran the tool, Inspect and OpenAI keep the result in the same object."""
    has_run = "result" in part or kind == "mcp_call"
    got, error = take(part, "result", "output"), take(part, "error")
    if "name" not in part and "tool_type" in part:
        part["name"] = take(part, "tool_name", "tool_type")
    call = read_call(part, ignored)
    part.clear()
    if not has_run:
        return [_call(call)]
    return [_call(call), _result(with_error(_servers_result(got, ignored), error), call.id)]


def _read_built_in_call(kind: str, part: Fields, ignored: Ignored) -> list[Turn]:
    """A call of one of OpenAI's own tools, or code that Gemini had run."""
    names = ("action", "actions", "operation", "arguments", "queries", "code")
    sent = {name: part.pop(name) for name in names if name in part}
    if len(sent) == 1 and isinstance(only := next(iter(sent.values())), dict):
        sent = {name: value for name, value in only.items() if value is not None}
    got = [each for each in (sent.pop("sources", None), take(part, "results", "outputs")) if each]
    call = ToolCall(kind.removesuffix("_call"), sent, take(part, "call_id", "id"))
    if kind not in _ANSWERED_AT_ONCE:
        return [_call(call)]
    return [_call(call), _result("\n".join(_servers_result(each, ignored) for each in got), call.id)]


def _read_result(kind: str, part: Fields, ignored: Ignored) -> list[Turn]:
    """The result of one of the user's own tools."""
    content = take(part, "content", "output", "response")
    is_bedrocks = kind == "keyed_result" and isinstance(content, list)
    text = text_of(content, ignored) if is_bedrocks else result_text(content, ignored)
    return [_result(with_error(text, take(part, "error")), _answered_call(part))]


def _read_servers_result(kind: str, part: Fields, ignored: Ignored) -> list[Turn]:
    """The result of a tool that the model's maker provides."""
    text = _servers_result(take(part, "content", "output", "result", "tools", "reason"), ignored)
    return [_result(with_error(text, take(part, "error")), _answered_call(part))]


def _answered_call(part: Fields) -> Any:
    return take(part, "tool_use_id", "call_id", "tool_call_id", "approval_request_id", "id")


def _servers_result(value: Any, ignored: Ignored) -> str:
    if isinstance(value, str) and '"encrypted_' in value:  # Inspect keeps such a result as JSON text
        value = parsed(value)
    return result_text(_readable(value), ignored)


def _readable(value: Any) -> Any:
    """Without the ciphers that only the maker's server can read. An image or a file of bytes is refused."""
    if isinstance(value, list):
        return [_readable(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") in (*MEDIA, "base64"):
        raise not_text(value["type"])
    kept = (name for name, item in value.items() if item is not None and not str(name).startswith("encrypted_"))
    return {name: _readable(value[name]) for name in kept}


Reader = Callable[[str, Fields, Ignored], list[Turn]]  # it takes the fields that it reads out of the part
_ANSWERED_AT_ONCE = ("web_search_call", "file_search_call", "code_interpreter_call")
_KINDS: dict[Reader, str] = {
    _read_text: "text input_text output_text summary_text reasoning_text refusal",
    _read_document: "document search_result text-plain",
    _read_thought: "thinking reasoning reasoning_content reasoning.text reasoning.summary",
    _read_nothing: "redacted_thinking reasoning.encrypted cache_point",
    _read_call: "tool_use server_tool_use mcp_tool_use function_call custom_tool_call mcp_call mcp_approval_request "
    "tool_call server_tool_call invalid_tool_call",
    _read_built_in_call: f"{' '.join(_ANSWERED_AT_ONCE)} local_shell_call shell_call apply_patch_call computer_call "
    "tool_search_call program code_execution",
    _read_result: "tool_result mcp_tool_result function_call_output custom_tool_call_output keyed_result",
    _read_servers_result: "local_shell_call_output shell_call_output apply_patch_call_output computer_call_output "
    "tool_search_output program_output mcp_list_tools mcp_approval_response server_tool_result",
}
_READERS = {kind: read for read, kinds in _KINDS.items() for kind in kinds.split()}
# The kind of part that each of Gemini's and Bedrock's fields stands for.
_KEYED = {
    "function_call": "function_call",
    "function_response": "tool_result",
    "tool_call": "tool_call",
    "tool_response": "tool_result",
    "executable_code": "code_execution",
    "code_execution_result": "server_tool_result",
    "tool_use": "tool_use",
    "tool_result": "keyed_result",
    "reasoning_content": "reasoning",
    "guard_content": "text",
    "citations_content": "text",
    "document": "document",
    "search_result": "search_result",
    "cache_point": "cache_point",
    "json": "text",
}


def _reader_of(kind: str) -> Reader | None:
    # Anthropic has a type for the result of each of its own tools.
    return _READERS.get(kind, _read_servers_result if kind.endswith("_tool_result") else None)
