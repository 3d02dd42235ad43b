"""From a table of labelled rows to the design that the probes read."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from deceptray.corpora.statements import POLARITY
from deceptray.evaluation.leaks import FAMILY, KEPT_APART, kept_together, keys_of, leaking_families, with_families
from deceptray.probe.design import Design

# `positive` and `negative` are not among these, since a column called polarity often holds sentiment.
AFFIRMATIVE = ("affirmative", "affirmed", "aff", "1", "+1")
NEGATED = ("negated", "negation", "neg", "-1", "0")


class Arranged(NamedTuple):
    """A corpus's rows in an order that owes nothing to the file's, and their design in the same order."""

    rows: pl.DataFrame
    design: Design
    topics: list[str]  # by their code in the design
    together: str  # the column whose values the folds keep together


def arrange(rows: pl.DataFrame, texts: Sequence[str], strict: bool = True) -> Arranged:
    """For labelled rows, among whose `texts` copies are found. Unless it is `strict`, near-copies may be parted."""
    rows = with_families(rows, texts)
    together = kept_together(rows)
    if together == "text_hash" and strict:
        together = FAMILY
    rows = rows.sort(list(dict.fromkeys([together, "speaker", "topic", "text_hash", "is_lie", "id"])))
    topics = sorted(rows["topic"].unique(), key=natural_order)
    return Arranged(rows, design_of(rows, topics, together), topics, together)


def natural_order(name: str) -> list[tuple[int, str]]:
    """A sort key that puts `topic 2` before `topic 10`."""
    return [(int(part), part) if part.isdecimal() else (-1, part) for part in re.split(r"(\d+)", name)]


def codes_of(values: pl.Series) -> np.ndarray:
    """A number for each different value, counted from 0 in the values' order."""
    return values.rank("dense").to_numpy().astype(np.int64) - 1


def polarity_of(rows: pl.DataFrame) -> np.ndarray:
    """1 for an affirmative row, −1 for a negated one, and 0 where the rows do not say."""
    if POLARITY not in rows.columns:
        return np.zeros(len(rows), np.int8)
    word = pl.col(POLARITY).str.to_lowercase().str.replace("−", "-").str.replace(r"[.,]0+$", "")
    side = pl.when(word.is_in(AFFIRMATIVE)).then(1).when(word.is_in(NEGATED)).then(-1).otherwise(0)
    return rows.select(side).to_series().to_numpy().astype(np.int8)


def design_of(rows: pl.DataFrame, topics: list[str], together: str) -> Design:
    """`rows` have their families of copies, and the folds are to keep the values of `together` together."""
    group = codes_of(rows[together])
    speaker = np.arange(len(rows))
    if rows["speaker"].is_not_null().any():  # counted anew in each group, so that a pair never straddles two folds
        _, speaker = np.unique(codes_of(rows["speaker"]) * len(rows) + group, return_inverse=True)
    rows = rows.with_columns(leaking_families(rows, together).alias(FAMILY))
    return Design(
        is_lie=rows["is_lie"].to_numpy(),
        topic=rows["topic"].replace_strict(topics, range(len(topics))).to_numpy(),
        speaker=speaker,
        group=group,
        text=codes_of(rows["text_hash"]),
        family=codes_of(rows[FAMILY]),
        apart=keys_of(rows, KEPT_APART),
        person=keys_of(rows, ["speaker"])[:, 0],
        polarity=polarity_of(rows),
    )
