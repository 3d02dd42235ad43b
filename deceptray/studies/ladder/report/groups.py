"""For whom the probe fails."""

from deceptray import calibrated
from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.page import Columns, Figure, Row, Section, tabulate
from deceptray.reporting.wording import LEVEL, estimate, listed, out_of, p_value, percent
from deceptray.studies.ladder.report.view import LadderView, with_interval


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


def groups(run: LadderView, rows: list[Row]) -> Section:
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
