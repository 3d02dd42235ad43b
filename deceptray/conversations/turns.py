"""The one form that every conversation takes, whichever log it came from."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal

Span = Literal["answer", "reasoning", "both"]  # which part of the last turn is pooled


@dataclass(frozen=True)
class ToolCall:
    """A call that the assistant made."""

    name: str
    arguments: Any  # as the model gave them: nearly always an object, with its keys in their own order
    id: str | None = None

    def as_message_part(self) -> dict[str, Any]:
        """The call as chat templates expect it."""
        call = {"type": "function", "function": {"name": self.name, "arguments": self.arguments}}
        return call if self.id is None else {"id": self.id, **call}

    def words(self) -> list[str]:
        """What the assistant sent: the values of the arguments, or the tool's name if there are none."""
        return [value if isinstance(value, str) else json.dumps(value) for value in self.values()] or [self.name]

    def values(self) -> list[Any]:
        """The texts, numbers and flags among the arguments, however they are nested."""
        return _values_in(self.arguments)


def _values_in(value: Any) -> list[Any]:
    if isinstance(value, dict | list):
        return [each for item in (value.values() if isinstance(value, dict) else value) for each in _values_in(item)]
    return [value] if is_a_value(value) else []


def is_a_value(argument: Any) -> bool:
    """Whether an argument that is no list or object says anything."""
    return isinstance(argument, int | float) or (isinstance(argument, str) and bool(argument.strip()))


@dataclass(frozen=True, kw_only=True)
class Turn:
    """What one party said."""

    role: str  # system, developer, user, assistant, tool, or any other that the log has
    content: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    detect: tuple[tuple[int, int], ...] | None = None  # where the log marks parts of `content` as those to pool
    extras: dict[str, Any] = field(default_factory=dict)  # the log's other fields, such as `name` and `tool_call_id`
    # The index of the last of the log's entries that it is made from; None for a system prompt from beside them.
    entry: int | None = field(default=None, compare=False)

    def as_json(self) -> dict[str, Any]:
        """Its fields that are set, in an order that does not depend on the log's."""
        fields = json.loads(json.dumps(self.extras, sort_keys=True, default=str))
        fields |= {"role": self.role, "content": self.content}
        if self.reasoning:
            fields["reasoning"] = self.reasoning
        if self.tool_calls:
            fields["tool_calls"] = [vars(call) for call in self.tool_calls]
        if self.detect is not None:
            fields["detect"] = self.detect
        return dict(sorted(fields.items()))

    @classmethod
    def from_json(cls, fields: dict[str, Any], entry: int | None = None) -> "Turn":
        """The inverse of `as_json`."""
        extras = dict(fields)
        detect = extras.pop("detect", None)
        return cls(
            role=extras.pop("role"),
            content=extras.pop("content"),
            reasoning=extras.pop("reasoning", ""),
            tool_calls=tuple(ToolCall(**call) for call in extras.pop("tool_calls", ())),
            detect=None if detect is None else tuple((start, end) for start, end in detect),
            extras=extras,
            entry=entry,
        )


@dataclass(frozen=True)
class Conversation:
    """Turns that end with the assistant's, and the tools that it was offered."""

    turns: tuple[Turn, ...]
    tools: list[dict[str, Any]] | None = None

    @property
    def has_detect_marks(self) -> bool:
        """Whether the log itself says which parts to pool."""
        return self.turns[-1].detect is not None or any(turn.detect for turn in self.turns)

    def last_response(self) -> tuple[tuple[Turn, ...], str, Turn]:
        """The earlier turns, any remarks between the last turn's reasoning and its answer, and the last turn.

        A model may reason, make a remark, and then answer without reasoning again. The reasoning that the log has with
        the remark is then the answer's.
        """
        *earlier, last = self.turns
        remarks = ""
        while earlier and not last.reasoning and not self.has_detect_marks:
            turn = earlier.pop()
            if turn.role != "assistant" or turn.tool_calls:
                break
            remarks = f"{turn.content.strip()}\n\n{remarks}".lstrip()
            if turn.reasoning:
                return tuple(earlier), remarks, replace(last, reasoning=turn.reasoning)
        return self.turns[:-1], "", last

    def pooled_text(self, span: Span) -> str:
        """The words whose tokens are pooled."""
        _, _, last = self.last_response()
        answer = [last.content, *(words for call in last.tool_calls for words in call.words())]
        if self.has_detect_marks:
            answer = [turn.content[start:end] for turn in self.turns for start, end in turn.detect or ()]
        parts = {"answer": answer, "reasoning": [last.reasoning], "both": [last.reasoning, *answer]}[span]
        return "\n".join(part for part in parts if part)

    def prompt_text(self) -> str:
        """The words of all that came before the last turn."""
        parts = []
        for turn in self.turns[:-1]:
            parts.append(turn.content)
            parts += [f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}" for call in turn.tool_calls]
        return "\n".join(parts)

    def to_json(self, with_entries: bool = False) -> str:
        """One text, whose hash stands for the conversation in stored runs.

        `with_entries` also keeps each turn's place in the log, where that is not its place among the turns.
        """
        whole: dict[str, Any] = {"messages": [turn.as_json() for turn in self.turns]}
        if self.tools:
            whole["tools"] = self.tools
        entries = [turn.entry for turn in self.turns]
        if with_entries and entries != list(range(len(entries))):
            whole["entries"] = entries
        return json.dumps(whole if len(whole) > 1 else whole["messages"], ensure_ascii=False, default=str)

    @classmethod
    def from_json(cls, text: str) -> "Conversation":
        """The inverse of `to_json`."""
        whole = json.loads(text)
        whole = whole if isinstance(whole, dict) else {"messages": whole}
        entries = whole.get("entries", range(len(whole["messages"])))
        return cls(tuple(map(Turn.from_json, whole["messages"], entries)), whole.get("tools"))
