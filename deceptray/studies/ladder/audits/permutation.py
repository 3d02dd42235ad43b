"""Is the result above what shuffled labels give?"""

import polars as pl

from deceptray.evaluation.permutation import p_values
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found
from deceptray.studies.ladder.fitted import FittedLadder


def shuffles(ladder: FittedLadder) -> Batches:
    """The true labels, and then each shuffle."""
    count = ladder.run.settings.audits.permutations
    return {"accuracies": ladder.evaluation.on_shuffled_labels(ladder.audited, count)}


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """A row for each condition."""
    return p_values(found["accuracies"])


AUDIT = Audit(name="permutation", tasks=shuffles, table=table)
