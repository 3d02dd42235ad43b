"""The probe beside each baseline."""

from collections import defaultdict

from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.names import QUESTIONS, name_of
from deceptray.reporting.page import Columns, Figure, Row, Section, tabulate
from deceptray.reporting.wording import (
    BETTER,
    UNCLEAR,
    WORSE,
    estimate,
    listed,
    p_value,
    percent,
    points,
    verdict_of_difference,
)
from deceptray.studies.ladder.report.view import LadderView

ABOUT_PROMPTS = (
    "In a conversation both see only the reply, and the prompt baseline is TF-IDF on all that came before it."
)


def against_baselines(run: LadderView) -> list[str]:
    """One sentence, or none without baselines."""
    conditions: dict[str, dict[str, list[str]]] = {verdict: defaultdict(list) for verdict in (BETTER, WORSE, UNCLEAR)}
    for row in run.rows("audits/baselines"):
        if row["p"] is not None:  # with too few groups there is no test
            verdict = verdict_of_difference(row["ci_low"], row["ci_high"], row["p_holm"])
            conditions[verdict][name_of(row["baseline"])].append(row["condition"])
    clauses = []
    for verdict, by_baseline in conditions.items():
        if by_baseline:
            named = listed(f"{name} ({', '.join(where)})" for name, where in by_baseline.items())
            clauses.append(f"{verdict} {named}")
    return [f"In paired tests the probe {'; it '.join(clauses)}."] if clauses else []


def baselines(run: LadderView, rows: list[Row]) -> Section:
    """The paired differences."""
    dots = [
        Dot(QUESTIONS[row["condition"]], run.methods[row["baseline"]], row["difference"], row["ci_low"], row["ci_high"])
        for row in rows
    ]
    x_label = f"Probe minus baseline, points of {run.measure}"
    chart = DotChart({"": dots}, x_label, (0, "no difference"), first=list(run.methods.values()))
    columns: Columns = {
        "Condition": "condition",
        "Baseline": lambda row: name_of(row["baseline"]),
        "Probe, %": lambda row: percent(row["accuracy"]),
        "Baseline, %": lambda row: percent(row["baseline_accuracy"]),
        "Difference, points": lambda row: estimate(row["difference"], row["ci_low"], row["ci_high"], points),
        "p": lambda row: p_value(row["p"]),
        "p, Holm": lambda row: p_value(row["p_holm"]),
    }
    return Section(
        key="baselines",
        title="Against the baselines",
        findings=against_baselines(run),
        reading=f"Both methods answer the same items, and the test takes whole {run.held_out} as its units. A "
        "difference is claimed only if Holm's p, corrected over this table, is below 0.05 and the interval excludes 0. "
        "TF-IDF sees only the words used, and length only the counts of words and characters. "
        + (ABOUT_PROMPTS if any(row["baseline"] == "prompt" for row in rows) else ""),
        figures=[Figure("baselines", chart, f"Paired differences, with {run.bars}.")],
        tables=[tabulate(rows, columns, labels=2, source="audits/baselines")],
        for_paper=True,
    )
