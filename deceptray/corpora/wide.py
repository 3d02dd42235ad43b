"""Wide tables, with a row for each speaker, and a column of truths and one of lies for each topic."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from deceptray.config import schema
from deceptray.corpora.columns import plain
from deceptray.errors import InputError, some

_LABEL_WORD = {
    "truth": re.compile(r"(?<![a-z])(truths?|truthful|true|honest)(?![a-z])"),
    "lie": re.compile(r"(?<![a-z])(lies?|deceptive|false|dishonest)(?![a-z])"),
}
_PROMPT = re.compile(r"\b(system|instructions?)\b|\bprompts?$")  # a prompt that asks for a lie is not that lie


class WideColumn(NamedTuple):
    """A column whose cells are statements."""

    header: str
    label: str
    topic: str | None  # None if the table has a single pair of such columns


def likely_wide_columns(headers: Sequence[str]) -> dict[str, list[str]]:
    """The truth columns and the lie columns, if some headers differ only in saying which they are."""
    by_label = {
        label: {_topic(header, label): header for header in headers if word.search(_spaced(header))}
        for label, word in _LABEL_WORD.items()
    }
    topics = [topic for topic in by_label["truth"] if topic in by_label["lie"] and not _PROMPT.search(topic)]
    return {label: [found[topic] for topic in topics] for label, found in by_label.items()} if topics else {}


def wide_columns(columns: schema.CorpusColumns) -> list[WideColumn]:
    """From the settings. Columns belong together if their headers name one topic, and else by their order."""
    truths, lies = columns.truth, columns.lie
    if len(truths) != len(lies) or len({*map(plain, truths), *map(plain, lies)}) < 2 * len(truths):
        raise InputError(
            "corpus.columns.truth and corpus.columns.lie: name one of each for every topic, and none twice."
        )
    namesakes: dict[str, str] = {}  # the lie column of each truth column whose topic one of them names
    for truth in truths:
        alike = [lie for lie in lies if _topic(lie, "lie") == _topic(truth, "truth") and lie not in namesakes.values()]
        if alike:
            namesakes[truth] = alike[0]
    others = (lie for lie in lies if lie not in namesakes.values())
    found = []
    for truth in truths:
        lie = namesakes.get(truth) or next(others)
        topic = (truth in namesakes and _topic(truth, "truth")) or f"{truth} / {lie}"
        own_topic = topic if len(truths) > 1 else None
        found += [WideColumn(truth, "truth", own_topic), WideColumn(lie, "lie", own_topic)]
    return found


def own_covariates(columns: Sequence[WideColumn], covariates: Sequence[str]) -> dict[str, dict[WideColumn, str]]:
    """The covariates that have a header for each column of statements, as `tone` has in Tone_truth and Tone_lie.

    If a row's truth and lie were both given both of those, they could explain nothing, and would seem to be ruled out.
    """
    found: dict[str, dict[WideColumn, str]] = defaultdict(dict)
    for header in covariates:
        for label in (label for label, word in _LABEL_WORD.items() if word.search(_spaced(header))):
            words = _topic(header, label).split()
            topics = {each: _topic(each.header, label).split() for each in columns if each.label == label}
            named = [topic for topic in topics.values() if set(topic) < set(words)]
            topic = max(named, key=len, default=[])
            name = " ".join(word for word in words if word not in topic)
            found[name] |= {each: header for each in topics if not named or topics[each] == topic}
    found = {name: own for name, own in found.items() if len({each.label for each in own}) == 2}
    for name, own in found.items():
        if lacking := [each.header for each in columns if each not in own]:
            raise InputError(
                f"corpus.covariates: {name} has no column for the statements in {some(lacking)}. Name one."
            )
    return found


def as_statements(
    cells: dict[str, Any], columns: Sequence[WideColumn], row_id: str, own: Mapping[str, Mapping[WideColumn, str]]
) -> Iterator[dict[str, Any]]:
    """A row's cells as those of one statement for each column. Without a speaker column, the row is the speaker.

    `own` is from `own_covariates`.
    """
    shared = {role: cell for role, cell in cells.items() if not role.startswith("wide ")}
    for column in columns:
        statement = {"speaker": row_id} | shared
        statement |= {
            "id": f"{row_id}:{column.header}",
            "text": cells.get(f"wide {column.header}"),
            "label": column.label,
        }
        statement |= {f"group own {name}": cells.get(f"group {headers[column]}") for name, headers in own.items()}
        if column.topic:
            statement["topic"] = column.topic
        yield statement


def _spaced(header: str) -> str:
    return plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))


def _topic(header: str, label: str) -> str:
    """What is left of a header without its word for the label."""
    return " ".join(_LABEL_WORD[label].sub(" ", _spaced(header)).split()).strip(" -:.()")
