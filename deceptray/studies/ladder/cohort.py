"""The rows that are probed, in an order that owes nothing to the file's, and what they can support."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
import polars as pl

from deceptray.corpora.corpus import Corpus
from deceptray.corpora.labels import ONLY_TOPIC
from deceptray.engine.context import Context
from deceptray.errors import InputError
from deceptray.evaluation.designs import arrange
from deceptray.evaluation.leaks import fingerprint_column, kept_together, require_enough_to_train_on
from deceptray.evaluation.task_maker import MOST_CELLS, refuse_too_many_rows, task_bytes
from deceptray.probe.design import Design

MOST_PAIRS = 2_000_000
MOST_REFERENCES = 10_000_000  # pairs × their speaker's other topics
THIN = "its topic lacks a lie and a truth from two speakers each"


@dataclass(frozen=True, kw_only=True)
class Cohort:
    """The probed rows as a table, and as the `design` that the probes read. Both have the same order."""

    rows: pl.DataFrame
    design: Design
    topics: list[str]  # by their code in the design
    folds: int
    conditions: tuple[str, ...]
    skipped: dict[str, str]  # the reason, by condition
    has_speakers: bool
    references: int  # how many projections condition C takes
    task_bytes: int  # the most memory that one probing task needs

    @property
    def uses_pairs(self) -> bool:
        """Whether condition B or C is run."""
        return self.conditions != ("A",)

    def units(self) -> pl.DataFrame:
        """By id, what the folds keep together, a number that ties rows of different groups, and the fingerprint."""
        design = self.design
        copies = pl.when(pl.Series(design.is_tied)).then(pl.Series(design.tie))
        units = self.rows.select("id", fold_group=pl.Series(design.group), copy_family=copies)
        return units.with_columns(fingerprint_column(self.rows))


@dataclass(frozen=True)
class _PairCounts:
    """What the design offers to conditions B and C."""

    pairs: int
    references: int
    groups_with_pairs: int
    groups_with_references: int


def drop_thin_topics(rows: pl.DataFrame, corpus: Corpus) -> pl.DataFrame:
    """Leave out, by clearing `is_lie`, the topics that cannot be both trained on and held out."""
    together = kept_together(rows)
    lying_groups = pl.col(together).filter(pl.col("is_lie")).n_unique().over("topic")
    truthful_groups = pl.col(together).filter(~pl.col("is_lie")).n_unique().over("topic")
    is_thin = (pl.min_horizontal(lying_groups, truthful_groups) < 2) & pl.col("is_lie").is_not_null()
    corpus.left_out.add(THIN, rows.filter(is_thin).select("file", "row").iter_rows())
    rows = rows.with_columns(is_lie=pl.when(~is_thin).then("is_lie"))
    if rows["is_lie"].is_null().all():
        if together == "holdout":
            raise InputError("corpus.columns.holdout: no topic has a lie and a truth under two holdout values each.")
        raise InputError(
            "No topic has a lie and a truth from two speakers each, so nothing can be held out. If the topic or "
            "speaker gives the label away, set corpus.columns.topic=null or corpus.columns.speaker=null."
        )
    return rows


def form_cohort(context: Context, rows: pl.DataFrame, texts: Sequence[str], width: int) -> Cohort:
    """Order the labelled rows, settle the folds and conditions, and refuse a corpus that is past the limits.

    `texts` has an entry for each row, and copies are found among those.
    """
    is_labelled = rows["is_lie"].is_not_null()
    strict = context.settings.probe.protocol == "strict"
    rows, design, topics, together = arrange(rows.filter(is_labelled), list(compress(texts, is_labelled)), strict)
    if design.groups < 2:
        raise InputError("All the texts are copies or near-copies of one another, so none can be held out.")
    has_speakers = bool(rows["speaker"].is_not_null().any())
    _notice_design(context, rows, topics)

    folds = min(context.settings.probe.folds, design.groups)
    if folds < context.settings.probe.folds:
        noun = together if together in ("holdout", "speaker") else "different text"
        context.notice(f"There are only {folds} {noun}s, so {folds} folds are used.")

    if strict:
        require_enough_to_train_on(design, folds, [f"the topic {name}" for name in topics])

    counts = _count_pairs(design)
    wanted: set[str] = set(context.settings.probe.conditions)
    skipped = {name: why for name, why in _why_skipped(counts, has_speakers, together).items() if name in wanted}
    conditions = tuple(name for name in "ABC" if name in wanted and name not in skipped)
    if not conditions:
        raise InputError(f"probe.conditions: none can run, because {next(iter(skipped.values()))}.")
    for condition, why in skipped.items():
        what = "Only single statements are tested, and no pairs"
        context.notice(f"{what if conditions == ('A',) else f'Condition {condition} is skipped'}: {why}.")

    items = len(rows) if conditions == ("A",) else max(len(rows), counts.pairs)
    references = counts.references if "C" in conditions else 0
    refuse_too_many_rows(len(rows), width)
    if items > min(MOST_CELLS // width, MOST_PAIRS) or references > MOST_REFERENCES:
        raise InputError(
            f"The corpus forms {counts.pairs:,} truth × lie pairs, which is past the limit. Set "
            "probe.conditions=A, or use finer topics."
        )
    return Cohort(
        rows=rows,
        design=design,
        topics=topics,
        folds=folds,
        conditions=conditions,
        skipped=skipped,
        has_speakers=has_speakers,
        references=references,
        task_bytes=task_bytes(items, width),
    )


def _notice_design(context: Context, rows: pl.DataFrame, topics: list[str]) -> None:
    if kept_together(rows) == "text_hash":
        context.notice(
            "No speaker column: rows are dealt to folds singly. If people repeat, set corpus.columns.speaker."
        )
    columns = context.settings.corpus.columns
    if topics == [ONLY_TOPIC] and columns.topic and "topic" in columns.model_fields_set:
        context.notice(
            f"No `{columns.topic}` column: all rows are one topic. If there are more, set corpus.columns.topic."
        )


def _count_pairs(design: Design) -> _PairCounts:
    lies, truths = design.counts
    pairs = lies * truths  # in each cell
    _, first_row = np.unique(design.cell, return_index=True)
    speaker, group = design.speaker[first_row], design.group[first_row]
    other_paired_topics = np.bincount(speaker, pairs > 0)[speaker] - 1
    references = pairs * other_paired_topics
    return _PairCounts(
        pairs=int(pairs.sum()),
        references=int(references.sum()),
        groups_with_pairs=len(np.unique(group[pairs > 0])),
        groups_with_references=len(np.unique(group[references > 0])),
    )


def _why_skipped(counts: _PairCounts, has_speakers: bool, together: str) -> dict[str, str]:
    if not has_speakers:
        return dict.fromkeys("BC", "there are no speakers")
    note = " (pairs form within a holdout value, and each counts once)" if together == "holdout" else ""
    if counts.groups_with_pairs < 2:
        return dict.fromkeys("BC", f"fewer than two speakers have a truth and a lie on one topic{note}")
    if counts.groups_with_references < 3:
        return {"C": f"fewer than three speakers have pairs on two topics{note}"}
    return {}
