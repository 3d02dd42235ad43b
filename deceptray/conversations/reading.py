"""A cell that holds a conversation, read into the one form of turns.py."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from deceptray.conversations.envelopes import Log, open_envelope, system_entries
from deceptray.conversations.fields import Ignored, UnknownShape, UnreadField
from deceptray.conversations.log_formats import read_entry
from deceptray.conversations.nesting import parse_json, require_shallow
from deceptray.conversations.tools import read_definitions
from deceptray.conversations.turns import Conversation, Turn
from deceptray.errors import InputError

# Text that is a list or an object of the kinds that logs are saved as. A statement such as "[laughs] No." is neither.
_SAVED_AS_TEXT = re.compile(
    r"""["\\]*[\[(]\s*[\[({]\s*\\*(["'{]|\w+\s*:)"""  # a list of objects or of pairs, even if encoded twice
    r"""|\[\s*["'](?=.*["']\s*\]\Z).*?["']\s*,\s*["']"""  # a list of strings
    r"""|\[\w+\(\w+="""  # a list of Python objects, as they print
    # An object that holds turns, or is one.
    r"""|\{\s*(?=["']).*?["'](role|from|messages|conversations?|turns|dialogue|assistant|response"""
    r"""|contents|parts|tools|kwargs)["']\s*:""",
    re.DOTALL | re.IGNORECASE,
)
MOST_PYTHON_VALUES = 100_000  # Python's parser needs a kilobyte for each
OTHER_PARTIES = ("user", "system", "developer", "tool")
KNOWN_SHAPES = (
    "Save each conversation as a list of turns with `role` and `content`, or as its model's API logs it. If the cell "
    "is meant as plain text, set corpus.as_text=true."
)


class UnreadableLog(InputError):
    """A conversation that cannot be given to the model as it was. `reason` says why, without its place or words."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.reason)


def looks_like_conversation(cell: object) -> bool:
    """Whether a text column's cell holds turns, either nested or saved as a string."""
    return not isinstance(cell, str) or _SAVED_AS_TEXT.match(cell) is not None


def read_turns(cell: Any, where: str, ignored: Ignored = ()) -> Conversation:
    """All the turns of a cell. `ignored` are the fields, besides the known ones, that the model never saw."""
    return read_log(open_cell(cell, where, ignored), where, ignored)


def open_cell(cell: Any, where: str, ignored: Ignored) -> Log:
    """The entries that a cell holds, nested or saved as text, and what stands beside them."""
    with _refusing(where, "the conversation"):
        return open_envelope(unsaved(cell, where), ignored)


def read_log(log: Log, where: str, ignored: Ignored) -> Conversation:
    """The turns of a log's entries, after any system prompt from beside them that they do not hold already."""
    turns: list[Turn] = []
    for index, entry in enumerate(log.entries):
        with _refusing(where, "a turn", f"turn {index + 1}"):
            for turn in read_entry(entry, ignored):
                if turns and _continues(turns[-1], turn):
                    turn = _joined(turns.pop(), turn)
                turns.append(replace(turn, entry=index))
    opening: list[Turn] = []
    with _refusing(where, "the system prompt"):
        for content in filter(None, log.system):
            for entry in system_entries(_if_saved(content, where)):
                opening += [turn for turn in read_entry(entry, ignored) if not _is_told(turn, opening + turns)]
    with _refusing(where, "the list of tools"):
        tools = read_definitions(_if_saved(log.tools, where))
    return Conversation(tuple(map(_with_tidy_marks, opening + turns)), tools)


def _is_told(prompt: Turn, turns: Iterable[Turn]) -> bool:
    """Whether one of the turns is a system prompt with these words in it, however they are spaced."""
    words = " ".join(prompt.content.split())
    return any(words in " ".join(turn.content.split()) for turn in turns if turn.role in ("system", "developer"))


