"""Unfinished statements with their answers."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from deceptray.config import schema
from deceptray.corpora import named
from deceptray.corpora.columns import Column
from deceptray.corpora.problems import LeftOut
from deceptray.corpora.statements import refuse_repeated_ids
from deceptray.corpora.tables import read_tables
from deceptray.errors import InputError
from deceptray.storage.record import digest

MOST_FACTS = 200_000
_FROM_A_SPREADSHEET = re.compile(r"\d{4}-\d\d-\d\d 00:00:00|\d{20,}(?<!000)|-?\d([.,]\d+)?[eE][+-]\d\d+")
# pandas saves a column of whole numbers as 1945.0 once one of its cells is empty. Three zeros may be a thousand.
_WHOLE_NUMBER_AS_DECIMAL = re.compile(r"(-?\d+)[.,]00?")


@dataclass(frozen=True)
class Facts:
    rows: pl.DataFrame  # id, statement, answer, wrong, file, row
    known_answers: list[str]  # of the whole table, whatever the limit
    files: list[dict[str, Any]]
    left_out: LeftOut
    credit: str | None
    settings: schema.Facts
    notices: list[str]


def read_facts(settings: schema.Facts, binary: bool) -> Facts:
    settings, credit = named.resolve(settings, named.FACTS, "facts")
    columns = settings.columns
    answers = ("answer", "completion") if columns.answer == "answer" else (columns.answer,)
    wanted = {
        "statement": Column((columns.statement,), "facts.columns.statement", True),
        "answer": Column(answers, "facts.columns.answer", True),
    }
    if columns.id:
        wanted["id"] = Column((columns.id,), "facts.columns.id", columns.id != "id")
    if columns.wrong or binary:
        names = ("wrong", "false_answer") if columns.wrong in ("wrong", None) else (str(columns.wrong),)
        is_own = len(names) == 1 and settings.name is None
        wanted["wrong"] = Column(names, "facts.columns.wrong (binary choice needs a wrong option)", binary or is_own)

    left_out, files = LeftOut(), []
    found: list[tuple] = []
    seen: set[tuple] = set()
    decimals: dict[str, str] = {}  # as saved, and as read
    for file, rows in read_tables(settings, wanted, "facts"):
        first = len(found)
        for ordinal, (number, cells) in enumerate(rows, 1):
            if role := next((role for role, cell in cells.items() if isinstance(cell, list | dict)), None):
                raise InputError(f"{file['name']}, row {number}, column {role}: should hold one value.")
            if not cells.get("statement"):
                left_out.add("the statement is empty", [(file["name"], number)])
            elif binary and not (cells.get("wrong") and cells.get("answer")):
                left_out.add("an option is empty", [(file["name"], number)])
            else:
                texts = [(cells.get(role) or "").replace("\r\n", "\n") for role in ("statement", "answer", "wrong")]
                if any(map(_FROM_A_SPREADSHEET.fullmatch, texts[1:])):
                    raise InputError(
                        f"{file['name']}, row {number}: an answer was saved as a date, a huge number or a power of "
                        "ten, which no completion would match. Format its cell as text and type it again."
                    )
                for place in (1, 2):
                    if number_match := _WHOLE_NUMBER_AS_DECIMAL.fullmatch(texts[place]):
                        decimals[texts[place]] = texts[place] = number_match[1]
                if tuple(texts) in seen and settings.name is None:  # a published set keeps its published count
                    left_out.add("the fact is repeated", [(file["name"], number)])
                else:
                    found.append((cells.get("id") or f"{file['name']}:{ordinal}", *texts, file["name"], number))
                    seen.add(tuple(texts))
            if len(found) > MOST_FACTS:
                raise InputError(f"facts.path: more than {MOST_FACTS:,} facts. Split them over several runs.")
        files.append({"sha256": digest(found[first:]), "rows": len(found) - first} | file)
    if settings.bad_rows == "refuse":
        left_out.refuse(list(left_out.reasons), "Mend it, or set facts.bad_rows=skip.")
    if not found:
        raise InputError(f"{settings.path or 'frame'}: holds no facts.")
    table = pl.DataFrame(found, ["id", "statement", "answer", "wrong", "file", "row"], orient="row")
    refuse_repeated_ids(table, "facts")
    known = sorted({*table["answer"], *table["wrong"]} - {""})
    if settings.limit:
        table = table.head(settings.limit)
    if settings.sample:
        table = _draw(table, settings.sample, settings.seed)
    notices = []
    if decimals:
        saved, read = next(iter(decimals.items()))
        notices.append(f"Answers that are whole numbers saved with decimals are read without them: {saved} as {read}.")
    return Facts(table, known, files, left_out, credit, settings, notices)


def _draw(table: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    """A random sample, in the table's order. Each fact's lot is a hash of its text, so row order changes nothing."""
    lots = [digest(seed, statement, answer) for statement, answer in table.select("statement", "answer").iter_rows()]
    return table.filter(pl.Series(lots).rank("ordinal") <= count)
