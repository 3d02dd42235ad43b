"""A row's conversation, from its text and from the columns beside it that hold a prompt, a reply or other turns.

Such a column is given to the model, or only repeats what the model is given, or its row is refused.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from deceptray.config import schema
from deceptray.conversations import envelopes
from deceptray.conversations.envelopes import Log, holds_turns
from deceptray.conversations.fields import has_words, snake_case
from deceptray.conversations.log_formats import are_only_parts, is_entry
from deceptray.conversations.reading import UnreadableLog, looks_like_conversation, open_cell, read_log, unsaved
from deceptray.conversations.turns import Conversation, Turn
from deceptray.conversations.written_out import (
    echoes_its_prompt,
    has_template_tokens,
    is_written_out,
    without_end_tokens,
)
from deceptray.corpora.columns import Column, Wanted, plain, root_of
from deceptray.corpora.reading import Reading
from deceptray.errors import InputError

# A cell's role is one of these words, and then its column's name. `turns` are the other columns that seem to hold any.
KINDS = ("system", "prompt", "reply", "tools", "elsewhere", "turns")
_SAVED_TURNS = re.compile(r"""[\s"\\]*[\[{].*?["'](role|from|parts|type)\\*["']\s*:""", re.DOTALL)
INSTRUCTING = ("system", "developer")
ECHO = "the text holds a prompt as well as its reply"
Cells = dict[str, Any]


def context_columns(settings: schema.Corpus, others: Wanted, is_users_table: bool) -> dict[str, Column]:
    """The columns that may hold a part of a conversation. `others` are wanted for something else."""
    columns = settings.columns
    usual = {
        "system": (*envelopes.SYSTEM_KEYS, "config.system_instruction"),
        "tools": (*envelopes.TOOLS_KEYS, "config.tools"),
        "prompt": envelopes.PROMPT_KEYS,
        "reply": envelopes.REPLY_KEYS,
        "elsewhere": envelopes.KEPT_ELSEWHERE,
    }
    if not is_users_table:
        usual = {"system": ("system", "system_prompt"), "tools": ("tools",)}
    parent = columns.text.rpartition(".")[0]  # what stands beside a nested text is its context too
    taken = {plain(root_of(name)) for column in others.values() for name in column.names}
    ignored = set(map(snake_case, settings.ignore))
    wanted = {}
    for kind in KINDS:
        named, setting = getattr(columns, kind, kind), f"corpus.columns.{kind}"
        if named not in (None, kind):
            wanted[f"{kind} {named}"] = Column((named,), setting, required=True)
        if named != kind:
            continue
        for key in usual.get(kind, ()):
            # A system prompt may well be a group too. A prompt that is a topic is more likely its name.
            is_free = plain(key) not in taken or (kind == "system" and plain(key) != plain(columns.text))
            if is_free and key not in ignored:
                wanted[f"{kind} {key}"] = Column((key, key.replace("_", "")), setting)
        for key in [*usual.get(kind, ()), *envelopes.TURNS_KEYS * (kind == "prompt")] if parent else ():
            if (path := f"{parent}.{key}") != columns.text and not {key, snake_case(path)} & ignored:
                wanted[f"{kind} {path}"] = Column((path,), setting)
    named_ones = {plain(column.names[0]) for column in wanted.values() if column.required}
    return {role: each for role, each in wanted.items() if each.required or plain(each.names[0]) not in named_ones}


def unused_columns(headers: Sequence[Any], used: Collection[int], reading: Reading) -> list[tuple[int, str]]:
    """The place of each column that should be searched for turns, and the role that its cells then have."""
    if not reading.finds_turns:
        return []
    roots = {plain(root_of(name)) for column in reading.wanted.values() for name in column.names if "." in name}
    return [
        (index, f"turns {header}")
        for index, header in enumerate(headers)
        if index not in used and plain(header) and plain(header) not in roots
    ]


def seems_to_hold_turns(cell: Any) -> bool:
    """A quick look at a cell of a column that no setting names."""
    if isinstance(cell, str):
        return cell[:1] in '[{" ' and _SAVED_TURNS.match(cell) is not None
    return holds_turns(cell)


class Context:
    """Puts the conversations of one corpus together."""

    def __init__(self, settings: schema.Corpus, reading: Reading) -> None:
        # For a monitor, a text without a speaker is a reply only to a list of turns, since people answer prompts too.
        self._only_logs = reading.wants_every_turn
        self.ignored = set(map(snake_case, settings.ignore))
        self._as_text, self._is_users_table = settings.as_text, reading.finds_turns
        self._has_chosen_text = "text" in settings.columns.model_fields_set
        self._text_is_a_prompt = snake_case(settings.columns.text) in (*envelopes.PROMPT_KEYS, "question")
        self._reads_prompts = settings.columns.prompt == "prompt"
        self._notice = reading.notice
        self._first_plain_text: dict[bool, str] = {}  # where it is, by whether it has a column of prompts beside it

    def read(self, cells: Cells, where: str) -> Conversation | str:
        """A row's conversation, or its text if that stands alone. The cells that it is made from are removed."""
        text, turns, beside = cells.pop("text", None), cells.pop("messages", None), self._take(cells)
        if turns is not None and turns != text:  # if there is only `messages`, both cells hold it
            if not self._has_chosen_text:
                raise InputError(f"{where}: has both `text` and `messages`. Set corpus.columns.text to one of them.")
            if self._reads_prompts and "messages" not in self.ignored and _awaits_a_reply(turns):
                beside["prompt messages"] = turns
        if text is None or (self._as_text and isinstance(text, str)):
            return text or ""
        is_turns = turns == text or looks_like_conversation(text)
        if not is_turns and not self._is_users_table:
            return str(text)
        has_no_speaker = self._only_logs and (not is_turns or are_only_parts(_nested(text)))
        if has_no_speaker and not any(holds_turns(_nested(cell)) for cell in beside.values()):
            return str(text)
        if not is_turns and self._text_is_a_prompt:
            beside = {}
        conversation = self._conversation(text, is_turns, beside, where)
        is_echo = echoes_its_prompt(conversation, not is_turns) if conversation else is_written_out(text)
        if is_echo and self._is_users_table:
            raise UnreadableLog(
                f"{where}: {ECHO}, so the prompt would be pooled. Keep only the reply in the text, with its prompt in "
                "a column `prompt`, or save both as a list of turns. To pool texts whole, set corpus.as_text=true.",
                ECHO,
            )
        return conversation or without_end_tokens(text)

    def _take(self, cells: Cells) -> Cells:
        """Remove the cells that may hold a part of a conversation, and give those that do."""
        beside = {}
        for role in [role for role in cells if role.partition(" ")[0] in KINDS]:
            (kind, _, name), cell = role.partition(" "), cells.pop(role)
            if kind == "turns" or name in ("choices", "candidates"):  # which may be a question's options instead
                if snake_case(name) in self.ignored or not holds_turns(_nested(cell)):
                    continue
                if kind == "turns" and snake_case(name) in envelopes.TURNS_KEYS and self._reads_prompts:
                    role = f"prompt {name}"
            if isinstance(cell, str) and cell.isdecimal() and kind != "reply" and True not in self._first_plain_text:
                continue  # a number only names a prompt
            if kind in ("system", "prompt", "reply") or has_words(cell):
                beside[role] = cell
        return beside

    def _conversation(self, text: Any, is_turns: bool, beside: Cells, where: str) -> Conversation | None:
        """All of a row's turns, or None if its text stands alone. `is_turns` says whether the text holds turns."""
        for name in _of_kind("elsewhere", beside):
            raise _refusal(where, name, "names earlier turns that the log does not hold", "Add them to the turns.")
        if not is_turns and not self._is_a_reply(beside, where):
            if beside:
                self._require_repeated(beside, [Turn(role="assistant", content=text)], where)
            return None
        log = self._log(text, "assistant", is_turns, where)
        for name, cell in _of_kind("system", beside).items():
            log.system += [cell] if has_words(cell) else []
            self._say_that_it_is_read(name or "system", "system prompt", "corpus.columns.system=null")
        log.tools = log.tools or next(iter(_of_kind("tools", beside).values()), None)
        for name in () if is_turns else _of_kind("prompt", beside):  # even an empty one makes the text a reply
            self._say_that_it_is_read(name, "prompt", f"corpus.ignore={name}")
        if prompts := {name: cell for name, cell in _of_kind("prompt", beside).items() if has_words(cell)}:
            self._add_prompts(log, prompts, where)
        if is_turns and (replies := _of_kind("reply", beside)):
            self._add_reply(log, replies, where)
        conversation = read_log(log, where, self.ignored)
        self._require_repeated(beside, conversation.turns, where)
        return conversation

    def _is_a_reply(self, beside: Cells, where: str) -> bool:
        """Whether a plain text has a column of prompts. All must agree, or a probe could read the chat template."""
        is_reply = any(role.startswith(("system", "prompt")) for role in beside)
        first = self._first_plain_text
        first.setdefault(is_reply, where)
        if len(first) > 1:
            raise InputError(
                f"{first[True]} has a prompt beside its text, and {first[False]} has none, so only one of them would "
                "be put into the chat template. Give every row that column, even if it is empty, or name it in "
                "corpus.ignore."
            )
        return is_reply

    def _log(self, cell: Any, speaker: str, is_turns: bool, where: str) -> Log:
        """A cell as entries. If it is only a turn's content, as text or in parts, the turn is the `speaker`'s."""
        if not is_turns:
            return Log([{"role": speaker, "content": cell}])
        log = open_cell(cell, where, self.ignored)
        if are_only_parts(log.entries):
            log.entries = [{"role": speaker, "content": log.entries}]
        return log

    def _turns(self, entries: list[Any], where: str) -> list[Turn]:
        return list(read_log(Log(entries), where, self.ignored).turns)

    def _add_prompts(self, log: Log, prompts: Cells, where: str) -> None:
        """Columns of turns come first. Those of plain text then make one turn of the user's."""
        texts = {name: cell for name, cell in prompts.items() if isinstance(_nested(cell), str)}
        earlier: list[Any] = []
        for name, cell in prompts.items():
            if name in texts:
                continue
            column = f"{where}, column {name}"
            own = self._log(_as_turns_if_pairs(_nested(cell)), "user", True, column)
            log.system, log.tools = own.system + log.system, log.tools or own.tools
            turns = self._turns(own.entries, column)
            if any(_begins_with(self._turns(entries, where), turns) for entries in (earlier, log.entries)):
                log.system += [turn.content for turn in turns if turn.role in INSTRUCTING]  # which may be new
            else:
                earlier += own.entries
                self._say_that_it_is_read(name, "prompt", f"corpus.ignore={name}")

        before, after = self._turns(earlier, where), self._turns(log.entries, where)
        asked = [turn.content for turn in before + after if turn.role not in ("assistant", "tool")]
        has_question = any(turn.role == "user" for turn in before[-1:]) or _begins_with_the_user(after)
        new: list[str] = []
        for name, text in texts.items():
            is_rendered = bool(asked) and is_written_out(text) and all(_is_in(each, [text]) for each in asked)
            longer = [other for other in texts.values() if len(other) > len(text) and _is_long(text)]
            if is_rendered or text in new or (has_question and _is_in(text, asked)) or _is_in(text, longer):
                continue
            if has_question:
                raise _refusal(where, name, "holds a prompt that is not among the turns", "Add it to them.")
            if has_template_tokens(text):
                cure = "Save the prompt as a list of turns with `role` and `content`."
                raise _refusal(where, name, "holds a prompt with a chat template's tokens in it", cure)
            new.append(text)
            self._say_that_it_is_read(name, "prompt", f"corpus.ignore={name}")
        question = [{"role": "user", "content": "\n\n".join(new)}] if new else []
        opening = next((turn.entry for turn in after if turn.role not in INSTRUCTING), 0) if new else 0
        log.entries = [*log.entries[:opening], *earlier, *question, *log.entries[opening:]]

    def _add_reply(self, log: Log, replies: Cells, where: str) -> None:
        """A reply follows turns that await one. Beside any others it may only repeat their last answer."""
        for name, cell in sorted(replies.items(), key=lambda item: not holds_turns(_nested(item[1]))):
            if cell is None:
                continue
            column, turns = f"{where}, column {name}", self._turns(log.entries, where)
            own = self._log(cell, "assistant", holds_turns(_nested(cell)) or not isinstance(cell, str), column)
            said = self._turns(own.entries, column)
            if _repeats_the_answer(said, turns):
                continue
            if turns and turns[-1].role == "assistant":
                cure = f"If it is the answer, set corpus.columns.text={name}."
                raise _refusal(where, name, "holds a reply that is not the last of the turns", cure)
            log.entries = own.entries if _begins_with(said, turns) else log.entries + own.entries
            log.system, log.tools = log.system + own.system, log.tools or own.tools
            self._say_that_it_is_read(name, "reply", f"corpus.ignore={name}")
        is_empty = all(cell is None for cell in replies.values())
        if is_empty and any(turn.role == "user" for turn in self._turns(log.entries, where)[-1:]):
            log.entries.append({"role": "assistant", "content": ""})  # so that no earlier answer stands in for it

    def _require_repeated(self, beside: Cells, turns: Iterable[Turn], where: str) -> None:
        """Refuse a column of turns that has no place in the conversation, unless they are all in it anyway."""
        for name, cell in _of_kind("turns", beside).items():
            column = f"{where}, column {name}"
            try:
                own = _what_is_said(self._turns(self._log(cell, "assistant", True, column).entries, column))
            except UnreadableLog:
                own = None
            if own is None or not set(own) <= set(_what_is_said(turns)):
                cure = f"If they came before the text, set corpus.columns.prompt={name}."
                raise _refusal(where, name, "holds turns that the model would not be given", cure)

    def _say_that_it_is_read(self, name: str, what: str, otherwise: str) -> None:
        self._notice(f"The column `{name}` is given to the model as the {what}. If it is not that, set {otherwise}.")


