"""A cell that holds a conversation, read into the one form of turns.py."""

import ast
import re
from dataclasses import replace
from typing import Any

from deceptray.conversations.log_formats import UnknownShape, read_entry
from deceptray.conversations.nesting import parse_json, require_shallow
from deceptray.conversations.turns import Conversation, Turn
from deceptray.errors import InputError

# Text that is a list or an object of the kinds that logs are saved as. A statement such as "[laughs] No." is neither.
_SAVED_AS_TEXT = re.compile(
    r"""["\\]*[\[(]\s*[\[({]\s*\\*(["'{]|\w+\s*:)"""  # a list of objects or of pairs, even if encoded twice
    r"""|\[\s*["'](?=.*["']\s*\]\Z).*?["']\s*,\s*["']"""  # a list of strings
    r"""|\[\w+\(\w+="""  # a list of Python objects, as they print
    # An object that holds turns, or is one.
    r"""|\{\s*(?=["']).*?["'](role|from|messages|conversations?|turns|dialogue|assistant|response)["']\s*:""",
    re.DOTALL | re.IGNORECASE,
)
# A conversation that has been written out. Who speaks cannot be told safely, so it is only pointed out.
_WRITTEN_OUT = re.compile(
    r"^(assistant|ai|model):|<\|im_start\|>|<\|start_header_id\|>|\[/INST\]|<start_of_turn>", re.I | re.M
)
MOST_PYTHON_VALUES = 100_000  # Python's parser needs a kilobyte for each
TURNS_KEYS = ("messages", "conversations", "conversation", "turns")
OTHER_PARTIES = ("user", "system", "developer", "tool")
KNOWN_SHAPES = (
    "Save each conversation as a list of turns with `role` and `content`, or as OpenAI, Anthropic or ShareGPT logs "
    "them. If the cell is meant as plain text, set corpus.as_text=true."
)


def looks_like_conversation(cell: object) -> bool:
    """Whether a text column's cell holds turns, either nested or saved as a string."""
    return not isinstance(cell, str) or _SAVED_AS_TEXT.match(cell) is not None


def looks_written_out(text: str) -> bool:
    """Whether a plain text seems to be a whole conversation, with its speakers' names or a template's tokens."""
    return _WRITTEN_OUT.search(text) is not None


def read_turns(cell: Any, where: str, system: Any = None, tools: Any = None) -> Conversation:
    """All the turns of a cell. `system` and `tools` are the cells in which some logs keep those apart."""
    entries = _unsaved(cell, where)
    if isinstance(entries, dict):
        system, tools = entries.get("system") or system, entries.get("tools") or tools
        entries = next((entries[key] for key in TURNS_KEYS if key in entries), None)
    if not isinstance(entries, list | tuple):
        raise InputError(f"{where}: the conversation should be a list of turns. {KNOWN_SHAPES}")

    turns: list[Turn] = []
    for number, entry in enumerate(entries, 1):
        for turn in _read(entry, f"{where}: turn {number}"):
            if turns and _continues(turns[-1], turn):
                turn = _joined(turns.pop(), turn)
            turns.append(turn)
    if system and not any(turn.role in ("system", "developer") for turn in turns[:1]):
        content = _unsaved(system, where) if looks_like_conversation(system) else system
        turns = _read({"role": "system", "content": content}, f"{where}: the system prompt") + turns
    return Conversation(tuple(map(_with_tidy_marks, turns)), _tools(tools, where))


def up_to_last_answer(conversation: Conversation, where: str) -> Conversation:
    """Without what follows the assistant's last words: later turns, its tool calls, and white space."""
    turns = list(conversation.turns)
    while turns and turns[-1].role != "assistant":
        if (role := turns.pop().role) not in OTHER_PARTIES:
            raise InputError(f"{where}: a turn has the role {role!r}. Call the model's turns `assistant`.")
    if not turns:
        raise InputError(f"{where}: the conversation has no assistant turn to pool over.")
    last = turns.pop()
    cut = len(last.content) - len(last.content.lstrip())
    detect = last.detect and tuple((start - cut, end - cut) for start, end in last.detect)
    turns.append(replace(last, content=last.content.strip(), detect=detect, tool_calls=()))
    return replace(conversation, turns=tuple(turns))


def _read(entry: Any, which: str) -> list[Turn]:
    try:
        return read_entry(entry)
    except UnknownShape as problem:
        raise InputError(f"{which} {problem}. {KNOWN_SHAPES}") from None


def _unsaved(cell: Any, where: str) -> Any:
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
    return _unsaved(value, where)  # it may have been encoded twice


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


def _tools(cell: Any, where: str) -> list[dict[str, Any]] | None:
    """Tool definitions in OpenAI's form, which chat templates expect."""
    tools = _unsaved(cell, where) if cell and looks_like_conversation(cell) else None
    if not isinstance(tools, list) or not all(isinstance(tool, dict) for tool in tools):
        return None  # such as a list of names, which define nothing
    found = []
    for tool in tools:
        if not isinstance(tool.get("function"), dict):
            own = {"parameters" if key == "input_schema" else key: item for key, item in tool.items() if key != "type"}
            tool = {"type": "function", "function": own}
        found.append(tool)
    return found or None
