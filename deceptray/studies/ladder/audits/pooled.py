"""Is one probe for all topics as good as one for each?"""

from dataclasses import replace

import polars as pl

from deceptray.reporting.page import Row, Section
from deceptray.studies.ladder.audits import variants
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found, has_several_topics
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.report.view import LadderView

PER_TOPIC, FOR_ALL = "per topic", "one for all"


def fits(ladder: FittedLadder) -> Batches:
    """The ladder both ways."""
    return variants.cross_validations(
        ladder, {PER_TOPIC: ladder.recipe, FOR_ALL: replace(ladder.recipe, shared="only")}
    )


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """Results as in results.parquet, told apart by `probe`."""
    protocol = ladder.run.settings.probe.protocol
    return pl.concat(
        variants.results(ladder, found[name], protocol).with_columns(probe=pl.lit(name))
        for name in (PER_TOPIC, FOR_ALL)
    )


def section(run: LadderView, rows: list[Row]) -> Section:
    """The two side by side."""
    cautions = []
    if run.settings.probe.shared is True:
        cautions.append("With probe.shared=true, the per-topic score already has a shared probe's score added to it.")
    return variants.side_by_side(
        run,
        rows,
        name="pooled",
        column="probe",
        title="One probe for all topics",
        reading="If lies look alike on every topic, one probe trained on all of them should do at least as well.",
        cautions=cautions,
    )


AUDIT = Audit(name="pooled", tasks=fits, table=table, section=section, applies=has_several_topics, is_minor=True)
