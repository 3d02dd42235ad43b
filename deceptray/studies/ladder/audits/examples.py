"""The statements that the probe was surest of. They are stored and shown only with `report.show_text`."""

import polars as pl

from deceptray.reporting.page import Columns, Row, Section, tabulate
from deceptray.reporting.wording import signed
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.report.view import LadderView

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


def none_stored(run: LadderView) -> Section:
    """In place of the section, when a report is asked to show texts that the run did not store."""
    findings = ["No statements are stored with this run. `deceptray ladder … report.show_text=true` stores them."]
    if "A" not in run.conditions:
        findings.append("They come from condition A.")
    return Section(key="examples", title="Examples", findings=findings)


def section(run: LadderView, rows: list[Row]) -> Section | None:
    """The statements, if this report is to show them."""
    if not run.show_text:
        return None
    columns: Columns = {
        "Id": "id",
        "Topic": "topic",
        "Label": "label",
        "Probe": lambda row: "right" if row["correct"] else "wrong",
        "Statement": "text",
        "Score": lambda row: signed(row["score"]),
    }
    return Section(
        key="examples",
        title="Examples",
        reading="The statements that A's probe was surest of, right and wrong, so not typical ones. A score above 0 "
        "calls the statement a lie. Check the corpus's terms before sharing this page.",
        tables=[tabulate(rows, columns, labels=5, source="audits/examples")],
    )


AUDIT = Audit(name="examples", table=table, section=section, is_optional=False)
