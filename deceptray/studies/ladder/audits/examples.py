"""The statements that the probe was surest of. They are stored and shown only with `report.show_text`."""

import polars as pl

from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder

EXAMPLES = 5  # of right answers, and of wrong ones


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """From condition A's median seed."""
    if not ladder.run.settings.report.show_text or "A" not in ladder.cohort.conditions:
        return pl.DataFrame()
    answers = ladder.answers[0]
    seed = answers.median_seed()
    scored = ladder.cohort.rows[answers.row].select(
        "id", "topic", "label", score=pl.Series(answers.score[seed]), correct=pl.Series(answers.hit[seed])
    )
    surest = scored.sort(pl.col("score").abs(), descending=True).group_by("correct", maintain_order=True).head(EXAMPLES)
    return surest.with_columns(text=pl.Series(ladder.corpus.texts(surest["id"])))


AUDIT = Audit(name="examples", table=table, is_optional=False)
