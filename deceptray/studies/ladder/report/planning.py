"""The section on how large a next study should be."""

import math

import polars as pl

from deceptray.reporting import Figure, Row, Section, Table, percent
from deceptray.reporting.charts import Curve, CurveChart, Panel
from deceptray.reporting.wording import listed
from deceptray.stats.grouped import NORMAL_QUANTILE
from deceptray.stats.planning import MOST_GROUPS
from deceptray.studies.ladder.audits.planning import WANTED_POWER
from deceptray.studies.ladder.report.view import LadderView

SURE_FROM_GROUPS = 100  # a smaller pilot is told how uncertain its plan is


def planning(run: LadderView, rows: list[Row]) -> Section:
    """The size that each condition needs, and the width and the power at several sizes."""
    stated, units = f"{100 * rows[0]['accuracy']:g}%", run.held_out.capitalize()
    needed = {row["condition"]: row["groups_needed"] for row in rows}
    sizes = [
        (f"about {count:,}" if count else f"over {MOST_GROUPS:,}") + run.named.within(condition)
        for condition, count in needed.items()
    ]
    cells = [
        {
            **run.named.cell(row["condition"]),
            units: row["groups"],
            f"Power at {stated}, %": percent(row["power"]),
            f"Width at {stated}, points": percent(row["width"]),
            f"Width at this run's {run.measure}, points": percent(row["width_at_observed"]),
        }
        for row in rows
    ]
    panels = [
        Panel("Power, %", _curves(run, rows, "power"), reference=100 * WANTED_POWER),
        Panel("Interval width, points", _curves(run, rows, "width")),
    ]
    chart = CurveChart(panels, units, f"{WANTED_POWER:.0%} power", series_are="Condition")
    return Section(
        "Planning a study",
        key="planning",
        findings=[
            f"Suppose that the probe reaches {stated} {run.measure} in a new study of this design. To be called above "
            f"chance {WANTED_POWER:.0%} of the time, that study needs this many {run.held_out}: {listed(sizes)}."
        ],
        figures=[Figure("planning", chart, f"What a study of each size would show, at {stated} {run.measure}.")],
        reading="Power is the chance that the 95% interval lies above chance and the permutation test agrees. A width "
        f"is the distance between the interval's two ends. The new {run.held_out} are taken to give as many "
        "statements as these did, on the same topics, and to differ from each other as much. Set audits.plan_accuracy "
        "to the least accuracy that would matter to you, and audits.plan_speakers for other sizes. Beating a baseline "
        "is another test, which this does not plan for.",
        cautions=_cautions(run, stated),
        tables=[Table(cells, "audits/planning")],
    )


def _curves(run: LadderView, rows: list[Row], column: str) -> list[Curve]:
    drawn = pl.DataFrame([row for row in rows if row["width"] is not None])
    return [
        Curve(run.named.question(condition), x=own["groups"], y=100 * own[column])
        for (condition,), own in drawn.group_by("condition", maintain_order=True)
    ]


def _cautions(run: LadderView, stated: str) -> list[str]:
    curve = "The learning curve shows" if run.rows("audits/learning_curve") else "audits.run=learning_curve would show"
    cautions = [
        f"The {stated} is an assumption, and no forecast. A probe usually gets better as more {run.held_out} train it, "
        "and worse with fewer, so this run's result does not carry over to another size. "
        f"{curve} whether it is still rising here. If there is nothing to find, no size will help."
    ]
    if (groups := run.summary.held_out_groups) < SURE_FROM_GROUPS:
        error = NORMAL_QUANTILE / math.sqrt(2 * (groups - 1))  # of a standard deviation, as a share of it
        cautions.append(
            f"How much {run.held_out} differ is judged from only {groups} of them. So a width may be off by about "
            f"{error:.0%} of itself, and a needed size by twice that."
        )
    return cautions
