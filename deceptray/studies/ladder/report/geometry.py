"""What the vectors encode besides lying, and whether condition C leans on it."""

from deceptray.reporting import Figure, OutOf, PValue, Row, Section, Table, decimal, percent, signed
from deceptray.reporting.charts import Dot, DotChart, Matrix, MatrixChart
from deceptray.reporting.wording import counted
from deceptray.studies.ladder.audits.target_matching import BY_CHANCE
from deceptray.studies.ladder.report.view import LadderView

MOST_TOPICS_AS_DOTS = 3
RECOGNISING = "Vectors that encode only who is described also give a negative weight, so C stays provisional."


def geometry(run: LadderView, rows: list[Row]) -> Section | None:
    """Each group along the axis. With one topic the axis only joins the two means, and says nothing."""
    if len(run.topics) < 2:
        return None
    dots = []
    for row in rows:
        position, spread = row["position"], row["spread"]
        dots.append(Dot(row["topic"], row["label"], position, low=position - spread, high=position + spread))
    cells = [
        {
            "Topic": row["topic"],
            "Label": row["label"],
            "Statements": row["rows"],
            "Position": signed(row["position"]),
            "Standard deviation": decimal(row["spread"]),
        }
        for row in rows
    ]
    chart = DotChart({"": dots}, "Position along the main axis", in_percent=False, rows_are="Topic", series_are="Label")
    share = (
        f"The main axis holds {percent(rows[0]['axis_share'])}% of the variance among the {len(rows)} groups' means."
    )
    return Section(
        "Geometry",
        is_minor=True,
        findings=[share],
        reading="The axis is fitted to the means of the topic × label groups, on all statements, so a gap along it is "
        "a description and not a held-out result. Its sign is arbitrary. If topics lie further apart than labels, the "
        "axis mostly reflects the subject.",
        figures=[Figure("geometry", chart, "Each group's mean. Bars are one standard deviation, not intervals.")],
        tables=[Table(cells, "audits/geometry")],
        cautions=run.audited,
    )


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


def target_matching(run: LadderView, rows: list[Row]) -> Section | None:
    """Each pair of topics beside chance. In a design unlike MU3D's it says little, unless it finds something."""
    if not run.is_c_in_doubt:
        return None
    dots = [
        Dot(f"{row['topic']} / {row['other_topic']}", "", row["rate"], row["ci_low"], row["ci_high"])
        for row in sorted(rows, key=lambda row: -row["rate"])
    ]
    cells = [
        {
            "Topic": row["topic"],
            "Other topic": row["other_topic"],
            "Matched": OutOf(row["matched"], row["total"]),
            "Rate, %": percent(row["rate"], row["ci_low"], row["ci_high"]),
            "p": PValue(row["p"]),
            "p, Holm": PValue(row["p_holm"]),
        }
        for row in rows
    ]
    chart = DotChart({"": dots}, "Speakers matched, %", (BY_CHANCE, "chance"), rows_are="Topics")
    return Section(
        "Target matching",
        is_minor=True,
        findings=_findings(rows),
        reading="A speaker's four statements on two topics can be split into two pairs in three ways. This counts how "
        "often similarity joins each topic's truth with the other's lie, since those may be about the "
        "same person: someone whom the speaker truly likes, and falsely claims to dislike. Chance is a third.",
        figures=[Figure("target_matching", chart, "Pairs of topics, highest first, with exact 95% intervals.")],
        tables=[Table(cells, "audits/target_matching")],
        cautions=run.audited,
    )


def _input_name(row: Row) -> str:
    return "margin" if row["input"] == "margin" else f"projection on {row['from_topic']}"


def coefficients(run: LadderView, rows: list[Row]) -> Section:
    """A matrix for many topics, and intervals for a few."""
    chart: DotChart | MatrixChart
    if len(run.topics) > MOST_TOPICS_AS_DOTS:
        largest = max(abs(row["median"]) for row in rows) or 1
        values = {(row["topic"], row["from_topic"]): row["median"] for row in rows}
        matrix = Matrix("Median coefficient", values, -largest, largest)
        chart = MatrixChart([matrix], run.topics, "The input's topic", y_label="The pair's topic")
        caption = "The diagonal holds the margin's coefficient, and the other cells each projection's."
    else:
        dots = [Dot(row["topic"], _input_name(row), row["median"], row["low"], row["high"]) for row in rows]
        chart = DotChart(
            {"": dots}, "Coefficient", (0, "no weight"), in_percent=False, rows_are="Topic", series_are="Input"
        )
        caption = "The median and the middle 95% over all splits."
    cells = [
        {
            "Topic": row["topic"],
            "Input": _input_name(row),
            "Median (middle 95% of splits)": signed(row["median"], row["low"], row["high"]),
            "Splits below 0, %": percent(row["share_negative"]),
        }
        for row in rows
    ]
    return Section(
        "C's coefficients",
        key="coefficients",
        is_minor=True,
        reading="C weighs B's margin and, for each other topic, the pair's projection on the speaker's own lie "
        "direction there. A positive weight says that a speaker's lies differ from their truths alike on both topics, "
        "and a negative one that they differ in opposite ways. Splits share most of their data, so their range is not "
        "a confidence interval.",
        figures=[Figure("coefficients", chart, caption)],
        tables=[Table(cells, "audits/coefficients")],
        cautions=[RECOGNISING] if run.is_c_in_doubt else [],
    )
