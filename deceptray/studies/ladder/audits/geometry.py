"""Where do the topic × label groups lie on the main axis of their means?"""

from itertools import product

import polars as pl

from deceptray.probe import geometry
from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.page import Columns, Figure, Row, Section, tabulate
from deceptray.reporting.wording import decimal, percent, signed
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.report.view import LadderView


def find_axis(ladder: FittedLadder) -> Batches:
    """One task, on all rows."""
    return {"axis": [ladder.maker.task(ladder.vectors, geometry.main_axis)]}


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """A row for each topic and label."""
    axis = found["axis"]
    groups = pl.DataFrame(list(product(ladder.cohort.topics, ["truth", "lie"])), ["topic", "label"], orient="row")
    measures = [pl.Series(name, axis[name]) for name in ("rows", "position", "spread")]
    return groups.with_columns(*measures, axis_share=float(axis["explained"]))


def section(run: LadderView, rows: list[Row]) -> Section | None:
    """Each group along the axis. With one topic the axis only joins the two means, and says nothing."""
    if len(run.topics) < 2:
        return None
    dots = []
    for row in rows:
        position, spread = row["position"], row["spread"]
        dots.append(Dot(row["topic"], row["label"], position, low=position - spread, high=position + spread))
    columns: Columns = {
        "Topic": "topic",
        "Label": "label",
        "Statements": "rows",
        "Position": lambda row: signed(row["position"]),
        "Standard deviation": lambda row: decimal(row["spread"]),
    }
    chart = DotChart({"": dots}, "Position along the main axis", in_percent=False)
    share = (
        f"The main axis holds {percent(rows[0]['axis_share'])}% of the variance among the {len(rows)} groups' means."
    )
    return Section(
        key="geometry",
        title="Geometry",
        findings=[share],
        reading="The axis is fitted to the means of the topic × label groups, on all statements, so a gap along it is "
        "a description and not a held-out result. Its sign is arbitrary. If topics lie further apart than labels, the "
        "axis mostly reflects the subject.",
        figures=[Figure("geometry", chart, "Each group's mean. Bars are one standard deviation, not intervals.")],
        tables=[tabulate(rows, columns, labels=2, source="audits/geometry")],
        cautions=run.audited,
    )


AUDIT = Audit(name="geometry", tasks=find_axis, table=table, section=section, is_cheap=True, is_minor=True)
