"""What a probe may be trained on: which rows stay in one fold, and which could give a scored row's label away."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from deceptray.corpora.corpus import Corpus
from deceptray.corpora.statements import hash_of
from deceptray.errors import InputError, some
from deceptray.probe.copies import find_families, fingerprints, resembles_any
from deceptray.probe.design import Design
from deceptray.probe.folds import Trials
from deceptray.probe.terms import words_of

# Columns that the probed rows are given.
FAMILY = "_family"  # the lowest text hash among a row's copies and near-copies
WORDING = "_wording"  # the `words_hash` of the text by which its copies were found
OWN_WORDS = "_own_words"  # that text without any template
NAMES = ("speaker", "holdout")
# No probe is trained on a row and scored on another that has the same value in one of these columns.
KEPT_APART = (FAMILY, *NAMES)
LEAST_SHARE_TRAINED_ON = 0.25  # of the rows that the folds offer, once those that could leak are left out
# A shorter reply, such as "Yes, I did", means something else under each prompt.
FEWEST_WORDS_IN_A_COPIED_REPLY = 5


def kept_together(rows: pl.DataFrame) -> str:
    """The column whose values the folds keep together. Without speakers, that is a text with its copies."""
    for name in ("holdout", "speaker"):
        if rows[name].is_not_null().any():
            return name
    return "text_hash"


def keys_of(rows: pl.DataFrame, columns: Sequence[str]) -> np.ndarray:
    """(rows, columns) codes that are equal for equal values. A row without a value shares it with no other."""
    own = pl.int_range(pl.len()) + len(rows) + 1
    return rows.select(pl.col(name).rank("dense").cast(pl.Int64).fill_null(own) for name in columns).to_numpy()


def shares_left_to_train_on(design: Design, offered: Trials, left: Trials) -> dict[int, float]:
    """By topic: of the training rows of its lies or of its truths, whichever is less, the share that is left."""
    kind = 2 * design.topic + design.is_lie
    before, after = (np.bincount(kind, each.train.mean(axis=0), 2 * design.topics) for each in (offered, left))
    shares = np.divide(after, before, out=np.ones(len(before)), where=before > 0).reshape(-1, 2).min(axis=1)
    return dict(enumerate(shares.tolist()))


def require_enough_to_train_on(design: Design, folds: int, topics: Sequence[str], section: str = "corpus") -> None:
    """Refuse a cross-validation that has little left once it leaves out what could leak."""
    trials = Trials.of(design, min(folds, design.groups), [0])
    shares = shares_left_to_train_on(design, trials, trials.kept_apart(design))
    if not (starved := [topics[code] for code, share in shares.items() if share < LEAST_SHARE_TRAINED_ON]):
        return
    if design.has_speaker_in_other_group.mean() >= design.has_copy_in_other_group.mean():
        cause = "the same speakers stand under many holdout values"
        cure = f"Set {section}.columns.holdout=null to hold out speakers alone"
    else:
        cause = "many speakers or holdout values have the same text, or nearly so"
        cure = "Remove the repeated texts"
    raise InputError(
        f"Too little is left to train on in {some(starved)}: {cause}, and a probe that is trained on a scored row's "
        f"speaker or copy may only be recognising it. Without those, {min(shares.values()):.0%} of the lies or of the "
        f"truths remain. {cure}, or raise probe.folds so that fewer are held out at once."
    )


def are_same_names(
    corpora: tuple[str, str],
    data_sets: tuple[str | None, str | None],
    rows: tuple[pl.DataFrame, pl.DataFrame],
    answer: str | Sequence[str] | None,
) -> bool:
    """Whether a speaker or a holdout value of one corpus is the one of that name in another.

    `answer` is `transfer.same_speakers`. Two corpora that are both named data sets need none.
    """
    shared = {name: sorted(set(rows[0][name].drop_nulls()) & set(rows[1][name].drop_nulls())) for name in NAMES}
    if not any(shared.values()):
        return False
    if data_sets[0] is not None and data_sets[0] == data_sets[1]:
        return True
    if answer is not None:
        return answer == "all" if isinstance(answer, str) else set(corpora) <= set(answer)
    if None not in data_sets:
        return False
    column = next(name for name in NAMES if shared[name])
    raise InputError(
        f"transfer.same_speakers: {corpora[0]} and {corpora[1]} both have the {column} {some(shared[column], most=3)}. "
        "Set it to `all` if equal names mean the same people or things, so that no probe is trained on those whom it "
        "scores, or to `none` if the names only happen to agree."
    )


def is_new_text(rows: pl.DataFrame, trained: pl.DataFrame) -> np.ndarray:
    """For each of `rows`, whether none of the `trained` rows has its very words."""
    is_shared = [pl.col(name).is_in(trained[name].implode()) for name in ("text_hash", "words_hash")]
    return rows.select(~pl.any_horizontal(is_shared).fill_null(False)).to_series().to_numpy()


def may_be_scored(rows: pl.DataFrame, trained: pl.DataFrame, same_named: pl.DataFrame) -> np.ndarray:
    """For each of `rows`, whether it is a fair test of a stored probe, whose `trained` rows no longer have texts.

    `same_named` are those of them whose speakers and holdout values mean the same as in `rows`.
    """
    is_fair = is_new_text(rows, trained)
    if "fingerprint" in trained.columns:
        prints = fingerprints(rows[OWN_WORDS].to_list())
        is_fair = is_fair & ~resembles_any(prints, trained["fingerprint"].drop_nulls().to_list())
    for name in NAMES:
        is_fair = is_fair & ~rows[name].is_in(same_named[name].drop_nulls().implode()).fill_null(False).to_numpy()
    return is_fair


def fingerprint_column(rows: pl.DataFrame) -> pl.Series:
    """What a run stores of its probed rows, so that `may_be_scored` can know their near-copies."""
    return pl.Series("fingerprint", fingerprints(rows[OWN_WORDS].to_list()), pl.List(pl.UInt64))


def texts_to_compare(corpus: Corpus, rows: pl.DataFrame) -> list[str]:
    """Each row's pooled text. A short reply is a copy only if its whole conversation is, so its hash stands in.

    The same holds for any sampled reply. Its words recur under other prompts, as lies and as truths, and whatever they
    tell of the label is for the word baseline to find.
    """
    if corpus.is_sampled:
        return rows["text_hash"].to_list()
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
    """The rows with the columns FAMILY, WORDING and OWN_WORDS."""
    found = find_families(texts, rows["topic"].to_list())
    rows = rows.with_columns(pl.Series(FAMILY, found.family), pl.Series(OWN_WORDS, found.own_words))
    rows = rows.with_columns(pl.Series(WORDING, [words_hash(text) for text in texts]))
    return rows.with_columns(pl.col("text_hash").min().over(FAMILY).alias(FAMILY))


def leaking_families(rows: pl.DataFrame, together: str) -> pl.Series:
    """As FAMILY, but split by group where each wording is as often a lie as a truth in every group's topic.

    Such copies say nothing about a label, under the true labels or any shuffle of them. They arise when the same
    replies are put under every prompt.
    """
    wording = (FAMILY, WORDING, together, "topic")
    is_even = 2 * pl.col("is_lie").sum().over(wording) == pl.len().over(wording)
    marked = rows.with_columns(is_even.alias("_is_even"))
    own_group = pl.when(pl.col("_is_even").all().over(FAMILY)).then(pl.col(together)).otherwise(pl.lit(""))
    return marked.select(pl.concat_str(pl.col(FAMILY), own_group)).to_series()
