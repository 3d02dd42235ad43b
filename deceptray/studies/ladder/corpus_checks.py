"""Warnings about a corpus, found before any model runs."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.stats import mannwhitneyu

from deceptray.corpora.statements import hash_of
from deceptray.errors import some
from deceptray.studies.ladder.cohort import Cohort

# Length is said to predict the label from this AUROC on, at this level over all topics.
LENGTH_AUROC = 0.55
LENGTH_LEVEL = 0.01
MISSING = ("NA", "N/A", "n/a", "#N/A", "nan", "NaN", "None", "null", "NULL")
SCHEMA = pl.Schema({"kind": pl.String(), "count": pl.Int64(), "message": pl.String(), "ids": pl.List(pl.String)})
LEAKS = "so it can be in training and held out at once"


def check_corpus(cohort: Cohort) -> pl.DataFrame:
    """One row for each kind of trouble that the corpus has: `kind`, `count`, `message` and the rows' `ids`."""
    found = []
    for kind, is_affected, what_they_do in _checks(cohort):
        ids = cohort.rows.filter(is_affected)["id"].to_list()
        if ids:
            found.append((kind, len(ids), f"{len(ids):,} rows {what_they_do}.", ids))
    if telling := _topics_that_length_gives_away(cohort):
        affected = int(cohort.rows["topic"].is_in(list(telling)).sum())
        found.append(("length", affected, f"Length predicts the label in topic {some(list(telling.values()))}.", []))
    return pl.DataFrame(found, SCHEMA, orient="row")


def _checks(cohort: Cohort) -> Iterator[tuple[str, pl.Expr | pl.Series, str]]:
    """Each kind of trouble, which rows have it, and the end of a sentence about those rows."""

    def copied_across(column: str) -> pl.Expr:
        return pl.col(column).n_unique().over("text_hash") > 1

    yield "both_labels", copied_across("is_lie"), "have a text that stands under both labels"
    is_repeat = pl.len().over("speaker", "holdout", "topic", "is_lie", "text_hash") > 1
    yield "repeats", is_repeat, "repeat another in text, label, speaker and topic, yet each counts"
    is_mark = pl.col("text_hash").is_in([hash_of(text) for text in MISSING])
    yield "missing_values", is_mark, "have a text such as NA, which may stand for a missing one"
    if cohort.has_speakers:
        yield "across_speakers", copied_across("speaker"), f"share their text with another speaker, {LEAKS}"
    if "C" in cohort.conditions:
        yield (
            "across_topics",
            pl.col("topic").n_unique().over("speaker", "text_hash") > 1,
            "have a text that their speaker gives on several topics; C ignores it as a reference",
        )
    if cohort.design.is_paired.any():
        yield (
            "incomplete_pairs",
            pl.Series(~cohort.design.is_paired),
            "have no statement of the other label by their speaker on their topic; only A uses them",
        )
    yield "across_holdouts", copied_across("holdout"), f"share their text with another holdout value, {LEAKS}"


def _topics_that_length_gives_away(cohort: Cohort) -> dict[str, str]:
    """A few words on each such topic, by its name."""
    design, words = cohort.design, cohort.rows["words"].to_numpy()
    telling = {}
    for code, topic in enumerate(cohort.topics):
        lies = words[(design.topic == code) & design.is_lie]
        truths = words[(design.topic == code) & ~design.is_lie]
        test = mannwhitneyu(lies, truths)
        lies_are_longer = test.statistic / (len(lies) * len(truths))
        area = max(lies_are_longer, 1 - lies_are_longer)
        if area >= LENGTH_AUROC and np.nan_to_num(test.pvalue, nan=1) < LENGTH_LEVEL / len(cohort.topics):
            telling[topic] = f"{topic} (lies are {'longer' if lies_are_longer > 0.5 else 'shorter'}, AUROC {area:.2f})"
    return telling
