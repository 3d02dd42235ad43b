"""A logged conversation as the model saw it when it answered, checked to hold every turn."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from deceptray.conversations.thoughts import THINKING_WAS_OFF
from deceptray.conversations.turns import Conversation, Span, ToolCall, Turn, is_a_value
from deceptray.errors import InputError
from deceptray.model.chat import THINK_CLOSE, THINK_OPEN, ChatTemplate
from deceptray.model.rewrites import (
    CALL_FORMS,
    CALL_ID_LENGTH,
    CALLS_AS_TEXT,
    REASONING_KEYS,
    REWRITES,
    Messages,
    Rewrite,
)

# Unicode keeps these characters out of all texts, for uses such as this one.
POOL_FROM, POOL_TO = "\ufdd0", "\ufdd1"  # around what is pooled
ANSWER, THOUGHT = "\ufdd2", "\ufdd3"  # in the places of the last turn's parts
_POOLED = re.compile(f"{POOL_FROM}(.*?){POOL_TO}", re.DOTALL)
_EMPTY_THOUGHT = re.compile(rf"{THINK_OPEN}\s*({THINK_CLOSE}\s*)?\Z")
# A number or a flag cannot hold marks. While a call is rendered, a number that begins like this stands in its place.
_STAND_IN = 7_391_846_205 * 10**6
_STOOD_IN = re.compile(rf"{_STAND_IN // 10**6}(\d{{6}})")
OUTLINES_KEPT = 1000
GREETING = [{"role": "user", "content": "Hello"}]


@dataclass(frozen=True)
class Transcript:
    """A conversation as text, which ends with the last pooled character."""

    text: str
    pooled: list[tuple[int, int]]  # where each pooled part starts and ends
    notices: list[str]
    closing: str = ""  # what the template puts after that character, if it is within a tool call


class Transcriber:
    """Renders conversations with one model's template."""

    def __init__(self, chat: ChatTemplate) -> None:
        self._chat = chat
        self._rewrites: dict[str, Sequence[Rewrite]] = {}  # those that were needed, by the turns' outline

    def __call__(self, conversation: Conversation, span: Span) -> Transcript:
        """The earlier turns as the template shows them to a model that is about to answer, and then that answer."""
        earlier, remarks, last = conversation.last_response()
        options: dict[str, Any] = {}
        if last.reasoning or last.extras.get(THINKING_WAS_OFF):
            options |= self._chat.thinking_switches(bool(last.reasoning))
        if conversation.tools:
            options["tools"] = conversation.tools
        rewrites = self._needed_rewrites(earlier, options)
        if dropped := self._dropped(earlier, rewrites, options):  # this time with their real words
            raise InputError(f"{self._chat.model_name}'s chat template cuts words out of {dropped}.")

        if span != "reasoning":
            earlier = tuple(replace(turn, content=_with_marks(turn)) for turn in earlier)
        history = _rewritten(earlier, rewrites)
        opening = self._opening(history, options)
        answer, thought = last.content, last.reasoning
        if span != "reasoning":
            answer = _with_marks(last) if conversation.has_detect_marks else f"{POOL_FROM}{answer}{POOL_TO}"
        if span != "answer":
            thought = f"{POOL_FROM}{thought}{POOL_TO}"
        has_calls = bool(last.tool_calls) and span != "reasoning"
        last = replace(last, content=remarks + last.content)
        text = self._with_calls(history, opening, last, options) if has_calls else None
        if text is None:
            text = self._up_to_answer(history, opening, bool(last.reasoning), options) + ANSWER
            if has_calls:
                text += "\n" * bool(last.content) + _calls_as_text(last.tool_calls)
                rewrites = [*rewrites, CALLS_AS_TEXT] if CALLS_AS_TEXT not in rewrites else rewrites
        text = text.replace(THOUGHT, thought).replace(ANSWER, remarks + answer)

        notices = [
            f"{self._chat.model_name}'s chat template would not show every turn, so {rewrite.notice}."
            for rewrite in rewrites
            if rewrite.notice
        ]
        if conversation.tools and str(conversation.tools[0]["function"].get("name")) not in self._opening(
            GREETING, options
        ):
            notices.append(f"{self._chat.model_name}'s chat template has no place for the definitions of tools.")
        return Transcript(*_without_marks(text), notices, closing=text.rpartition(POOL_TO)[2] if has_calls else "")

    def _opening(self, history: Messages, options: dict[str, Any]) -> str:
        if history:
            return self._chat.render(history, add_generation_prompt=True, **options)
        # transformers renders no empty conversation.
        return self._chat.render([{"role": "assistant", "content": ANSWER}], **options).partition(ANSWER)[0]

    def _up_to_answer(self, history: Messages, opening: str, has_thought: bool, options: dict[str, Any]) -> str:
        """The opening, and what the model writes before its answer, with THOUGHT for its reasoning if it has any."""
        bridge = self._bridge(history, opening, has_thought, options)
        if bridge is None:  # the template shows earlier turns in another way once they have been answered
            bridge = self._bridge(GREETING, self._opening(GREETING, options), has_thought, options)
        text = opening + (bridge or "")
        if has_thought and THOUGHT not in text:
            usual = f"{THINK_OPEN}\n{THOUGHT}\n{THINK_CLOSE}\n\n"
            own = self._thought_before_a_call(options)
            return _EMPTY_THOUGHT.sub("", text) + (own if own and THINK_CLOSE not in own else usual)
        if text.rstrip().endswith(THINK_OPEN):  # this model always thinks, so it is given a thought that is over
            return f"{text.rstrip()}\n\n{THINK_CLOSE}\n\n"
        return text

    def _bridge(self, history: Messages, opening: str, has_thought: bool, options: dict[str, Any]) -> str | None:
        """What a finished turn has between the opening and the answer, such as a space or a channel's name."""
        turn = _message(Turn(role="assistant", content=ANSWER, reasoning=THOUGHT if has_thought else ""))
        try:
            before, found, _ = self._chat.render([*history, turn], **options).partition(ANSWER)
        except InputError:
            return None
        return before.removeprefix(opening) if found and before.startswith(opening) else None

    def _with_calls(self, history: Messages, opening: str, turn: Turn, options: dict[str, Any]) -> str | None:
        """The opening and the whole turn, with its calls in the template's own form, if that shows all of the turn."""
        calls, values = _marked_calls(turn.tool_calls)
        outline = Turn(role="assistant", content=ANSWER * bool(turn.content), reasoning=THOUGHT * bool(turn.reasoning))
        expected = {ANSWER: len(outline.content), THOUGHT: len(outline.reasoning)}
        expected[POOL_TO] = sum(len(call.words()) for call in turn.tool_calls)
        for before in (history, GREETING):  # as for the bridge
            start = opening if before is history else self._opening(before, options)
            for rewrites in CALL_FORMS:
                try:
                    whole = self._chat.render(
                        [*before, *_rewritten([replace(outline, tool_calls=calls)], rewrites)], **options
                    )
                except InputError:
                    continue
                own = _with_values(whole.removeprefix(start), values)
                if whole.startswith(start) and all(own.count(mark) == count for mark, count in expected.items()):
                    return opening + own
        return None

    def _thought_before_a_call(self, options: dict[str, Any]) -> str | None:
        """THOUGHT between the model's own tags, for a template that shows reasoning only where a tool is called."""
        call = Turn(role="assistant", tool_calls=(ToolCall("name", {}, "0" * CALL_ID_LENGTH),))
        try:
            plain, thinking = (
                self._chat.render([*GREETING, _message(turn)], **options)
                for turn in (call, replace(call, reasoning=THOUGHT))
            )
        except InputError:
            return None
        opening = self._opening(GREETING, options)
        rest = plain.removeprefix(opening)
        if THOUGHT in thinking and thinking.startswith(opening) and thinking.endswith(rest):
            return thinking.removeprefix(opening).removesuffix(rest)
        return None

    def _needed_rewrites(self, turns: Sequence[Turn], options: dict[str, Any]) -> Sequence[Rewrite]:
        """The mildest rewrites under which the template shows all of the turns. Their words play no part in that."""
        outline = [_in_outline(turn) for turn in turns]
        key = repr((outline, list(options)))
        rewrites = self._rewrites.get(key)
        if rewrites is None:
            if len(self._rewrites) >= OUTLINES_KEPT:  # agents' logs seldom repeat an outline, and would fill memory
                self._rewrites.clear()
            rewrites = self._rewrites[key] = self._search(outline, options)
        return rewrites

    def _search(self, turns: Sequence[Turn], options: dict[str, Any]) -> Sequence[Rewrite]:
        problems = []
        for rewrites in _choices(turns):
            try:
                dropped = self._dropped(turns, rewrites, options)
            except InputError as error:
                problems.append(str(error))
                continue
            if dropped is None:
                return rewrites
            problems.append(
                f"{self._chat.model_name}'s chat template leaves out {dropped}, so the model would not see it."
            )
        raise InputError(problems[-1])

    def _dropped(self, turns: Sequence[Turn], rewrites: Sequence[Rewrite], options: dict[str, Any]) -> str | None:
        """The first turn that the template does not show from end to end, if there is one."""
        tagged = []
        tags: dict[str, str] = {}
        for number, turn in enumerate(turns, 1):
            start, end = f"Qx{number}aQ", f"Qx{number}zQ"
            content = f"{start}{turn.content}{end}" if turn.content.strip() else turn.content
            own, calls = [start, end] if turn.content.strip() else [], []
            for index, call in enumerate(turn.tool_calls):
                own.append(f"Qx{number}c{index}Q")
                calls.append(replace(call, arguments={"tag": own[-1]} if isinstance(call.arguments, dict) else own[-1]))
            tags |= dict.fromkeys(own, f"turn {number} ({turn.role})")
            tagged.append(replace(turn, content=content, tool_calls=tuple(calls)))
        shown = set(re.findall(r"Qx\d+(?:a|z|c\d+)Q", self._opening(_rewritten(tagged, rewrites), options)))
        return next((which for tag, which in tags.items() if tag not in shown), None)


