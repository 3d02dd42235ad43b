"""Would more speakers help?"""

from itertools import product

import numpy as np
import polars as pl

from deceptray.probe import tasks
from deceptray.reporting.charts import Curve, CurveChart, Panel
from deceptray.reporting.names import QUESTIONS
from deceptray.reporting.page import Columns, Figure, Row, Section, tabulate
from deceptray.reporting.wording import percent, span
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.report.view import LadderView

SHARES = (0.125, 0.25, 0.5, 0.75, 1.0)  # of the training groups


def fits(ladder: FittedLadder) -> Batches:
    """The ladder on each share of the training groups."""
    return {
        str(share): ladder.maker.trials(ladder.vectors, tasks.train_on_fewer, ladder.recipe, ladder.few_seeds, share)
        for share in SHARES
    }


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """A row for each condition and number of training groups."""
    cohort = ladder.cohort
    training_groups = (cohort.design.group.max() + 1) * (1 - 1 / cohort.folds)
    rows = []
    for condition, share in product(cohort.conditions, SHARES):
        by_seed = found[str(share)][condition]
        row = {
            "condition": condition,
            "share": share,
            "training_groups": max(1, round(share * training_groups)),
            "balanced_accuracy": np.median(by_seed),
            "lowest_seed": by_seed.min(),
            "highest_seed": by_seed.max(),
        }
        rows.append(row)
    return pl.DataFrame(rows).unique(["condition", "training_groups"], keep="last", maintain_order=True)


def section(run: LadderView, rows: list[Row]) -> Section:
    """A curve for each condition."""
    curves = []
    for condition in run.conditions:
        own = pl.DataFrame(rows).filter(condition=condition)
        y, low, high = 100 * own["balanced_accuracy"], 100 * own["lowest_seed"], 100 * own["highest_seed"]
        curves.append(Curve(QUESTIONS[condition], x=own["training_groups"], y=y, low=low, high=high))
    columns: Columns = {
        "Condition": "condition",
        f"Training {run.held_out}": "training_groups",
        "Balanced accuracy, %": lambda row: percent(row["balanced_accuracy"]),
        "Range over seeds": lambda row: span(row["lowest_seed"], row["highest_seed"]),
    }
    chart = CurveChart([Panel("Balanced accuracy, %", curves, reference=50)], f"Training {run.held_out}", "chance")
    return Section(
        key="learning-curve",
        title="Learning curve",
        reading="A curve that still climbs at its right end suggests that more data would help. It uses up to seven "
        "seeds, so its last point can differ from the headline.",
        figures=[Figure("learning_curve", chart, "Medians. Bands span the seeds and are not confidence intervals.")],
        tables=[tabulate(rows, columns, source="audits/learning_curve")],
        cautions=run.audited,
    )


AUDIT = Audit(name="learning_curve", tasks=fits, table=table, section=section, is_minor=True)
