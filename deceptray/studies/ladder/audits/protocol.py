"""Do the strict and the published protocol differ?"""

from dataclasses import replace

import polars as pl

from deceptray.reporting.page import Row, Section
from deceptray.studies.ladder.audits import variants
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.report.view import LadderView


def _protocols(ladder: FittedLadder) -> list[str]:
    """The run's own comes first."""
    return ["strict", "published"] if ladder.recipe.strict else ["published", "strict"]


def fits(ladder: FittedLadder) -> Batches:
    """The ladder under each protocol."""
    recipes = {name: replace(ladder.recipe, strict=name == "strict") for name in _protocols(ladder)}
    return variants.cross_validations(ladder, recipes)


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """Results as in results.parquet."""
    return pl.concat(variants.results(ladder, found[name], protocol=name) for name in _protocols(ladder))


def section(run: LadderView, rows: list[Row]) -> Section:
    """The two side by side."""
    return variants.side_by_side(
        run,
        rows,
        name="protocol",
        column="protocol",
        title="Strict against published protocol",
        reading="The protocol of the essay “Lie detection and language models”, here called published, takes "
        "z-scores from the whole corpus and trains C on B's held-out margins; the "
        "strict one uses only the training data for both, and leaves out copies of held-out texts. Both have this "
        "run's folds here. A higher published score may be leakage.",
    )


AUDIT = Audit(name="protocol", tasks=fits, table=table, section=section, is_minor=True)
