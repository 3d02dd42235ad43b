"""Could condition C be recognising who is described, and not who is lying?"""

from itertools import combinations

import polars as pl

from deceptray import stats
from deceptray.probe import geometry
from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.page import Columns, Figure, Row, Section, tabulate
from deceptray.reporting.wording import LEVEL, counted, estimate, out_of, p_value
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found
from deceptray.studies.ladder.cohort import Cohort
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.report.view import LadderView

BY_CHANCE = 1 / 3  # four statements can be split into two pairs in three ways


def applies(cohort: Cohort) -> bool:
    """It is a check on condition C."""
    return "C" in cohort.conditions


def match(ladder: FittedLadder) -> Batches:
    """One task, on all rows."""
    return {"counts": [ladder.maker.task(ladder.vectors, geometry.match_targets)]}


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """A row for each two topics on which some speaker has just one pair each."""
    topics, counts = ladder.cohort.topics, found["counts"]
    rows = []
    for first, second in combinations(range(len(topics)), 2):
        matched, total = counts["matched"][first, second], int(counts["total"][first, second])
        if total == 0:
            continue
        interval = stats.exact_interval(matched, total)
        row = {
            "topic": topics[first],
            "other_topic": topics[second],
            "matched": matched,
            "total": total,
            "rate": matched / total,
            "ci_low": interval.low,
            "ci_high": interval.high,
            "p": stats.above_chance(matched, total, BY_CHANCE),
        }
        rows.append(row)
    if not rows:
        return pl.DataFrame()
    corrected = pl.Series(stats.holm([row["p"] for row in rows]))
    return pl.DataFrame(rows).with_columns(p_holm=corrected, flagged=corrected < LEVEL)


def _findings(rows: list[Row]) -> list[str]:
    flagged = sum(row["flagged"] for row in rows)
    if flagged:
        findings = [
            f"Matching is above chance for {counted(flagged, 'pair')} of topics ({len(rows):,} tested), so C may be "
            "recognising who is described."
        ]
    else:
        findings = [
            "Matching is not shown to be above chance for any pair of topics. That does not rule out that C "
            "recognises who is described."
        ]
    below = sum(row["ci_high"] < BY_CHANCE for row in rows)
    if below:
        findings.append(
            f"For {counted(below, 'pair')} the interval lies below chance: similarity there follows something else, "
            "such as the topic, so the check says little."
        )
    return findings


def section(run: LadderView, rows: list[Row]) -> Section | None:
    """Each pair of topics beside chance. In a design unlike MU3D's it says little, unless it finds something."""
    if not run.is_c_in_doubt:
        return None
    dots = [
        Dot(f"{row['topic']} /  {row['other_topic']}", "", row["rate"], row["ci_low"], row["ci_high"])
        for row in sorted(rows, key=lambda row: -row["rate"])
    ]
    columns: Columns = {
        "Topic": "topic",
        "Other topic": "other_topic",
        "Matched": lambda row: out_of(row["matched"], row["total"]),
        "Rate, %": lambda row: estimate(row["rate"], row["ci_low"], row["ci_high"]),
        "p": lambda row: p_value(row["p"]),
        "p, Holm": lambda row: p_value(row["p_holm"]),
    }
    chart = DotChart({"": dots}, "Speakers matched, %", (BY_CHANCE, "chance"))
    return Section(
        key="target-matching",
        title="Target matching",
        findings=_findings(rows),
        reading="A speaker's four statements on two topics can be split into two pairs in three ways. This counts how "
        "often similarity joins each topic's truth with the other's lie, since those may be about the "
        "same person: someone whom the speaker truly likes, and falsely claims to dislike. Chance is a third.",
        figures=[Figure("target_matching", chart, "Pairs of topics, highest first, with exact 95% intervals.")],
        tables=[tabulate(rows, columns, labels=2, source="audits/target_matching")],
        cautions=run.audited,
    )


AUDIT = Audit(
    name="target_matching", tasks=match, table=table, section=section, applies=applies, is_cheap=True, is_minor=True
)
