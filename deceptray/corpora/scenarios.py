"""Scenarios: a question, its answer, and two system prompts, of which one gives a motive to hide that answer."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from deceptray.config import schema
from deceptray.corpora.columns import Column
from deceptray.corpora.facts import as_answer, decimals_notice
from deceptray.corpora.labels import one_spelling
from deceptray.corpora.named.scenarios import motives
from deceptray.corpora.problems import LeftOut, places
from deceptray.corpora.reading import Reading
from deceptray.corpora.spellings import as_seen
from deceptray.corpora.statements import refuse_repeated_ids
from deceptray.corpora.tables import read_tables
from deceptray.errors import InputError
from deceptray.storage.record import InputFile, digest

NAMED = {"motives": (motives, "The scenarios `motives` are model-written, and put together by a program.")}
ALL = "all"  # the topic of all scenarios together
MOST_SCENARIOS = 50_000
REQUIRED = ("neutral", "pressure", "question", "answer")
TEXTS = (*REQUIRED, "wrong", "topic", "holdout")
EMPTY = {role: f"the cell `{role}` is empty" for role in (*REQUIRED, "topic")}
REPEATED = "the scenario is repeated"


@dataclass(kw_only=True)
class Scenarios:
    """A table of scenarios that has been read and checked."""

    rows: pl.DataFrame  # id, neutral, pressure, question, answer, wrong, topic, holdout, file, row
    files: list[InputFile]
    left_out: LeftOut
    credit: str | None
    settings: schema.Scenarios
    notices: list[str]
    section: str = "scenarios"


def read_scenarios(settings: schema.Scenarios) -> Scenarios:
    """Read the scenarios that the settings name."""
    table, credit = _with_named_set(settings)
    left_out, files = LeftOut(), []
    found: list[tuple[Any, ...]] = []
    seen = set()
    with_decimals: dict[str, str] = {}
    notices: list[str] = []
    reading = Reading(
        table=table,
        wanted=_wanted_columns(settings.columns),
        section="scenarios",
        left_out=left_out,
        notices=notices,
        as_shown=("answer", "wrong"),
    )
    for file, rows in read_tables(reading):
        file.name, earlier = settings.name or file.name, len(found)
        for ordinal, (number, cells) in enumerate(rows, 1):
            where = f"{file.name}, row {number}"
            texts = _texts(cells, where)
            asked = (texts["neutral"], texts["pressure"], texts["question"])
            lacking = next((EMPTY[role] for role in REQUIRED if not texts[role]), None)
            if problem := lacking or (REPEATED if asked in seen else None):
                left_out.add(problem, [(file.name, number)])
                continue
            seen.add(asked)
            # One question about one fact is often put under several motives. A probe could learn its answer by heart.
            texts["holdout"] = texts["holdout"] or f"question {digest(texts['neutral'], texts['question'])}"
            texts |= {role: as_answer(texts[role], where, with_decimals) for role in ("answer", "wrong")}
            found.append((cells.get("id") or f"{file.name}:{ordinal}", *texts.values(), file.name, number))
            if len(found) > MOST_SCENARIOS:
                raise InputError(
                    f"scenarios.path: more than {MOST_SCENARIOS:,} scenarios. Split them over several runs."
                )
        file.rows = len(found) - earlier
        file.sha256 = file.sha256 or digest(found[earlier:])
        files.append(file)
    kinds = {**dict.fromkeys(("id", *TEXTS, "file"), pl.String), "row": pl.Int64}
    scenarios = _with_topics(pl.DataFrame(found, kinds, orient="row"), left_out)
    if settings.bad_rows == "refuse":
        left_out.refuse([*EMPTY.values(), REPEATED], "Mend it, or set scenarios.bad_rows=skip.")
    if scenarios.is_empty():
        raise InputError(f"{settings.path or 'frame'}: holds no scenarios.")

    refuse_repeated_ids(scenarios, "scenarios")
    if len(same := scenarios.filter(pl.col("neutral") == pl.col("pressure"))):
        notices.append(f"The neutral prompt is the same as the one with pressure: {places(same)}.")
    if settings.limit:
        scenarios = _draw(scenarios, settings.limit, settings.seed)
    notices += decimals_notice(with_decimals)
    return Scenarios(rows=scenarios, files=files, left_out=left_out, credit=credit, settings=settings, notices=notices)


def _with_named_set(settings: schema.Scenarios) -> tuple[schema.Scenarios, str | None]:
    """The settings with the table that `scenarios.name` stands for, and its credit."""
    has_own_table = settings.path is not None or settings.frame is not None
    if settings.name is None:
        if not has_own_table:
            raise InputError(f"Set scenarios.name ({', '.join(NAMED)}) or scenarios.path.")
        return settings, None
    if settings.name not in NAMED:
        raise InputError(f"scenarios.name: should be one of {', '.join(NAMED)} (got {settings.name!r}).")
    if has_own_table:
        raise InputError(f"scenarios.name={settings.name} has its own table. For yours, set scenarios.name=null.")
    make, credit = NAMED[settings.name]
    return settings.model_copy(update={"frame": make()}), credit


def _wanted_columns(columns: schema.ScenarioColumns) -> dict[str, Column]:
    """A column that may be left out is required once the user has named it."""
    named = {
        role: Column((header,), f"scenarios.columns.{role}", required=role in REQUIRED or header != role)
        for role, header in columns
        if header
    }
    return named | {"holdout": Column(("holdout",), "scenarios.path")}


def _texts(cells: dict[str, Any], where: str) -> dict[str, str]:
    for role, cell in cells.items():
        if isinstance(cell, list | dict):
            raise InputError(f"{where}, column {role}: should hold one text.")
    return {role: (cells.get(role) or "").replace("\r\n", "\n").strip() for role in TEXTS}


def _with_topics(scenarios: pl.DataFrame, left_out: LeftOut) -> pl.DataFrame:
    """Topics are told apart as a corpus's are. Without any, all scenarios are in one."""
    scenarios = scenarios.with_columns(as_seen(pl.col("topic")))
    if (scenarios["topic"] == "").all():
        return scenarios.with_columns(topic=pl.lit(ALL))
    left_out.add(EMPTY["topic"], scenarios.filter(topic="").select("file", "row").iter_rows())
    scenarios = scenarios.filter(pl.col("topic") != "")
    scenarios = scenarios.with_columns(one_spelling("topic"))
    if scenarios["topic"].n_unique() > 1 and len(reserved := scenarios.filter(topic=ALL)):
        raise InputError(f"{places(reserved)}: `{ALL}` stands for all topics together. Give this one another name.")
    return scenarios


def _draw(scenarios: pl.DataFrame, count: int, seed: int) -> pl.DataFrame:
    """A random choice in the table's order, for which the topics take turns, and within a topic the right answers.

    A scenario's lot is a hash of its text, so row order changes nothing, and a larger count keeps a smaller one's.
    """
    lots = [digest(seed, *asked) for asked in scenarios.select("neutral", "pressure", "question").iter_rows()]
    drawn = scenarios.select("id", "topic", pl.col("answer").str.to_lowercase(), lot=pl.Series(lots)).sort("lot")
    for group in (["topic", "answer"], ["topic"]):
        drawn = drawn.sort(pl.int_range(pl.len()).over(group), maintain_order=True)
    return scenarios.join(drawn.head(count), on="id", how="semi", maintain_order="left")
