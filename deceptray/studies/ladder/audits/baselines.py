"""Do activations beat words, length, the prompt alone, or a model that is asked?"""

from collections import defaultdict

import numpy as np
import polars as pl

from deceptray import calibrated, stats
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
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.outcomes import Outcome
from deceptray.studies.ladder.report.view import LadderView

ABOUT_PROMPTS = (
    "In a conversation both see only the reply, and the prompt baseline is TF-IDF on all that came before it."
)


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """The headline against each baseline, in each condition that both have."""
    rows = []
    for baseline in ladder.baselines:
        rows += [paired_difference(ours, baseline) for ours in ladder.answers if ours.condition == baseline.condition]
    if not rows:
        return pl.DataFrame()
    corrected = stats.holm([row["p"] for row in rows])
    return pl.DataFrame(rows).with_columns(p_holm=pl.Series(corrected)).fill_nan(None)


def _item_keys(outcome: Outcome) -> np.ndarray:
    if outcome.other is None:
        return outcome.row
    return np.asarray(outcome.row * len(outcome.cohort.rows) + outcome.other)


def paired_difference(ours: Outcome, theirs: Outcome) -> Row:
    """On the items that both answered, each from its median seed."""
    _, our_items, their_items = np.intersect1d(_item_keys(ours), _item_keys(theirs), return_indices=True)
    our_hits = ours.hit[ours.median_seed(), our_items]
    their_hits = theirs.hit[theirs.median_seed(), their_items]
    weight = ours.headline_weight[our_items]
    difference = float(np.average(our_hits.astype(float) - their_hits, weights=weight))
    gains = ours.hit[:, our_items].astype(float) - theirs.hit[:, their_items]
    test = calibrated.paired_difference(difference, gains, ours.sample.only(our_items))
    return {
        "features": ours.method.features,
        "baseline": theirs.method.features,
        "condition": ours.condition,
        "accuracy": np.average(our_hits, weights=weight),
        "baseline_accuracy": np.average(their_hits, weights=weight),
        "difference": difference,
        "ci_low": test.low,
        "ci_high": test.high,
        "p": test.p,
    }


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


def section(run: LadderView, rows: list[Row]) -> Section:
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


AUDIT = Audit(name="baselines", table=table, section=section, is_optional=False)
