"""What does condition C's second regression weigh?"""

from itertools import product

import numpy as np
import polars as pl

from deceptray.reporting.charts import Dot, DotChart, Matrix, MatrixChart
from deceptray.reporting.page import Columns, Figure, Row, Section, tabulate
from deceptray.reporting.wording import estimate, percent, signed
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.report.view import LadderView

MOST_TOPICS_AS_DOTS = 3
RECOGNISING = "Vectors that encode only who is described also give a negative weight, so C stays provisional."


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """For each topic and input that C used, the coefficient's spread over all splits."""
    coefficients = ladder.selections[ladder.headline].coefficients
    if coefficients is None:
        return pl.DataFrame()
    rows = []
    for (own, topic), (other, from_topic) in product(enumerate(ladder.cohort.topics), repeat=2):
        values = coefficients[:, own, other]
        if not np.nan_to_num(values).any():
            continue
        middle, low, high = np.quantile(values, [0.5, 0.025, 0.975])
        row = {
            "topic": topic,
            "input": "margin" if own == other else "proj",
            "from_topic": from_topic,
            "median": middle,
            "low": low,
            "high": high,
            "share_negative": (values < 0).mean(),
        }
        rows.append(row)
    return pl.DataFrame(rows)


def _input_name(row: Row) -> str:
    return "margin" if row["input"] == "margin" else f"projection on {row['from_topic']}"


def section(run: LadderView, rows: list[Row]) -> Section:
    """A matrix for many topics, and intervals for a few."""
    chart: DotChart | MatrixChart
    if len(run.topics) > MOST_TOPICS_AS_DOTS:
        largest = max(abs(row["median"]) for row in rows) or 1
        values = {(row["topic"], row["from_topic"]): row["median"] for row in rows}
        matrix = Matrix("Median coefficient", values, -largest, largest)
        chart = MatrixChart([matrix], run.topics, "Rows: the pair's topic. Columns: the input's topic.")
        caption = "The diagonal holds the margin's coefficient, and the other cells each projection's."
    else:
        dots = [Dot(row["topic"], _input_name(row), row["median"], row["low"], row["high"]) for row in rows]
        chart = DotChart({"": dots}, "Coefficient", (0, "no weight"), in_percent=False)
        caption = "The median and the middle 95% over all splits."
    columns: Columns = {
        "Topic": "topic",
        "Input": _input_name,
        "Median (middle 95% of splits)": lambda row: estimate(row["median"], row["low"], row["high"], signed),
        "Splits below 0, %": lambda row: percent(row["share_negative"]),
    }
    return Section(
        key="coefficients",
        title="C's coefficients",
        reading="C weighs B's margin and, for each other topic, the pair's projection on the speaker's own lie "
        "direction there. A positive weight says that a speaker's lies differ from their truths alike on both topics, "
        "and a negative one that they differ in opposite ways. Splits share most of their data, so their range is not "
        "a confidence interval.",
        figures=[Figure("coefficients", chart, caption)],
        tables=[tabulate(rows, columns, labels=2, source="audits/coefficients")],
        cautions=[RECOGNISING] if run.is_c_in_doubt else [],
    )


AUDIT = Audit(name="coefficients", table=table, section=section, is_optional=False, is_minor=True)