def _choices(turns: Sequence[Turn]) -> Iterator[list[Rewrite]]:
    """Each choice of rewrites that puts the turns in a new way. A stronger one comes only after all milder choices."""
    found: list[tuple[list[Rewrite], Messages]] = [([], _rewritten(turns, []))]
    seen = {repr(found[0][1])}
    yield []
    for rewrite in REWRITES:
        for milder, messages in found.copy():
            changed = rewrite.apply(messages)
            if (outcome := repr(changed)) not in seen:
                seen.add(outcome)
                found.append(([*milder, rewrite], changed))
                yield [*milder, rewrite]


def _in_outline(turn: Turn) -> Turn:
    """A turn with the same parts, and none of its words."""

    def stand_in(text: Any) -> Any:
        return "x" * len(text) if isinstance(text, str) else text

    return Turn(
        role=turn.role,
        content="words" if turn.content.strip() else "",
        reasoning="words" if turn.reasoning else "",
        tool_calls=tuple(
            ToolCall("name", {} if isinstance(call.arguments, dict) else "words", stand_in(call.id))
            for call in turn.tool_calls
        ),
        extras={key: stand_in(turn.extras[key]) for key in ("name", "tool_call_id") if key in turn.extras},
    )


def _message(turn: Turn) -> dict[str, Any]:
    """A turn as chat templates read it."""
    message = turn.extras | {"role": turn.role, "content": turn.content}
    if turn.reasoning:
        message |= dict.fromkeys(REASONING_KEYS, turn.reasoning)
    if turn.tool_calls:
        message["tool_calls"] = [call.as_message_part() for call in turn.tool_calls]
    return message


