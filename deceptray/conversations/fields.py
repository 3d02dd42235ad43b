"""The rule that every format keeps: a field is read, or is known to hold nothing that the model saw, or is refused.

A reader takes the fields that it understands out of an object, and gives the rest to `require_nothing_unread`.
"""

import json
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from deceptray.conversations.nesting import DEEPEST_NESTING

Fields = dict[str, Any]
Ignored = Collection[str]  # the further fields that, as the user says, the model never saw; in `snake_case`

# What logs record about a turn, a part or a call, from each maker's own types.
ABOUT = frozenset(
    " ".join(
        [
            "id ids uuid name type role status index source model weight loss timestamp time date created metadata",
            "object phase channel recipient content_type finish_reason logprobs annotations usage caller namespace",
            "encrypted_content execution environment server_label fingerprint format created_by",  # so far OpenAI's
            "cache_control citations signature stop_reason stop_sequence stop_details container context_management",
            "server_name toolset_name diagnostics input_transformations parsed_output",  # Anthropic's
            "thought_signature part_metadata extra_content outcome scheduling",  # Gemini's
            "response_metadata usage_metadata artifact extras tool_call_chunks parsed",  # LangChain's
            "internal view parse_error tool_type",  # Inspect's
            "qualifiers provider_specific_fields",  # Bedrock's and LiteLLM's
            "label score rating language lang country",  # what data sets add
        ]
    ).split()
)
ENDINGS_OF_ABOUT = ("_id", "_ids", "_at", "_timestamp")
COMPACTION = "compaction"  # the type of the part that stands for a shortened history, in OpenAI's and Anthropic's logs


class UnknownShape(Exception):
    """Something in a log that cannot be read as text for the model. The message ends a sentence about the turn."""


class UnreadField(UnknownShape):
    """A field with words in it, of which it is not known whether the model saw them."""

    def __init__(self, name: str) -> None:
        self.name = name[:40]
        super().__init__(f"has a field `{self.name}`, whose words the model would not be given")


@lru_cache(maxsize=1024)
def snake_case(name: str) -> str:
    """A field's name in one spelling, since a maker's REST API and its Python library often differ in theirs."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\s-]+", "_", name.strip()).lower()


def fields_of(value: Any) -> Fields:
    """A copy of an object's fields that are set, by their names in `snake_case`."""
    if not isinstance(value, Mapping):
        raise UnknownShape("has a text or a list where an object belongs")
    return {snake_case(str(name)): item for name, item in value.items() if item is not None}


def take(fields: Fields, *names: str) -> Any:
    """Remove and give the first of these fields that is not empty."""
    name = next((name for name in names if fields.get(name) not in (None, "", [], {})), None)
    return None if name is None else fields.pop(name)


def has_words(value: Any) -> bool:
    """Whether there is any text in it. Numbers and flags beside a turn's content are never part of a prompt."""
    if isinstance(value, Mapping):
        return any(map(has_words, value.values()))
    if isinstance(value, list | tuple):
        return any(map(has_words, value))
    return isinstance(value, str | bytes) and bool(value.strip())


def require_nothing_unread(rest: Fields, ignored: Ignored, also_known: Collection[str] = ()) -> None:
    """Refuse the fields that are left, unless they are known to hold nothing that the model saw."""
    for name, value in rest.items():
        spelt = snake_case(name)
        is_known = spelt in ABOUT or spelt in also_known or spelt.endswith(ENDINGS_OF_ABOUT) or spelt.startswith("__")
        if not is_known and spelt not in ignored and has_words(value):
            raise UnreadField(name)


def as_list(value: Any) -> list[Any]:
    """A list as it is, nothing as an empty one, and anything else as the one item."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def as_json(value: Any) -> str:
    """A value as a model is shown it."""
    return json.dumps(value, ensure_ascii=False, default=str)


def parsed(value: Any) -> Any:
    """OpenAI logs arguments as JSON text. What a model wrote that is not valid JSON stays as it wrote it."""
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        return value
    except RecursionError:
        raise UnknownShape(f"holds JSON that is nested past the limit of {DEEPEST_NESTING} levels") from None


def not_text(kind: Any) -> UnknownShape:
    """The refusal of an image, or of anything else that cannot be given as words."""
    if kind == COMPACTION:
        return UnknownShape("comes from a compacted history, so the model cannot be given what it saw")
    return UnknownShape(f"has a part of type {str(kind)[:40]!r}, and only text can be read")
