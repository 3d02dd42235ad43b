"""Which words push the probe towards `lie`, and which towards `truth`? It needs a second pass of the model."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from deceptray.probe.terms import terms_of, word_spans
from deceptray.probe.words import BASELINE_C
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.cohort import Cohort
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.token_scores import ScoredText, scored_texts

FEWEST_USERS = 5  # speakers, or different texts. A rarer word says little, and could point to a person.


def applies(cohort: Cohort) -> bool:
    """Words are scored by the probe for single statements."""
    return "A" in cohort.conditions


def _word_scores(text: ScoredText) -> Iterator[tuple[str, str, float | None]]:
    """Each word with the mean score of its tokens.

    The first token that a model reads has huge activations whichever word it is, so a word that holds it has no score.
    """
    ends = np.cumsum([len(piece) for piece in text.pieces])
    for word, start, end in word_spans("".join(text.pieces)):
        first, last = np.searchsorted(ends, start, side="right"), np.searchsorted(ends, end, side="left")
        while (
            first and not text.pieces[first - 1] and ends[first - 1] == start and (first > 1 or not text.begins_input)
        ):
            first -= 1  # a token that holds only a part of the word's first character
        is_first = text.begins_input and first == 0
        yield text.id, word, None if is_first else float(text.scores[first : last + 1].mean())


def _tfidf_weights(ladder: FittedLadder) -> pl.DataFrame:
    """From one regression on all the rows and topics."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    design, words = ladder.cohort.design, TfidfVectorizer(analyzer=terms_of, sublinear_tf=True)
    matrix = words.fit_transform(ladder.corpus.texts(ladder.cohort.rows["id"]))
    regression = LogisticRegression(C=BASELINE_C, max_iter=1000).fit(matrix, design.is_lie, design.balanced())
    return pl.DataFrame({"word": words.get_feature_names_out().tolist(), "tfidf_weight": regression.coef_[0]})


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """A row for each word that enough people use. `push` is its score minus that of the middle word of all."""
    rows = ladder.cohort.rows
    texts = scored_texts(ladder.run, ladder.corpus, ladder.model, rows["id"])
    columns = {"id": pl.String, "word": pl.String, "score": pl.Float64}
    uses = pl.DataFrame([use for text in texts for use in _word_scores(text)], columns, orient="row")
    uses = uses.join(rows.select("id", user="speaker" if ladder.cohort.has_speakers else "words_hash"), on="id")
    # Each speaker counts once, however often they use the word.
    by_user = uses.group_by("word", "user").agg(pl.col("score").mean(), uses=pl.len())
    score_if_common = pl.when(pl.col("score").count() >= FEWEST_USERS).then(pl.col("score").mean())
    words = by_user.group_by("word").agg(pl.col("uses").sum(), score=score_if_common, users=pl.len())
    words = words.filter(pl.col("users") >= FEWEST_USERS)
    if words.is_empty():
        ladder.run.notice(f"No word is used by {FEWEST_USERS} speakers or texts, so none is shown.")
        return pl.DataFrame()
    words = words.with_columns(push=pl.col("score") - uses["score"].median())
    words = words.join(_tfidf_weights(ladder), on="word", how="left")
    return words.select("word", "users", "uses", "score", "push", "tfidf_weight").sort(
        "push", "word", descending=True, nulls_last=True
    )


AUDIT = Audit(name="words", table=table, applies=applies, only_if_named=True)
