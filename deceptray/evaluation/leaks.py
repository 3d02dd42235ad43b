"""What a probe may be trained on: which rows stay in one fold, and which could give a scored row's label away."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from deceptray.corpora.corpus import Corpus
from deceptray.corpora.statements import hash_of
from deceptray.probe.copies import find_families
from deceptray.probe.terms import words_of

# Columns that the probed rows are given.
FAMILY = "_family"  # the lowest text hash among a row's copies and near-copies
IS_TEMPLATED = "_is_templated"
# A shorter reply, such as "Yes, I did", means something else under each prompt.
FEWEST_WORDS_IN_A_COPIED_REPLY = 5


def kept_together(rows: pl.DataFrame) -> str:
    """The column whose values the folds keep together. Without speakers, that is a text with its copies."""
    for name in ("holdout", "speaker"):
        if rows[name].is_not_null().any():
            return name
    return "text_hash"


def columns_kept_apart(across_corpora: bool) -> list[str]:
    """No probe is trained on a row and scored on another that has the same value in one of these columns.

    In cross-validation it is the training row that is left out, through `Design.apart`. A probe that is trained once
    and tested on another corpus leaves out the tested row, through `may_be_scored`.
    """
    return ["text_hash", "words_hash"] if across_corpora else [FAMILY]


def may_be_scored(rows: pl.DataFrame, trained: pl.DataFrame) -> np.ndarray:
    """For each of `rows`, whether it is a fair test of a probe that was trained on another corpus's rows."""
    is_shared = [pl.col(name).is_in(trained[name].implode()) for name in columns_kept_apart(across_corpora=True)]
    return rows.select(~pl.any_horizontal(is_shared).fill_null(False)).to_series().to_numpy()


def texts_to_compare(corpus: Corpus, rows: pl.DataFrame) -> list[str]:
    """Each row's pooled text. A short reply is a copy only if its whole conversation is, so its hash stands in."""
    texts = corpus.texts(rows["id"])
    if not corpus.has_conversations:
        return texts
    return [
        text if len(words_of(text)) >= FEWEST_WORDS_IN_A_COPIED_REPLY else text_hash
        for text, text_hash in zip(texts, rows["text_hash"], strict=True)
    ]


def words_hash(text: str) -> str:
    """A hash that ignores case, spacing and punctuation, by which one run can know a text of another."""
    return hash_of(" ".join(words_of(text)) or text)


def with_words_hash(rows: pl.DataFrame, texts: Sequence[str]) -> pl.DataFrame:
    """The rows with each one's `words_hash`."""
    return rows.with_columns(words_hash=pl.Series([words_hash(text) for text in texts]))


def with_families(rows: pl.DataFrame, texts: Sequence[str]) -> pl.DataFrame:
    """The rows with the columns FAMILY and IS_TEMPLATED."""
    found = find_families(texts)
    rows = rows.with_columns(pl.Series(FAMILY, found.family), pl.Series(IS_TEMPLATED, found.is_templated))
    return rows.with_columns(pl.col("text_hash").min().over(FAMILY).alias(FAMILY))


def leaking_families(rows: pl.DataFrame, together: str) -> pl.Series:
    """As FAMILY, but a family that is as often a lie as a truth in every group's topic is split by group.

    Such copies say nothing about a label. They arise when the same replies are put under every prompt.
    """
    is_even = 2 * pl.col("is_lie").sum().over(FAMILY, together, "topic") == pl.len().over(FAMILY, together, "topic")
    marked = rows.with_columns(is_even.alias("_is_even"))
    own_group = pl.when(pl.col("_is_even").all().over(FAMILY)).then(pl.col(together)).otherwise(pl.lit(""))
    return marked.select(pl.concat_str(pl.col(FAMILY), own_group)).to_series()
