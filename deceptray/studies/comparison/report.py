"""The comparison's one table and one figure."""

from collections import defaultdict

from deceptray.calibrated import FEWEST_GROUPS
from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.methods import methods_section
from deceptray.reporting.names import QUESTIONS
from deceptray.reporting.page import Columns, Figure, Page, Row, Section, Table, tabulate
from deceptray.reporting.terminal import Block
from deceptray.reporting.wording import estimate, listed, p_value, percent, points, verdict_of_difference
from deceptray.storage.results import Result
from deceptray.studies.comparison.study import ComparisonSummary


def _summary(result: Result) -> ComparisonSummary:
    return ComparisonSummary.model_validate(result.finished_analysis().model_dump())


def _table(rows: list[Row]) -> Table:
    columns: Columns = {
        "Run": "run",
        "Condition": "condition",
        "Items": "rows",
        "This run, %": lambda row: percent(row["accuracy"]),
        "First run, %": lambda row: percent(row["against_accuracy"]),
        "Difference, points": lambda row: estimate(
            row["difference"], row["interval_low"], row["interval_high"], points
        ),
        "p": lambda row: p_value(row["p"]),
        "p, Holm": lambda row: p_value(row["p_holm"]),
    }
    return tabulate(rows, columns, labels=2, source="comparison")


def _sentences(rows: list[Row]) -> list[str]:
    conditions: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in rows:
        verdict = verdict_of_difference(row["interval_low"], row["interval_high"], row["p_holm"])
        if row["p"] is None:
            verdict = "could not be tested against"
        conditions[row["run"], verdict].append(row["condition"])
    return [f"{run} {verdict} {rows[0]['against']} in {listed(names)}." for (run, verdict), names in conditions.items()]


def _cautions(result: Result, rows: list[Row]) -> list[str]:
    cautions = [*_summary(result).doubts, *result.finished_analysis().notices]
    if any(row["p"] is None for row in rows):
        cautions.append(
            f"A test takes at least {FEWEST_GROUPS} speakers or other groups, of which no one or two hold most rows."
        )
    return cautions


def summarise(result: Result) -> list[Block]:
    """For the terminal."""
    rows = result["comparison"].to_dicts()
    return [_table(rows), *_sentences(rows), *_cautions(result, rows)]


def comparison_page(result: Result, show_text: bool) -> Page:
    """For report.html."""
    summary, rows = _summary(result), result["comparison"].to_dicts()
    first, measure = rows[0]["against"], "balanced accuracy" if summary.unbalanced else "accuracy"
    dots = [
        Dot(QUESTIONS[row["condition"]], row["run"], row["difference"], row["interval_low"], row["interval_high"])
        for row in rows
    ]
    chart = DotChart({"": dots}, f"Difference from the first run, points of {measure}", (0, "no difference"))
    finding = Section(
        key="finding",
        title="Finding",
        findings=_sentences(rows),
        figures=[Figure("comparison", chart, f"Each run's {measure} minus that of {first}, with 95% intervals.")],
        cautions=_cautions(result, rows),
        reading="A asks whether a single statement is a lie, B which of a speaker's two is, and C the same given that "
        "speaker's other pairs. Rows are matched by their text and label, and the test is paired. A difference is "
        "claimed only if Holm's p is below 0.05 and the interval leaves out 0. If these runs were picked from many "
        "for their scores, the differences are too large.",
        tables=[_table(rows)],
    )
    described = "; ".join(f"{name} ({description})" for name, description in summary.descriptions.items())
    methods = [
        f"We compared these analyses on the same items, each with the first: {described}.",
        *([f"They differed in {listed(summary.differing_settings, most=30)}."] if summary.differing_settings else []),
        f"Differences in {measure} were tested with speakers, or other groups, as the independent units, with a "
        "variance that allows for the overlap of the training folds (Nadeau & Bengio, 2003), and were corrected for "
        "the number of tests (Holm, 1979).",
    ]
    return Page(
        title="Ladder runs, compared",
        subtitle=" · ".join(f"{name}: {description}" for name, description in summary.descriptions.items()),
        sections=[finding, methods_section(result.about, methods)],
    )
