"""Unfinished statements with their answers."""

import re
from dataclasses import dataclass
from typing import Any

import polars as pl

from deceptray.config import schema
from deceptray.corpora.columns import Column
from deceptray.corpora.named import FACTS
from deceptray.corpora.named.data_set import resolve
from deceptray.corpora.problems import LeftOut
from deceptray.corpora.reading import Reading
from deceptray.corpora.statements import refuse_repeated_ids
from deceptray.corpora.tables import read_tables
from deceptray.errors import InputError
from deceptray.storage.record import InputFile, digest

MOST_FACTS = 200_000
EMPTY, NO_OPTION, REPEATED = "the statement is empty", "an option is empty", "the fact is repeated"
_FROM_A_SPREADSHEET = re.compile(r"\d{4}-\d\d-\d\d 00:00:00|\d{20,}(?<!000)|-?\d([.,]\d+)?[eE][+-]\d\d+")
# pandas saves a column of whole numbers as 1945.0 once one of its cells is empty. Three zeros may be a thousand.
_WHOLE_NUMBER_AS_DECIMAL = re.compile(r"(-?\d+)[.,]00?")


@dataclass(kw_only=True)
class Facts:
    """A table of facts that has been read and checked."""

    rows: pl.DataFrame  # id, statement, answer, wrong, file, row
    files: list[InputFile]
    left_out: LeftOut
    credit: str | None
    settings: schema.Facts
    notices: list[str]
    section: str = "facts"


def read_facts(settings: schema.Facts, binary: bool) -> Facts:
    """Read the facts that the settings name. In binary choice each needs a wrong option."""
    settings, data_set = resolve(settings, FACTS, "facts")
    left_out = LeftOut()
    files = []
    found: list[tuple[str, str, str, str, str, int]] = []
    seen = set()
    with_decimals: dict[str, str] = {}  # how such an answer was read, by how it was saved
    notices: list[str] = []
    wanted = _wanted_columns(settings, binary)
    reading = Reading(
        table=settings, wanted=wanted, section="facts", left_out=left_out, notices=notices, as_shown=("answer", "wrong")
    )
    for file, rows in read_tables(reading):
        earlier = len(found)
        for ordinal, (number, cells) in enumerate(rows, 1):
            where = f"{file.name}, row {number}"
            statement, answer, wrong = _texts(cells, where)
            if not statement:
                left_out.add(EMPTY, [(file.name, number)])
                continue
            if binary and not (answer and wrong):
                left_out.add(NO_OPTION, [(file.name, number)])
                continue
            answer, wrong = as_answer(answer, where, with_decimals), as_answer(wrong, where, with_decimals)
            if (statement, answer, wrong) in seen and data_set is None:  # a published set keeps its published count
                left_out.add(REPEATED, [(file.name, number)])
                continue
            seen.add((statement, answer, wrong))
            found.append((cells.get("id") or f"{file.name}:{ordinal}", statement, answer, wrong, file.name, number))
            if len(found) > MOST_FACTS:
                raise InputError(f"facts.path: more than {MOST_FACTS:,} facts. Split them over several runs.")
        file.rows = len(found) - earlier
        file.sha256 = file.sha256 or digest(found[earlier:])
        files.append(file)
    if settings.bad_rows == "refuse":
        left_out.refuse([EMPTY, NO_OPTION, REPEATED], "Mend it, or set facts.bad_rows=skip.")
    if not found:
        raise InputError(f"{settings.path or 'frame'}: holds no facts.")

    table = pl.DataFrame(found, ["id", "statement", "answer", "wrong", "file", "row"], orient="row")
    refuse_repeated_ids(table, "facts")
    if settings.limit:
        table = table.head(settings.limit)
    if settings.sample:
        table = _draw(table, settings.sample, settings.seed)
    notices += decimals_notice(with_decimals)
    return Facts(
        rows=table,
        files=files,
        left_out=left_out,
        credit=data_set.credit if data_set else None,
        settings=settings,
        notices=notices,
    )


def _wanted_columns(settings: schema.Facts, binary: bool) -> dict[str, Column]:
    columns = settings.columns
    answers = ("answer", "completion") if columns.answer == "answer" else (columns.answer,)
    wanted = {
        "statement": Column((columns.statement,), "facts.columns.statement", required=True),
        "answer": Column(answers, "facts.columns.answer", required=True),
    }
    if columns.id:
        wanted["id"] = Column((columns.id,), "facts.columns.id", required=columns.id != "id")
    setting = "facts.columns.wrong (binary choice needs a wrong option)"
    if columns.wrong and columns.wrong != "wrong":
        wanted["wrong"] = Column((columns.wrong,), setting, required=binary or settings.name is None)
    elif columns.wrong or binary:
        wanted["wrong"] = Column(("wrong", "false_answer"), setting, required=binary)
    return wanted


def _texts(cells: dict[str, Any], where: str) -> list[str]:
    """The row's statement, answer and wrong option. An absent one is empty."""
    for role, cell in cells.items():
        if isinstance(cell, list | dict):
            raise InputError(f"{where}, column {role}: should hold one value.")
    return [(cells.get(role) or "").replace("\r\n", "\n") for role in ("statement", "answer", "wrong")]


def as_answer(saved: str, where: str, with_decimals: dict[str, str]) -> str:
    """Undo, or refuse, what saving has done to a number. What is undone is noted in `with_decimals`."""
    if _FROM_A_SPREADSHEET.fullmatch(saved):
        raise InputError(
            f"{where}: an answer was saved as a date, a huge number or a power of ten, which no completion would "
            "match. Format its cell as text and type it again."
        )
    whole_number = _WHOLE_NUMBER_AS_DECIMAL.fullmatch(saved)
    if whole_number:
        with_decimals[saved] = whole_number[1]
        return whole_number[1]
    return saved


def decimals_notice(with_decimals: dict[str, str]) -> list[str]:
    """What to tell the user if `as_answer` has undone anything."""
    if not with_decimals:
        return []
    saved, read = next(iter(with_decimals.items()))
    return [f"Answers that are whole numbers saved with decimals are read without them: {saved} as {read}."]


def _draw(table: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    """A random sample, in the table's order. Each fact's lot is a hash of its text, so row order changes nothing."""
    lots = [digest(seed, statement, answer) for statement, answer in table.select("statement", "answer").iter_rows()]
    return table.filter(pl.Series(lots).rank("ordinal") <= count)
