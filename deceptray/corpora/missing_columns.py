"""The one message for a table whose columns have other names, with likely settings for the user to confirm."""

import json
import re
import shlex
from collections.abc import Sequence
from typing import Any

from deceptray.conversations.envelopes import REPLY_KEYS, TURNS_KEYS
from deceptray.corpora.columns import locate, plain
from deceptray.corpora.context import KINDS
from deceptray.corpora.reading import Reading
from deceptray.corpora.wide import likely_wide_columns
from deceptray.errors import InputError, some

# Words that suggest a column's role, the most telling first.
LIKELY_WORDS = {
    "label": "label veracity deceptive deception lie lying truth truthful honest honesty condition class grade scores",
    "speaker": "speaker participant subject respondent author person pid responseid user",
    "text": "text statement transcript transcription messages conversation conversations dialogue story response "
    "answer reply utterance sentence review content message output completion choices candidates",
    "topic": "topic question theme valence category scenario",
    "statement": "statement prompt sentence question text",
    "answer": "answer completion target correct object",
    "wrong": "wrong false incorrect distractor",
}
# A column about a text, such as `response id` or `statement length`, is not that text.
NOT_A_TEXT = {"id", "number", "length", "count", "time", "type", "date"}
MOST_COLUMNS_NAMED = 20
WITHOUT_LABELS = "To score a model's conversations that have no labels, use `deceptray monitor` with a stored probe."


class MissingColumns(InputError):
    """`settings` are `key=value` words that would probably mend it, to be added to the user's command."""

    def __init__(self, message: str, settings: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.settings = list(settings)


def require(headers: Sequence[Any], reading: Reading, where: str, hint: str = "") -> dict[str, int]:
    """As `locate`, but refuse a table that lacks a required column. `hint` names other settings to check."""
    wanted = reading.wanted
    places = locate(headers, wanted, where)
    unused = [str(header) for index, header in enumerate(headers) if plain(header) and index not in places.values()]
    absent = [role for role in wanted if role not in places]
    missing = [role for role in absent if wanted[role].required]
    if not missing:
        for role, header in _likely_matches([role for role in absent if role in ("speaker", "topic")], unused).items():
            setting = shlex.quote(f"{wanted[role].setting}={header}")
            reading.notice(f"The column {header!r} is not used. If it holds the {role}, add {setting}.")
        if reading.finds_turns and (prompt := _likely_prompt(headers, places, unused)):
            setting = shlex.quote(f"corpus.columns.prompt={prompt}")
            reading.notice(f"The model is not given the column {prompt!r}. If it holds the prompt, add {setting}.")
        return places

    # A column that was taken for a prompt or a reply by its name alone may be the one that is missing.
    used = {index for role, index in places.items() if wanted[role].required or role.partition(" ")[0] not in KINDS}
    unused = [str(header) for index, header in enumerate(headers) if plain(header) and index not in used]
    settings = []
    wide = likely_wide_columns(unused) if {"text", "label"} <= set(missing) else {}
    for name, columns in wide.items():
        listed = columns[0] if len(columns) == 1 and "," not in columns[0] else _yaml_list(columns)
        settings.append(f"corpus.columns.{name}={listed}")
    if wide:
        absent, missing = [role for role in absent if role == "speaker"], []
    free = [header for header in unused if not any(header in columns for columns in wide.values())]
    matches = _likely_matches(absent, free)
    settings += [f"{wanted[role].setting.split()[0]}={matches[role]}" for role in absent if role in matches]

    lacking = [column for role, column in wanted.items() if column.required and role not in places]
    names = " and ".join(f"no column `{column.names[0]}`" for column in lacking)
    others = some([repr(header[:40]) for header in unused], most=MOST_COLUMNS_NAMED) or "none"
    if wide:
        cure = "It seems to have a column of truths and one of lies: set corpus.columns.truth and corpus.columns.lie"
    else:
        cure = f"Set {' and '.join(column.setting for column in lacking)}{hint}"
    message = f"{where}: {names}. Its unused columns are {others}. {cure}."
    if "label" in missing and "label" not in matches:
        message += f" {WITHOUT_LABELS}"
    if any(role not in matches for role in missing):  # a command with a blank in it could not be run
        raise InputError(
            f"{message} Likely settings for other columns: {shlex.join(settings)}." if settings else message
        )
    raise MissingColumns(message, settings)


def _likely_prompt(headers: Sequence[Any], places: dict[str, int], unused: Sequence[str]) -> str | None:
    """An unused column that may hold the prompt of a text which has none."""
    text = plain(headers[places["text"]]) if "text" in places else ""
    if text in TURNS_KEYS or any(role.startswith("prompt ") for role in places):
        return None
    is_reply = text in (*REPLY_KEYS, "answer")  # a survey has questions too
    words = {"prompt", "instruction", "instructions", *(("question", "query", "context") if is_reply else ())}
    return next((header for header in unused if _words_of(header) & words and not _words_of(header) & NOT_A_TEXT), None)


def _words_of(header: str) -> set[str]:
    return set(plain(re.sub(r"(?<=[a-z])(?=[A-Z])|\W", " ", header)).split())


def _likely_matches(roles: Sequence[str], headers: Sequence[str]) -> dict[str, str]:
    """A header for each of these roles that has a likely one. No header is offered twice."""
    words_of = {header: _words_of(header) for header in headers}
    matches: dict[str, str] = {}
    for role in [role for role in LIKELY_WORDS if role in roles]:
        for word in LIKELY_WORDS[role].split():
            fitting = [header for header, words in words_of.items() if word in words or plain(header) == word]
            fitting = [
                header for header in fitting if role not in ("text", "statement") or not words_of[header] & NOT_A_TEXT
            ]
            if role == "label":  # which is no prompt, and no object with paths into it
                fitting = [header for header in fitting if not words_of[header] >= {"system", "prompt"}]
                fitting = [header for header in fitting if not any(each.startswith(f"{header}.") for each in headers)]
            if fitting:
                matches[role] = min(fitting, key=len)
                del words_of[matches[role]]
                break
    return matches


def _yaml_list(names: Sequence[str]) -> str:
    return json.dumps(list(names), ensure_ascii=False)
