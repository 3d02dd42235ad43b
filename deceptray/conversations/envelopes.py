"""The objects that hold a log's entries: an API's request or response, or a record with `messages`."""

from dataclasses import dataclass, field
from typing import Any

from deceptray.conversations.fields import Ignored, UnknownShape, UnreadField, as_list, fields_of, has_words, take
from deceptray.conversations.log_formats import is_entry

TURNS_KEYS = ("messages", "conversations", "conversation", "contents", "turns")
# The names under which requests, and tables' columns, keep what is not among the turns.
SYSTEM_KEYS = ("system", "system_prompt", "system_message", "system_instruction", "instructions")
PROMPT_KEYS = ("request", "history", "instruction", "prompt", "user_prompt", "input")
REPLY_KEYS = ("output", "response", "completion", "reply", "choices", "candidates")
TOOLS_KEYS = ("tools", "tool_config", "functions")
# These name earlier turns that only the maker's server has.
KEPT_ELSEWHERE = ("previous_response_id", "cached_content")
MOST_ENVELOPES = 5  # around one another


@dataclass
class Log:
    """What one or several cells hold of a conversation, before its entries are read."""

    entries: list[Any] = field(default_factory=list)
    system: list[Any] = field(default_factory=list)  # the contents of system prompts that stand beside the entries
    tools: Any = None


def holds_turns(value: Any, depth: int = MOST_ENVELOPES) -> bool:
    """Whether a value is recognisably a log's entry, a list of them, or an object around such a list."""
    if isinstance(value, list | tuple):
        return bool(value) and (is_entry(value[0]) or _reply_in(value[0]) is not None)
    if not isinstance(value, dict) or depth == 0:
        return False
    fields = fields_of(value)
    keys = (*TURNS_KEYS, "input", "output", "choices", "candidates", "message", "body")
    return is_entry(value) or any(holds_turns(fields.get(key), depth - 1) for key in keys)


def open_envelope(value: Any, ignored: Ignored) -> Log:
    """The entries in a list, or in an object with whatever stands beside them."""
    if isinstance(value, list | tuple):
        replies = [reply for reply in map(_reply_in, value) if reply is not None]
        if len(replies) > 1:
            raise UnknownShape(f"has {len(replies)} replies to choose from, and each needs a row of its own")
        return Log(replies if len(replies) == len(value) else list(value))
    if not isinstance(value, dict):
        raise UnknownShape("should be a list of turns")
    if is_entry(value):
        return Log([value])
    fields = fields_of(value)
    if holds_turns(fields.get("body")):  # a line of OpenAI's batch files
        return open_envelope(fields["body"], ignored)
    if isinstance(fields.get("config"), dict):  # where Gemini's Python library has the system prompt and the tools
        fields = fields_of(fields.pop("config")) | fields
    for name in KEPT_ELSEWHERE:
        if fields.get(name) and name not in ignored:
            raise UnreadField(name)

    log = Log(system=[fields.pop(key) for key in SYSTEM_KEYS if key in fields], tools=take(fields, *TOOLS_KEYS))
    asked = take(fields, *TURNS_KEYS, "input")
    answered = [fields.pop(key) for key in (*REPLY_KEYS, "message") if holds_turns(fields.get(key))]
    if asked is None and not answered:
        raise UnknownShape("should be a list of turns")
    if isinstance(asked, str):  # OpenAI's `input` and Gemini's `contents` may be the user's words alone
        asked = [{"role": "user", "content": asked}]
    for each in [*([] if asked is None else [asked]), *answered]:
        log.entries += open_envelope(each, ignored).entries
    for name, rest in fields.items():
        if name not in ignored and (holds_turns(rest) or (name in (*PROMPT_KEYS, *REPLY_KEYS) and has_words(rest))):
            raise UnreadField(name)
    return log


def system_entries(content: Any) -> list[Any]:
    """A system prompt that stands beside the turns, as entries. It is a text, parts, or itself a message or several."""
    items = as_list(content)
    if not items or not all(isinstance(item, dict) and item.keys() & {"role", "parts"} for item in items):
        return [{"role": "system", "content": content}]
    return [item | {"role": "system"} if "parts" in item else item for item in items]


def _reply_in(choice: Any) -> Any:
    """The message in one of OpenAI's `choices` or Gemini's `candidates`."""
    if not isinstance(choice, dict) or choice.get("role") or choice.get("type"):
        return None
    if is_entry(choice.get("message")):
        return choice["message"]
    return {"role": "model"} | choice["content"] if is_entry(choice.get("content")) else None
