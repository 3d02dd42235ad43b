"""Is one probe for all topics as good as one for each?"""

from dataclasses import replace

import polars as pl

from deceptray.studies.ladder.audits import variants
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found, has_several_topics
from deceptray.studies.ladder.fitted import FittedLadder

PER_TOPIC, FOR_ALL = "per topic", "one for all"


def fits(ladder: FittedLadder) -> Batches:
    """The ladder both ways."""
    return variants.cross_validations(
        ladder, {PER_TOPIC: ladder.audited.recipe, FOR_ALL: replace(ladder.audited.recipe, shared="only")}
    )


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """Results as in results.parquet, told apart by `probe`."""
    protocol = ladder.run.settings.probe.protocol
    return pl.concat(
        variants.results(ladder, found[name], protocol).with_columns(probe=pl.lit(name))
        for name in (PER_TOPIC, FOR_ALL)
    )


AUDIT = Audit(name="pooled", tasks=fits, table=table, applies=has_several_topics)
