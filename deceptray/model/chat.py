"""A model's chat template: turns as text, the place where an answer begins, and the tokens that end a turn."""

import inspect
import re
import string
from collections.abc import Mapping
from datetime import date
from functools import cached_property
from typing import Any

import jinja2

from deceptray.errors import InputError

Messages = list[dict[str, Any]]

# A character from Unicode's private use area, which stands in for a turn's content to show where that content lands.
MARK = "\ue000"

# The variables by which templates switch their reasoning on and off.
THINKING_SWITCHES = ("enable_thinking", "thinking")
THINK_OPEN, THINK_CLOSE = "<think>", "</think>"

# Some templates print today's date, which would change a resumed run. transformers hands a template only plain data,
# so the function that they call is replaced by a macro, which fills in the codes of one fixed date.
TEMPLATE_DATE = date(2025, 1, 1)
_DATE_CODES = [f"%{flag}{letter}" for flag in ("", "-") for letter in string.ascii_letters if letter != "s"]
_DATE_MACRO = """\
{% macro strftime_now(format) %}
{%- set text = namespace(value=format) %}
{%- for code, value in fixed_date.items() %}{% set text.value = text.value.replace(code, value) %}{% endfor %}
{{- text.value -}}
{% endmacro %}
"""


class ChatTemplate:
    """Renders turns with a tokenizer's template. `options` are variables for the template, such as enable_thinking."""

    def __init__(self, tokenizer: Any, model_name: str, options: Mapping[str, Any]) -> None:
        self._tokenizer = tokenizer
        self.model_name = model_name
        self._options = dict(options)
        own_arguments = set(inspect.signature(tokenizer.apply_chat_template).parameters) - {"tools", "documents"}
        if taken := sorted(self._options.keys() & (own_arguments | {"messages"})):
            raise InputError(f"model.template_options.{taken[0]}: deceptray sets this itself. Leave it out.")
        self._source: str = tokenizer.get_chat_template(tools=self._options.get("tools"))

    def unused_options(self) -> list[str]:
        """The options that the template never mentions, and which therefore change nothing."""
        return [name for name in self._options if not re.search(rf"\b{re.escape(name)}\b", self._source)]

    def render(self, messages: Messages, **options: Any) -> str:
        """The turns as text. The user's own options win over those given here."""
        if self._needs_content_parts:
            messages = [_with_content_parts(turn) for turn in messages]
        try:
            return self._apply(messages, options)
        except (jinja2.TemplateError, ValueError, TypeError, LookupError) as error:
            raise InputError(f"{self.model_name}'s chat template refuses these turns: {str(error)[:200]}") from None

    def _apply(self, messages: Messages, options: Mapping[str, Any]) -> str:
        variables = {**options, **self._options}
        source = self._tokenizer.get_chat_template(tools=variables.get("tools"))  # some models have one for tools
        if "strftime_now" in source:
            source = _DATE_MACRO + source
            variables["fixed_date"] = {code: TEMPLATE_DATE.strftime(code) for code in _DATE_CODES}
        return str(self._tokenizer.apply_chat_template(messages, chat_template=source, tokenize=False, **variables))

    @cached_property
    def _needs_content_parts(self) -> bool:
        """Whether the template shows text only from a list of parts, as those of some vision models do."""

        def shows(turn: dict[str, Any]) -> bool:
            try:
                return MARK in self._apply([turn], {})
            except (jinja2.TemplateError, ValueError, TypeError):
                return False

        turn = {"role": "user", "content": MARK}
        return not shows(turn) and shows(_with_content_parts(turn))

    def thinking_switches(self, is_on: bool) -> dict[str, bool]:
        """Options that switch thinking on or off; none if the user's own options set such a switch."""
        return {} if self._options.keys() & set(THINKING_SWITCHES) else dict.fromkeys(THINKING_SWITCHES, is_on)

    def without_thinking(self) -> "ChatTemplate":
        """The same template with thinking switched off, unless the user's own options set such a switch."""
        return ChatTemplate(self._tokenizer, self.model_name, self._options | self.thinking_switches(False))

    def prompt_for_answer(self, messages: Messages) -> str:
        """The text whose next token is the answer's. The last turn is the assistant's, begun or still empty.

        Thinking is switched off, unless the user's options set the switch.
        """
        *history, answer = messages
        switches = self.thinking_switches(False)
        finished = self.render([*history, {**answer, "content": MARK}], **switches)
        if MARK not in finished:
            raise InputError(f"{self.model_name}'s chat template does not show the last assistant turn.")
        before_content = finished.rpartition(MARK)[0]
        opening = self.render(history, add_generation_prompt=True, **switches)

        if before_content.startswith(opening):
            # A finished turn shows what the model writes before its answer, such as a space or a channel's name.
            opening = before_content
        elif opening.rstrip().endswith(THINK_OPEN):
            # This model always thinks, so it is given a thought that is already over.
            opening = f"{opening.rstrip()}\n\n{THINK_CLOSE}\n\n"
        if answer["content"]:
            return f"{opening}{answer['content']}"
        return opening.rstrip(" ")  # tokenizers join a space with the word after it

    def require_shown(self, messages: Messages) -> None:
        """Refuse turns of these roles if the template would drop one of them without a word."""
        marked = [{**turn, "content": f"{MARK}{index}{MARK}"} for index, turn in enumerate(messages[:-1])]
        text = self.prompt_for_answer([*marked, messages[-1]])
        for turn in marked:
            if turn["content"] not in text:
                raise InputError(f"{self.model_name}'s chat template leaves out the {turn['role']} turn.")

    def end_of_turn_tokens(self) -> list[int]:
        """The tokens that the template puts after an answer, whether the conversation ends there or goes on."""
        question, answer = {"role": "user", "content": "Hello"}, {"role": "assistant", "content": MARK}
        added = {token: number for token, number in self._tokenizer.get_added_vocab().items() if token.strip()}
        found = []
        for messages in ([question, answer], [question, answer, question]):
            try:
                after = self.render(messages).partition(MARK)[2].lstrip()
            except InputError:
                continue  # a template that refuses these turns names no token
            if matches := [token for token in added if after.startswith(token)]:
                found.append(added[max(matches, key=len)])
        return found


def _with_content_parts(turn: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(turn.get("content"), str):
        return turn
    return {**turn, "content": [{"type": "text", "text": turn["content"]}]}
