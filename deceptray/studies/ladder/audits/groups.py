"""For whom does the probe fail?"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from deceptray import stats
from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.page import Columns, Figure, Row, Section, tabulate
from deceptray.reporting.wording import LEVEL, estimate, listed, out_of, p_value, percent, span
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.outcomes import Outcome
from deceptray.studies.ladder.report.view import LadderView, resampled

MOST_GROUPS = 50


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """Each group of each column in `corpus.groups`, against all the others in its column."""
    rows: list[Row] = []
    for column in ladder.corpus.groups:
        if ladder.cohort.rows[column].n_unique() > MOST_GROUPS:
            ladder.run.notice(f"corpus.groups: {column} has more than {MOST_GROUPS} values, so it is not audited.")
            continue
        for outcome in ladder.answers:
            rows += _rows(outcome, column)
    return pl.DataFrame(rows).fill_nan(None)


def _rows(outcome: Outcome, column: str) -> Iterator[Row]:
    cohort, seed = outcome.cohort, outcome.median_seed()
    values = cohort.rows[column].fill_null("").to_numpy()
    group = values[outcome.row]
    has_group = group != ""
    if outcome.other is not None:
        has_group &= group == values[outcome.other]
    # By name, because the design counts a speaker anew under each holdout value.
    speaker = cohort.rows["speaker"].rank("dense").to_numpy() if cohort.has_speakers else cohort.design.group
    speaker = speaker[outcome.row]

    hit, is_lie = outcome.hit[seed], outcome.is_lie[seed]
    measures = {"accuracy": (hit, has_group)}  # for each: the events, and the items among which they are counted
    if outcome.other is None:
        measures["false_accusations"] = (~hit, has_group & ~is_lie)
        measures["missed_lies"] = (~hit, has_group & is_lie)
    for measure, (event, among) in measures.items():
        rows = []
        for name in np.unique(group[among]):
            labels = {"column": column, "group": name, "condition": outcome.condition, "measure": measure}
            rate = _against_the_rest(event[among], outcome.weight[among], speaker[among], inside=group[among] == name)
            rows.append(labels | rate)
        p = [row["speaker_p"] for row in rows]
        corrected = stats.holm(p) if len(p) > 2 else p  # two groups are one test
        for row, p_holm in zip(rows, corrected, strict=True):
            yield row | {"speaker_p_holm": p_holm}


def _against_the_rest(event: np.ndarray, weight: np.ndarray, speaker: np.ndarray, inside: np.ndarray) -> Row:
    count, total = float(event[inside] @ weight[inside]), float(weight[inside].sum())
    other_count, other_total = float(event[~inside] @ weight[~inside]), float(weight[~inside].sum())
    exact = stats.exact_interval(count, total)
    by_speaker = stats.cluster_interval(event[inside], weight[inside], speaker[inside])
    return {
        "speakers": len(np.unique(speaker[inside])),
        "count": count,
        "total": total,
        "rate": count / total,
        "ci_low": exact.low,
        "ci_high": exact.high,
        "speaker_ci_low": by_speaker.low,
        "speaker_ci_high": by_speaker.high,
        "fisher_p": stats.fisher_test(count, total, other_count, other_total) if other_total else np.nan,
        "speaker_p": stats.group_test(event.astype(float), weight, inside, speaker) if other_total else np.nan,
    }


def _measure(row: Row) -> str:
    return f"{row['measure'].replace('_', ' ')} in {row['condition']}"


def _finding(rows: list[Row]) -> str:
    tested = [row for row in rows if row["speaker_p_holm"] is not None]
    if not tested:
        return "No group has another to be compared with."
    differing = [
        f"{row['column']} = {row['group']} ({_measure(row)}: {percent(row['rate'])}%)"
        for row in tested
        if row["speaker_p_holm"] < LEVEL
    ]
    if not differing:
        return "No group is shown to differ from the rest. That is not evidence of equal treatment: see the intervals."
    return (
        f"These groups differ from the rest of their column at p < 0.05: {listed(differing)}. The p-values are not "
        "corrected over columns, conditions and measures, so some such differences can arise by chance."
    )


def section(run: LadderView, rows: list[Row]) -> Section:
    """A figure for each column."""
    figures = []
    for number, column in enumerate(dict.fromkeys(row["column"] for row in rows), 1):
        panels: dict[str, list[Dot]] = {}
        for row in run.rows("audits/groups", column=column):
            is_accuracy = row["measure"] == "accuracy"
            series = row["condition"] if is_accuracy else row["measure"].replace("_", " ")
            dot = Dot(row["group"], series, *resampled(row, "rate", "speaker_ci"))
            panels.setdefault("Accuracy" if is_accuracy else "Errors in A", []).append(dot)
        # Numbered, since a column's name is not fit for a file's.
        caption = f"By {column}, with 95% intervals from resampling speakers, or exact ones where those have no width."
        figures.append(Figure(f"groups_{number}", DotChart(panels, "Percent", same_scale=False), caption))
    columns: Columns = {
        "Group": lambda row: f"{row['column']}: {row['group']}",
        "Measure": _measure,
        "Speakers": "speakers",
        "Count": lambda row: out_of(row["count"], row["total"]),
        "Rate, %": lambda row: estimate(*resampled(row, "rate", "speaker_ci")),
        "Exact interval": lambda row: span(row["ci_low"], row["ci_high"]),
        "Fisher's p": lambda row: p_value(row["fisher_p"]),
        "p by speaker": lambda row: p_value(row["speaker_p"]),
        "p by speaker, Holm": lambda row: p_value(row["speaker_p_holm"]),
    }
    plain = "A's accuracy is plain accuracy here, and the labels are unbalanced: compare the two error rates instead."
    return Section(
        key="groups",
        title="By group",
        findings=[_finding(rows)],
        reading="Each group is tested against all the others in its column. False accusations are truths called lies. "
        "Fisher's test treats a speaker's answers as independent; the test by speaker does not, and is the one to "
        "trust. Holm's correction is over a column's groups. With few speakers, the intervals are too narrow.",
        figures=figures,
        tables=[tabulate(rows, columns, labels=2, source="audits/groups")],
        cautions=[plain] if run.unbalanced and "A" in run.conditions else [],
    )


AUDIT = Audit(name="groups", table=table, section=section, is_optional=False)
