"""Do the strict and the published protocol differ?"""

from dataclasses import replace

import polars as pl

from deceptray.studies.ladder.audits import variants
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found
from deceptray.studies.ladder.fitted import FittedLadder


def _protocols(ladder: FittedLadder) -> list[str]:
    """The run's own comes first."""
    return ["strict", "published"] if ladder.audited.recipe.strict else ["published", "strict"]


def fits(ladder: FittedLadder) -> Batches:
    """The ladder under each protocol."""
    recipes = {name: replace(ladder.audited.recipe, strict=name == "strict") for name in _protocols(ladder)}
    return variants.cross_validations(ladder, recipes)


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """Results as in results.parquet."""
    return pl.concat(variants.results(ladder, found[name], protocol=name) for name in _protocols(ladder))


AUDIT = Audit(name="protocol", tasks=fits, table=table)
