"""For whom does the probe fail?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from deceptray import calibrated, stats
from deceptray.engine.designs import natural_order
from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.page import Columns, Figure, Row, Section, tabulate
from deceptray.reporting.wording import LEVEL, estimate, listed, out_of, p_value, percent
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.bins import bin_numbers
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.outcomes import Outcome
from deceptray.studies.ladder.report.view import LadderView, with_interval

MOST_GROUPS = 50


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """Each group of each column in `corpus.groups`, against all the others in its column."""
    rows: list[Row] = []
    cohort = ladder.cohort
    # By name, because the design counts a speaker anew under each holdout value.
    speaker = cohort.rows["speaker"].rank("dense").to_numpy() if cohort.has_speakers else cohort.design.group
    for column in ladder.corpus.groups:
        values = cohort.rows[column]
        if (binned := bin_numbers(values, speaker)) is not None:
            values = binned
            ladder.run.notice(f"corpus.groups: {column} holds numbers, which are compared in ranges.")
        if values.n_unique() > MOST_GROUPS:
            ladder.run.notice(f"corpus.groups: {column} has more than {MOST_GROUPS} values, so it is not audited.")
            continue
        for outcome in ladder.answers:
            rows += [{"column": column} | row for row in _rows(outcome, values.fill_null("").to_numpy(), speaker)]
    return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)


def _rows(outcome: Outcome, values: np.ndarray, speaker: np.ndarray) -> Iterator[Row]:
    group = values[outcome.row]
    has_group = group != ""
    if outcome.other is not None:
        has_group &= group == values[outcome.other]
    speaker = speaker[outcome.row]
    sample = replace(outcome.sample, weight=outcome.weight)
    if _is_split(speaker, by=sample.group):  # the folds cut across speakers, so speakers are the units
        sample = replace(sample, group=speaker)

    seed = outcome.median_seed()
    hit, is_lie = outcome.hit[seed], outcome.is_lie[seed]
    measures = {"accuracy": (hit, has_group)}  # for each: the events, and the items among which they are counted
    if outcome.other is None:
        measures["false_accusations"] = (~hit, has_group & ~is_lie)
        measures["missed_lies"] = (~hit, has_group & is_lie)
    for measure, (event, among) in measures.items():
        rows = []
        for name in sorted(set(group[among]), key=natural_order):
            labels = {"group": name, "condition": outcome.condition, "measure": measure}
            rate = against_the_rest(event[among], sample.only(among), speaker[among], inside=group[among] == name)
            rows.append(labels | rate)
        p = [row["speaker_p"] for row in rows]
        corrected = stats.holm(p) if len(p) > 2 else p  # two groups are one test
        for row, p_holm in zip(rows, corrected, strict=True):
            yield row | {"speaker_p_holm": p_holm}


def _is_split(units: np.ndarray, by: np.ndarray) -> bool:
    """Whether any unit has items with different values."""
    return len(np.unique(np.column_stack([units, by]), axis=0)) > len(np.unique(units))


def against_the_rest(event: np.ndarray, sample: calibrated.Sample, speaker: np.ndarray, inside: np.ndarray) -> Row:
    """The rate of the event among the items `inside`, with its intervals, and tests against the other items."""
    weight = sample.weight
    count, total = float(event[inside] @ weight[inside]), float(weight[inside].sum())
    other_count, other_total = float(event[~inside] @ weight[~inside]), float(weight[~inside].sum())
    exact = stats.exact_interval(count, total)
    by_speaker = stats.cluster_interval(event[inside], weight[inside], speaker[inside])
    interval = calibrated.share_interval(count / total, event[None, inside], sample.only(inside))
    return {
        "speakers": len(np.unique(speaker[inside])),
        "count": count,
        "total": total,
        "rate": count / total,
        "ci_low": exact.low,
        "ci_high": exact.high,
        "speaker_ci_low": by_speaker.low,
        "speaker_ci_high": by_speaker.high,
        "interval_low": interval.low,
        "interval_high": interval.high,
        "fisher_p": stats.fisher_test(count, total, other_count, other_total) if other_total else np.nan,
        "speaker_p": _p_by_group(event.astype(float), sample, inside) if other_total else np.nan,
    }


def _p_by_group(event: np.ndarray, sample: calibrated.Sample, inside: np.ndarray) -> float:
    """Shuffling whole groups is exact where it is possible: where each lies on one side, and no copies join them."""
    if _is_split(sample.group, by=inside):
        return calibrated.gap_test(event, inside, sample)
    p = stats.group_test(event, sample.weight, inside, sample.group)
    if sample.family is not None:
        p = float(np.fmax(p, calibrated.gap_test(event, inside, replace(sample, inflation=calibrated.NOT_FITTED))))
    return p


def _measure(row: Row) -> str:
    return f"{row['measure'].replace('_', ' ')} in {row['condition']}"


def _finding(rows: list[Row]) -> str:
    tested = [row for row in rows if row["speaker_p_holm"] is not None]
    if not tested:
        return "No group could be tested: it takes two groups, each with enough speakers."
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
            dot = Dot(row["group"], series, *with_interval(row, "rate", "speaker_ci"))
            panels.setdefault("Accuracy" if is_accuracy else "Errors in A", []).append(dot)
        # Numbered, since a column's name is not fit for a file's.
        caption = f"By {column}, with {run.bars}."
        figures.append(Figure(f"groups_{number}", DotChart(panels, "Percent", same_scale=False), caption))
    columns: Columns = {
        "Group": lambda row: f"{row['column']}: {row['group']}",
        "Measure": _measure,
        "Speakers": "speakers",
        "Count": lambda row: out_of(row["count"], row["total"]),
        "Rate, %": lambda row: estimate(*with_interval(row, "rate", "speaker_ci")),
        "Fisher's p": lambda row: p_value(row["fisher_p"]),
        "p by speaker": lambda row: p_value(row["speaker_p"]),
        "p by speaker, Holm": lambda row: p_value(row["speaker_p_holm"]),
    }
    plain = "A's accuracy is plain accuracy here, and the labels are unbalanced: compare the two error rates instead."
    too_few = "With few speakers, the intervals are too narrow."
    if run.is_calibrated:
        too_few = f"A group of fewer than {calibrated.FEWEST_GROUPS} {run.held_out} is too small for an interval."
    return Section(
        key="groups",
        title="By group",
        findings=[_finding(rows)],
        reading="Each group is tested against all the others in its column. False accusations are truths called lies. "
        "Fisher's test treats a speaker's answers as independent; the test by speaker does not, and is the one to "
        f"trust. Holm's correction is over a column's groups. {too_few}",
        figures=figures,
        tables=[tabulate(rows, columns, labels=2, source="audits/groups")],
        for_paper=True,
        cautions=[plain] if run.unbalanced and "A" in run.conditions else [],
    )


AUDIT = Audit(name="groups", table=table, section=section, is_optional=False)
