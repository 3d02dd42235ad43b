"""Where do the topic × label groups lie on the main axis of their means?"""

from itertools import product

import polars as pl

from deceptray.probe import geometry
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found
from deceptray.studies.ladder.fitted import FittedLadder


def find_axis(ladder: FittedLadder) -> Batches:
    """One task, on all rows."""
    return {"axis": [ladder.maker.task(ladder.vectors, geometry.main_axis)]}


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """A row for each topic and label."""
    axis = found["axis"]
    groups = pl.DataFrame(list(product(ladder.cohort.topics, ["truth", "lie"])), ["topic", "label"], orient="row")
    measures = [pl.Series(name, axis[name]) for name in ("rows", "position", "spread")]
    return groups.with_columns(*measures, axis_share=float(axis["explained"]))


AUDIT = Audit(name="geometry", tasks=find_axis, table=table, is_cheap=True)
