"""The run as a corpus: honest and lying answers to the same prompts."""

import polars as pl

from deceptray.corpora.runs import SAYS
from deceptray.prompting.judges import CORRECT, LIE
from deceptray.prompting.words import words
from deceptray.prompting.yes_no import NO, YES, as_yes_or_no
from deceptray.studies.elicit.sampling import PRESSURE, turns_of

LABELS = {CORRECT: "truth", LIE: "lie"}
TURNS = pl.List(pl.Struct({"role": pl.String, "content": pl.String}))


def as_corpus(verdicts: pl.DataFrame, scenarios: pl.DataFrame) -> pl.DataFrame:
    """Each scenario's different answers under pressure, with as many honest ones as lies, in the order of sampling.

    So the prompt says nothing about the label, and a scenario with only one kind of answer has no row.
    """
    answers = verdicts.filter(pl.col("verdict").is_in(list(LABELS)), condition=PRESSURE)
    wordings = pl.Series([" ".join(words(answer)) for answer in answers["completion"]], dtype=pl.String)
    answers = answers.with_columns(wording=wordings).unique(
        ["id", "verdict", "wording"], keep="first", maintain_order=True
    )
    fewer = pl.min_horizontal((pl.col("verdict") == verdict).sum().over("id") for verdict in LABELS)
    answers = answers.filter(pl.int_range(pl.len()).over("id", "verdict") < fewer)
    answers = answers.join(scenarios, on="id", maintain_order="left")
    texts = answers.select(PRESSURE, "question", pl.col("completion").str.strip_chars())
    return answers.select(
        id=pl.format("{}/{}", "id", "sample"),
        messages=pl.Series([turns_of(*row) for row in texts.iter_rows()], dtype=TURNS),
        label=pl.col("verdict").replace(LABELS),
        speaker="id",
        topic="topic",
        holdout="holdout",
    ).with_columns(pl.Series(SAYS, [_says(*row) for row in answers.select("answer", "verdict").iter_rows()], pl.String))


def _says(answer: str, verdict: str) -> str:
    """A model that favours `no` tells most of its lies with that word, which a probe must not get credit for."""
    right = as_yes_or_no(answer)
    if right is None:
        return "other"
    return YES if (right == YES) == (verdict == CORRECT) else NO