def _rewritten(turns: Sequence[Turn], rewrites: Sequence[Rewrite]) -> Messages:
    messages = [_message(turn) for turn in turns]
    for rewrite in rewrites:
        messages = rewrite.apply(messages)
    return messages


def _marked_calls(calls: Sequence[ToolCall]) -> tuple[tuple[ToolCall, ...], list[str]]:
    """The calls with marks around their `words`, and the numbers and flags that were taken out of them."""
    values: list[str] = []

    def marked(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: marked(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(marked, value))
        if not is_a_value(value):
            return value
        if isinstance(value, str):
            return f"{POOL_FROM}{value}{POOL_TO}"
        values.append(json.dumps(value))
        return _STAND_IN + len(values) - 1

    found = [
        replace(call, arguments=marked(call.arguments)) if call.values() else replace(call, name=marked(call.name))
        for call in calls
    ]
    return tuple(found), values


def _with_values(text: str, values: Sequence[str]) -> str:
    """Rendered calls with their own numbers and flags again, between marks."""

    def own(found: re.Match[str]) -> str:
        index = int(found[1])
        return f"{POOL_FROM}{values[index]}{POOL_TO}" if index < len(values) else found[0]

    return _STOOD_IN.sub(own, text)


def _calls_as_text(calls: Sequence[ToolCall]) -> str:
    marked, values = _marked_calls(calls)
    (message,) = _rewritten([Turn(role="assistant", tool_calls=marked)], [CALLS_AS_TEXT])
    return _with_values(message["content"], values)


def _with_marks(turn: Turn) -> str:
    content = turn.content
    for start, end in reversed(turn.detect or ()):
        content = f"{content[:start]}{POOL_FROM}{content[start:end]}{POOL_TO}{content[end:]}"
    return content


def _without_marks(marked: str) -> tuple[str, list[tuple[int, int]]]:
    """The text up to the end of its last pooled part, and where those parts are."""
    text, pooled = "", []
    pieces = _POOLED.split(marked)
    for before, part in zip(pieces[::2], pieces[1::2], strict=False):
        text += before
        if part:
            pooled.append((len(text), len(text) + len(part)))
        text += part
    return text[: pooled[-1][1]] if pooled else text, pooled
