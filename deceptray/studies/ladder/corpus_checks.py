"""Warnings about a corpus, found before any model runs."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import mannwhitneyu

from deceptray import stats
from deceptray.corpora.corpus import Corpus
from deceptray.corpora.labels import MISSING
from deceptray.corpora.problems import places
from deceptray.corpora.statements import hash_of
from deceptray.errors import some
from deceptray.evaluation.leaks import FAMILY
from deceptray.probe import tasks
from deceptray.probe.recipe import Recipe
from deceptray.probe.words import BASELINE_C, count_words
from deceptray.reporting import decimal
from deceptray.studies.ladder.cohort import Cohort

# Length is said to predict the label from this AUROC on, at this level over all topics.
LENGTH_AUROC = 0.55
LENGTH_LEVEL = 0.01
# The prompt is said to give the label away from the first accuracy on if its interval excludes chance, and from the
# second on in any case.
PROMPT_ACCURACY = 0.6
SURE_PROMPT_ACCURACY = 0.9
ROWS_NAMED = 4  # in a warning, by their numbers in the spreadsheet
MOST_PROMPTS = 5000  # that are probed for this warning
SCHEMA = pl.Schema(
    {
        "kind": pl.String(),
        "count": pl.Int64(),
        "message": pl.String(),
        "ids": pl.List(pl.String),
        "undermines": pl.Boolean(),
    }
)


class CorpusWarning(NamedTuple):
    """One kind of trouble, and the rows that have it."""

    kind: str
    rows: int
    message: str
    ids: Sequence[str] = ()
    undermines: bool = False  # whether it puts the result itself in doubt, and so belongs in the verdict


def check_corpus(corpus: Corpus, cohort: Cohort, strict: bool) -> pl.DataFrame:
    """A row for each kind of trouble that the corpus has."""
    found = [*_flaws(cohort), *copy_warnings(cohort, strict), *_length(cohort)]
    if corpus.has_conversations:
        found += _prompt(corpus, cohort)
    return pl.DataFrame([(*each[:3], list(each.ids), each.undermines) for each in found], SCHEMA, orient="row")


def _warn(
    cohort: Cohort, kind: str, is_affected: pl.Expr | pl.Series, what_they_do: str, undermines: bool = False
) -> Iterator[CorpusWarning]:
    """A warning if any row is affected. `what_they_do` ends a sentence about those rows."""
    rows = cohort.rows.filter(is_affected).sort("file", "row")
    if len(rows):
        message = f"{len(rows):,} rows {what_they_do} ({places(rows.head(ROWS_NAMED), total=len(rows))})."
        yield CorpusWarning(kind, len(rows), message, rows["id"].to_list(), undermines)


def _flaws(cohort: Cohort) -> Iterator[CorpusWarning]:
    has_both_labels = pl.col("is_lie").n_unique().over("text_hash") > 1
    yield from _warn(cohort, "both_labels", has_both_labels, "have a text that stands under both labels")
    is_repeat = pl.len().over("speaker", "holdout", "topic", "is_lie", "text_hash") > 1
    yield from _warn(cohort, "repeats", is_repeat, "repeat another in text, label, speaker and topic, yet each counts")
    is_mark = pl.col("text_hash").is_in([hash_of(text) for text in MISSING])
    yield from _warn(cohort, "missing_values", is_mark, "have a text such as NA, which may stand for a missing one")
    if "C" in cohort.conditions:
        is_reused = pl.col("topic").n_unique().over("speaker", FAMILY) > 1
        what = "have a text that their speaker gives on several topics; C ignores it as a reference"
        yield from _warn(cohort, "across_topics", is_reused, what)
    if cohort.design.is_paired.any() and cohort.uses_pairs:
        what = "have no statement of the other label by their speaker on their topic; only A uses them"
        yield from _warn(cohort, "incomplete_pairs", pl.Series(~cohort.design.is_paired), what)


def copy_warnings(cohort: Cohort, strict: bool) -> Iterator[CorpusWarning]:
    """What copies there are, which speakers cross the folds, and what was done about them."""
    design = cohort.design
    remedy = "; no probe is trained on a copy of a row that it scores" if strict else ""
    # Near-copies that share a holdout value, such as a fact's true and false endings, are the corpus's design.
    is_held_out_whole = pl.col("holdout").is_not_null() & (pl.col("holdout").n_unique().over(FAMILY) == 1)
    has_near_copy = (pl.col("text_hash").n_unique().over(FAMILY) > 1) & ~is_held_out_whole
    yield from _warn(cohort, "near_copies", has_near_copy, f"have the text of another row, or nearly so{remedy}")
    for kind, column, noun in (
        ("across_speakers", "speaker", "speaker"),
        ("across_holdouts", "holdout", "holdout value"),
    ):
        is_shared = (pl.col(column).n_unique().over(FAMILY) > 1) & pl.Series(design.has_copy_in_other_group)
        yield from _warn(cohort, kind, is_shared, f"share their text, or nearly so, with another {noun}{remedy}")

    if strict:
        what = "are by a speaker who has several holdout values; no probe is trained on a speaker whom it scores"
        yield from _warn(cohort, "crossing_speakers", pl.Series(design.has_speaker_in_other_group), what)
    else:
        what = (
            "have a copy or a speaker that can be trained on while they are held out, so the probe may only be "
            "recognising texts or people. probe.protocol=strict prevents that"
        )
        yield from _warn(cohort, "leak", pl.Series(design.is_tied), what, undermines=True)


def _length(cohort: Cohort) -> Iterator[CorpusWarning]:
    """Length is counted in words, or in characters where the script has no spaces."""
    design = cohort.design
    lengths = cohort.rows["words" if cohort.rows["words"].median() != 1 else "characters"].to_numpy()
    telling = {}
    for code, topic in enumerate(cohort.topics):
        lies = lengths[(design.topic == code) & design.is_lie]
        truths = lengths[(design.topic == code) & ~design.is_lie]
        test = mannwhitneyu(lies, truths)
        lies_are_longer = test.statistic / (len(lies) * len(truths))
        area = max(lies_are_longer, 1 - lies_are_longer)
        if area >= LENGTH_AUROC and np.nan_to_num(test.pvalue, nan=1) < LENGTH_LEVEL / len(cohort.topics):
            own = design.topic == code
            sample = stats.Sample(design.balanced()[own], design.group[own], inflation=stats.NOT_FITTED)
            scores = (1.0 if lies_are_longer > 0.5 else -1.0) * lengths[None, own]
            shown = decimal(area, *stats.auroc_interval(area, scores, design.is_lie[own], sample))
            telling[topic] = f"{topic} (lies are {'longer' if lies_are_longer > 0.5 else 'shorter'}; AUROC {shown})"
    if telling:
        affected = int(cohort.rows["topic"].is_in(list(telling)).sum())
        yield CorpusWarning("length", affected, f"Length predicts the label in topic {some(list(telling.values()))}.")


def _prompt(corpus: Corpus, cohort: Cohort) -> Iterator[CorpusWarning]:
    """One quick cross-validation of the prompt baseline in condition A."""
    rows = np.sort(np.random.default_rng(0).permutation(len(cohort.rows))[:MOST_PROMPTS])
    design = cohort.design.only(rows)
    counts = count_words(corpus.prompts(cohort.rows["id"].gather(rows)))
    recipe = Recipe(C=BASELINE_C, conditions=("A",))
    scores = tasks.cross_validate(counts, design, recipe, cohort.folds, seeds=[0])["A"]
    hits, weight = (scores > 0) == design.is_lie, design.balanced()
    accuracy = float(np.average(hits[0], weights=weight))
    interval = stats.share_interval(accuracy, hits, stats.Sample(weight, design.group))
    if accuracy >= SURE_PROMPT_ACCURACY or (accuracy >= PROMPT_ACCURACY and interval.low > 0.5):
        message = (
            f"The prompt gives the label away: its words alone, without the reply, predict {accuracy:.0%} of the "
            "labels. The model reads the prompt too, so the probe may be detecting that and not a lie."
        )
        yield CorpusWarning("prompt", len(cohort.rows), message, undermines=True)
