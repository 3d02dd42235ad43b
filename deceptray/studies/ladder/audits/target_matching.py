"""Could condition C be recognising who is described, and not who is lying?"""

from itertools import combinations

import polars as pl

from deceptray import stats
from deceptray.probe import geometry
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found
from deceptray.studies.ladder.cohort import Cohort
from deceptray.studies.ladder.fitted import FittedLadder

LEVEL = 0.05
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


AUDIT = Audit(name="target_matching", tasks=match, table=table, applies=applies, is_cheap=True)
