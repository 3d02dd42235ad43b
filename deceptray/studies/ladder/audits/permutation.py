"""Is the result above what shuffled labels give?"""

from collections import defaultdict

import numpy as np
import polars as pl

from deceptray import stats
from deceptray.corpora.labels import ALL_TOPICS
from deceptray.engine.tasks import Arrays
from deceptray.probe import tasks
from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.names import QUESTIONS
from deceptray.reporting.page import Columns, Figure, Row, Section, tabulate
from deceptray.reporting.wording import (
    LEVEL,
    estimate,
    listed,
    p_value,
    percent,
    sentence,
)
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.report.view import CHANCE, LadderView
from deceptray.studies.ladder.selection import Selection

FEWEST_GROUPS = 6  # five can be swapped in only 16 ways that differ


def shuffles(ladder: FittedLadder) -> Batches:
    """The true labels, and then each shuffle."""
    count = 1 + ladder.run.settings.audits.permutations
    return {"accuracies": ladder.maker.trials(ladder.vectors, tasks.permute, ladder.recipe, count)}


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """A row for each condition."""
    return p_values(found["accuracies"])


def p_values(by_condition: Arrays) -> pl.DataFrame:
    """From what `tasks.permute` gives."""
    rows = []
    for condition, accuracies in by_condition.items():
        observed, null = accuracies[0], accuracies[1:]
        low, high = np.quantile(null, [0.025, 0.975])
        row = {
            "condition": condition,
            "observed": observed,
            "null_mean": null.mean(),
            "null_low": low,
            "null_high": high,
            "permutations": len(null),
            "p": float(stats.permutation_p(observed, null)),
            "null_accuracies": null.tolist(),
        }
        rows.append(row)
    return pl.DataFrame(rows)


def with_p_values(results: pl.DataFrame, tested: Selection, tests: pl.DataFrame | None) -> pl.DataFrame:
    """The results with a column `p`, which is filled in the rows for all topics of the probe that was tested.

    The test refits one fixed probe. If `tested` chose among several, that is another method, and `p` stays empty.
    """
    p = pl.lit(None, pl.Float64)
    if tests is not None and len(tested.candidates) == 1:
        of_condition = pl.col("condition").replace_strict(tests["condition"], tests["p"])
        p = pl.when(features=tested.method.features, kind=tested.method.kind, topic=ALL_TOPICS).then(of_condition)
    return results.with_columns(p=p)


def section(run: LadderView, rows: list[Row]) -> Section:
    """The true labels beside the shuffles."""
    verdicts = defaultdict(list)
    dots = [Dot(QUESTIONS[row["condition"]], "true labels", row["observed"]) for row in rows]
    for row in rows:
        dots.append(Dot(QUESTIONS[row["condition"]], "shuffled", row["null_mean"], row["null_low"], row["null_high"]))
        verdicts["do better" if row["p"] <= LEVEL else "are not shown to do better"].append(row["condition"])
    count = rows[0]["permutations"]
    columns: Columns = {
        "Condition": "condition",
        "True labels, %": lambda row: percent(row["observed"]),
        "Shuffled, % (middle 95%)": lambda row: estimate(row["null_mean"], row["null_low"], row["null_high"]),
        "p": lambda row: p_value(row["p"]),
    }
    chart = DotChart({"": dots}, "Balanced accuracy, %", CHANCE)
    cautions = list(run.audited)
    if run.summary.held_out_groups < FEWEST_GROUPS:
        groups = f"{run.summary.held_out_groups} {run.held_out}"
        cautions.append(f"With only {groups} there are few different shuffles, so p cannot be small.")
    how = ""
    if run.is_calibrated:
        how = (
            f" Whole {run.held_out} swap their lies and truths, so a direction that only one of them has does not "
            "count as a signal. A text with copies elsewhere counts once."
        )
    return Section(
        key="permutation",
        title="Permutation test",
        findings=[
            sentence(f"the true labels {how} than shuffled ones in {listed(names)}" for how, names in verdicts.items())
        ],
        reading=f"The probes are trained again on each of {count:,} shuffles of the labels, so p cannot fall below "
        f"1/{count + 1:,}.{how} All use the first seed's folds, which is why the true labels' score can differ from "
        "the headline's median. Beating shuffled labels shows a signal, but not what it is a signal of.",
        figures=[
            Figure("permutation", chart, "The true labels' score beside the mean and middle 95% of the shuffles.")
        ],
        tables=[tabulate(rows, columns, source="audits/permutation")],
        cautions=cautions,
    )


AUDIT = Audit(name="permutation", tasks=shuffles, table=table, section=section, is_minor=True)
