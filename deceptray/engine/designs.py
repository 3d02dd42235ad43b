"""From a table of labelled rows to the design that the probes read."""

import re

import numpy as np
import polars as pl

from deceptray.corpora.statements import POLARITY
from deceptray.engine.copies import leaking_families
from deceptray.probe.design import Design

# `positive` and `negative` are not among these, since a column called polarity often holds sentiment.
AFFIRMATIVE = ("affirmative", "affirmed", "aff", "1", "+1")
NEGATED = ("negated", "negation", "neg", "-1", "0")


def kept_together(rows: pl.DataFrame) -> str:
    """The column whose values the folds keep together. Without speakers, that is a text with its copies."""
    for name in ("holdout", "speaker"):
        if rows[name].is_not_null().any():
            return name
    return "text_hash"


def in_fixed_order(rows: pl.DataFrame, together: str) -> pl.DataFrame:
    """The rows in an order that owes nothing to the file's."""
    return rows.sort(list(dict.fromkeys([together, "speaker", "topic", "text_hash", "is_lie", "id"])))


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
    family = codes_of(leaking_families(rows, together))
    return Design(
        is_lie=rows["is_lie"].to_numpy(),
        topic=rows["topic"].replace_strict(topics, range(len(topics))).to_numpy(),
        speaker=speaker,
        group=group,
        text=codes_of(rows["text_hash"]),
        family=family,
        apart=family[:, None],
        polarity=polarity_of(rows),
    )
