"""What an audit must provide."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from deceptray.engine.run import Run
from deceptray.engine.tasks import Arrays, Task
from deceptray.reporting import Row, Section
from deceptray.storage.record import StageRecord
from deceptray.studies.ladder.cohort import Cohort
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.report.view import LadderView

Batches = Mapping[str, Sequence[Task]]  # under labels that the audit chooses
Found = Mapping[str, Arrays]  # under the same labels: each batch's arrays, joined along their first axis


@dataclass(frozen=True, kw_only=True)
class Audit:
    """One question about a ladder's result, which a stored table answers."""

    name: str  # in `audits.run`, and of the file audits/NAME.parquet
    table: Callable[[FittedLadder, Found], pl.DataFrame]  # an empty one is not stored

    # It gets the stored table's rows. The audits that come with deceptray have their sections in ../report instead.
    section: Callable[[LadderView, list[Row]], Section | None] | None = None
    tasks: Callable[[FittedLadder], Batches] = lambda ladder: {}  # for work on the vectors, which workers do
    applies: Callable[[Cohort], bool] = lambda cohort: True
    is_optional: bool = True  # if not, it runs whatever `audits.run` says
    only_if_named: bool = False  # whether `auto` and `all` leave it out
    is_cheap: bool = False  # whether `audits.run=auto` keeps it for a large corpus
    # Called before the model loads. It may refuse the run. It reads any input from outside, through the run.
    check: Callable[[Run, StageRecord], None] = lambda run, stage: None


def has_several_topics(cohort: Cohort) -> bool:
    """An `applies` for the audits that compare topics."""
    return len(cohort.topics) > 1