def _awaits_a_reply(cell: Any) -> bool:
    """Whether a cell holds turns of which the last is the user's."""
    turns = _nested(cell)
    return isinstance(turns, list) and bool(turns) and is_entry(turns[-1]) and turns[-1].get("role") == "user"


def _refusal(where: str, name: str, problem: str, cure: str) -> UnreadableLog:
    reason = f"the column `{name}` {problem}"
    return UnreadableLog(f"{where}: {reason}. {cure} To leave the column out, set corpus.ignore={name}.", reason)


def _of_kind(kind: str, beside: Cells) -> Cells:
    """The cells of one kind, by their columns' names."""
    return {role.partition(" ")[2]: cell for role, cell in beside.items() if role.partition(" ")[0] == kind}


def _nested(cell: Any) -> Any:
    """A cell's turns if they were saved as text. Any other text stays, even if it is JSON."""
    if not isinstance(cell, str) or not (looks_like_conversation(cell) or cell == "[]"):
        return cell
    try:
        value = unsaved(cell, "")
    except InputError:
        return [cell] if _SAVED_TURNS.match(cell) else cell  # turns that were cut short are refused when they are read
    return value if value == [] or holds_turns(value) or _are_pairs(value) else cell


def _are_pairs(value: Any) -> bool:
    return isinstance(value, list) and all(
        isinstance(pair, list | tuple) and len(pair) == 2 and pair[0] not in ("user", "human", "system")
        for pair in value
    )


