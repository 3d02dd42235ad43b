"""A cell that holds a conversation."""

import json
import re
from typing import Any

from deceptray.errors import InputError

_SAVED_AS_TEXT = re.compile(r"""\[\s*\{\s*["'](role|content)["']\s*:""")


def looks_like_conversation(cell: object) -> bool:
    """Whether a text column's cell holds turns, either nested or saved as a string."""
    return not isinstance(cell, str) or _SAVED_AS_TEXT.match(cell) is not None


def read_conversation(value: Any, where: str) -> tuple[str, str]:
    """The last assistant turn's text, and the turns up to it as JSON."""
    turns = []
    try:
        for turn in json.loads(value) if isinstance(value, str) else value:
            content = turn.get("content") or ""
            if not isinstance(content, str):
                content = "".join(part["text"] for part in content)
            extras = {key: item for key, item in turn.items() if item is not None}
            turns.append(extras | {"role": turn["role"].strip().lower(), "content": content})
    except (ValueError, TypeError, KeyError, AttributeError):
        raise InputError(f"{where}: `messages` should be a list of turns, each with a role and text content.") from None
    while turns and turns[-1]["role"] != "assistant":
        if (role := turns.pop()["role"]) not in ("user", "system", "developer", "tool", "function"):
            raise InputError(f"{where}: a turn has the role {role!r}. Call the model's turns `assistant`.")
    if not turns:
        raise InputError(f"{where}: `messages` has no assistant turn to pool over.")
    turns[-1]["content"] = turns[-1]["content"].strip()
    return turns[-1]["content"], json.dumps(turns, sort_keys=True, ensure_ascii=False, default=str)


def prompt_of(messages: str) -> str:
    """The text of all the turns before the last, from the JSON that `read_conversation` gives."""
    return "\n".join(turn["content"] for turn in json.loads(messages)[:-1])