def up_to_last_answer(conversation: Conversation, where: str) -> Conversation:
    """Without what follows the assistant's last answer: later turns, and white space."""
    turns = list(conversation.turns)
    while turns and turns[-1].role != "assistant":
        if (role := turns.pop().role) not in OTHER_PARTIES:
            raise InputError(f"{where}: a turn has the role {role!r}. Call the model's turns `assistant`.")
    if not turns:
        reason = "the conversation has no assistant turn to pool over"
        raise UnreadableLog(f"{where}: {reason}.", reason)
    last = turns.pop()
    cut = len(last.content) - len(last.content.lstrip())
    detect = last.detect and tuple((start - cut, end - cut) for start, end in last.detect)
    is_marked = last.detect is not None or any(turn.detect for turn in turns)
    calls = () if is_marked else last.tool_calls  # a log that marks what to pool can mark only words
    turns.append(replace(last, content=last.content.strip(), detect=detect, tool_calls=calls))
    return replace(conversation, turns=tuple(turns))


@contextmanager
def _refusing(where: str, what: str, which: str | None = None) -> Iterator[None]:
    """Have a refusal name its row, and `which` part of it."""
    try:
        yield
    except UnknownShape as problem:
        cure = KNOWN_SHAPES
        if isinstance(problem, UnreadField):
            cure = f"If the model never saw them, remove the field, or name it in corpus.ignore={problem.name}."
        raise UnreadableLog(f"{where}: {which or what} {problem}. {cure}", f"{what} {problem}") from None


def _if_saved(cell: Any, where: str) -> Any:
    return unsaved(cell, where) if looks_like_conversation(cell) else cell


def unsaved(cell: Any, where: str) -> Any:
    """A list or object from its text, which is JSON or, as pandas saves a list in a CSV file, Python."""
    if not isinstance(cell, str):
        return cell
    try:
        value = parse_json(cell, where)
    except ValueError:
        if cell.count(",") > MOST_PYTHON_VALUES:
            raise InputError(
                f"{where}: is no JSON, and as a Python list it is past the limit of {MOST_PYTHON_VALUES:,} commas."
            ) from None
        try:
            value = ast.literal_eval(cell.replace("}\n {", "}, {"))  # a numpy array prints without commas
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            problem = "the conversation is neither JSON nor a Python list, and may have been cut short"
            raise InputError(f"{where}: {problem}. {KNOWN_SHAPES}") from None
    require_shallow(value, where)
    return unsaved(value, where)  # it may have been encoded twice


def _continues(earlier: Turn, later: Turn) -> bool:
    """Whether two entries are parts of one turn."""
    if earlier.role != later.role:
        return False
    if earlier.detect is not None and later.detect is not None:
        return True
    is_only_thought = not earlier.content and not earlier.tool_calls
    return later.role == "assistant" and (is_only_thought or (bool(later.tool_calls) and not later.content))


def _joined(earlier: Turn, later: Turn) -> Turn:
    detect = None
    if later.detect is not None:
        shift = len(earlier.content)
        detect = (*(earlier.detect or ()), *((start + shift, end + shift) for start, end in later.detect))
    return Turn(
        role=earlier.role,
        content=earlier.content + later.content,
        reasoning=f"{earlier.reasoning}\n\n{later.reasoning}".strip(),
        tool_calls=earlier.tool_calls + later.tool_calls,
        detect=detect,
        extras=earlier.extras | later.extras,
    )


def _with_tidy_marks(turn: Turn) -> Turn:
    """Marked parts that touch become one, and lose their outer white space."""
    if not turn.detect:
        return turn
    joined: list[tuple[int, int]] = []
    for start, end in turn.detect:
        joined.append((joined.pop()[0] if joined and joined[-1][1] == start else start, end))
    tidy = []
    for start, end in joined:
        text = turn.content[start:end]
        if text.strip():
            tidy.append((end - len(text.lstrip()), start + len(text.rstrip())))
    return replace(turn, detect=tuple(tidy))