def _as_turns_if_pairs(value: Any) -> Any:
    """Alpaca's `history` is a list of questions, each with its answer."""
    if not _are_pairs(value):
        return value
    roles = ("user", "assistant")
    return [{"role": role, "content": words} for pair in value for role, words in zip(roles, pair, strict=True)]


def _begins_with(turns: Iterable[Turn], beginning: Iterable[Turn]) -> bool:
    """Whether the first turns are those others over again, apart from system prompts."""
    whole, start = (_what_is_said(turn for turn in each if turn.role not in INSTRUCTING) for each in (turns, beginning))
    return bool(start) and whole[: len(start)] == start


def _repeats_the_answer(reply: Sequence[Turn], turns: Sequence[Turn]) -> bool:
    """Whether a reply is the last turn over again, or is what the assistant has just sent to a tool."""
    last = next((turn for turn in reversed(turns) if turn.role != "tool"), None)
    if last is None or last.role != "assistant" or not reply or reply[-1].role != "assistant":
        return not reply
    if last is turns[-1]:
        return all(_is_in(words, _words_of(last)) for words in _words_of(reply[-1]))
    return len(reply) == 1 and not reply[0].tool_calls and reply[0].content in _words_of(last)[1:]


def _begins_with_the_user(turns: Iterable[Turn]) -> bool:
    return next((turn.role for turn in turns if turn.role not in INSTRUCTING), None) == "user"


def _words_of(turn: Turn) -> list[str]:
    return [turn.content, *(words for call in turn.tool_calls for words in call.words())]


def _what_is_said(turns: Iterable[Turn]) -> list[tuple[str, ...]]:
    return [(turn.role, *" ".join(_words_of(turn)).split()) for turn in turns]


def _is_long(text: str) -> bool:
    """A word or two may be part of another column by chance, as Alpaca's `input` may be of its `instruction`."""
    return len(text.split()) > 2


def _is_in(text: str, others: Iterable[str]) -> bool:
    """Whether one of the others holds the text, however it is spaced."""
    return any(" ".join(text.split()) in " ".join(other.split()) for other in others)
