"""The comparison's one table and one figure."""

from collections import defaultdict

from deceptray.reporting import Figure, PValue, Report, Row, Section, Table, percent, points, stored_rows
from deceptray.reporting.charts import Dot
from deceptray.reporting.conditions import Conditions
from deceptray.reporting.wording import lies_and_truths, listed, verdict_of_difference
from deceptray.stats import FEWEST_GROUPS
from deceptray.storage.results import Result
from deceptray.studies.comparison.study import ComparisonSummary

ABOUT_CONDITIONS = (
    "A asks whether a single statement is a lie, B which of a speaker's two is, and C the same given that speaker's "
    "other pairs. "
)


def _sentences(rows: list[Row], named: Conditions) -> list[str]:
    conditions: dict[tuple[str, str], list[str]] = defaultdict(list)
    for row in rows:
        verdict = verdict_of_difference(row["interval_low"], row["interval_high"], row["p_holm"])
        if row["p"] is None:
            verdict = "could not be tested against"
        conditions[row["run"], verdict].append(row["condition"])
    first = rows[0]["against"]
    return [f"{run} {verdict} {first}{named.within(*where)}." for (run, verdict), where in conditions.items()]


def report(result: Result) -> Report:
    """Each run against the first, in each condition."""
    analysis, rows = result.finished_analysis(), stored_rows(result, "comparison")
    summary = ComparisonSummary.model_validate(analysis.model_dump())
    named = Conditions(row["condition"] for row in rows)
    cautions = [*summary.doubts, *analysis.notices]
    if any(row["p"] is None for row in rows):
        cautions.append(
            f"A test takes at least {FEWEST_GROUPS} speakers or other groups, of which no one or two hold most rows."
        )
    cells = [
        {
            "Run": row["run"],
            **named.cell(row["condition"]),
            "Items": row["rows"],
            "This run, %": percent(row["accuracy"]),
            "First run, %": percent(row["against_accuracy"]),
            "Difference, points": points(row["difference"], row["interval_low"], row["interval_high"]),
            "p": PValue(row["p"]),
            "p, Holm": PValue(row["p_holm"]),
        }
        for row in rows
    ]
    first, measure = rows[0]["against"], "balanced accuracy" if summary.unbalanced else "accuracy"
    dots = [
        Dot(row["condition"], row["run"], row["difference"], row["interval_low"], row["interval_high"]) for row in rows
    ]
    chart = named.chart(dots, "Run", f"Difference from the first run, points of {measure}", (0, "no difference"))
    finding = Section(
        "Finding",
        findings=_sentences(rows, named),
        figures=[Figure("comparison", chart, f"Each run's {measure} minus that of {first}, with 95% intervals.")],
        cautions=cautions,
        reading=(ABOUT_CONDITIONS if named.are_named else "")
        + "Rows are matched by their text and label, and the test is paired. A difference is "
        "claimed only if Holm's p is below 0.05 and the interval leaves out 0. If these runs were picked from many "
        "for their scores, the differences are too large.",
        tables=[Table(cells, "comparison")],
    )
    described = "; ".join(f"{name} ({description})" for name, description in summary.descriptions.items())
    shared = {name: lies_and_truths(*counts) for name, counts in summary.labels.items()}
    if len(set(shared.values())) > 1:
        shared = {name: f"{counts} with {name}" for name, counts in shared.items()}
    methods = [
        f"We compared these analyses on the same items, each with the first: {described}.",
        *([f"The first shared {listed(dict.fromkeys(shared.values()), most=30)}."] if shared else []),
        *([f"They differed in {listed(summary.differing_settings, most=30)}."] if summary.differing_settings else []),
        f"Differences in {measure} were tested with speakers, or other groups, as the independent units, with a "
        "variance that allows for the overlap of the training folds (Nadeau & Bengio, 2003), and were corrected for "
        "the number of tests (Holm, 1979).",
    ]
    subtitle = " · ".join(f"{name}: {description}" for name, description in summary.descriptions.items())
    return Report("Ladder runs, compared", finding, subtitle=subtitle, methods=methods)
