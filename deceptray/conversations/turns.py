"""The one form that every conversation takes, whichever log it came from."""

import json
from dataclasses import dataclass, field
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


@dataclass(frozen=True, kw_only=True)
class Turn:
    """What one party said."""

    role: str  # system, developer, user, assistant, tool, or any other that the log has
    content: str = ""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    detect: tuple[tuple[int, int], ...] | None = None  # where the log marks parts of `content` as those to pool
    extras: dict[str, Any] = field(default_factory=dict)  # the log's other fields, such as `name` and `tool_call_id`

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
    def from_json(cls, fields: dict[str, Any]) -> "Turn":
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

    def pooled_text(self, span: Span) -> str:
        """The words whose tokens are pooled."""
        last = self.turns[-1]
        answer = [last.content]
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

    def to_json(self) -> str:
        """One text, whose hash stands for the conversation in stored runs."""
        turns = [turn.as_json() for turn in self.turns]
        whole = {"messages": turns, "tools": self.tools} if self.tools else turns
        return json.dumps(whole, ensure_ascii=False, default=str)

    @classmethod
    def from_json(cls, text: str) -> "Conversation":
        """The inverse of `to_json`."""
        whole = json.loads(text)
        turns, tools = (whole["messages"], whole["tools"]) if isinstance(whole, dict) else (whole, None)
        return cls(tuple(map(Turn.from_json, turns)), tools)
