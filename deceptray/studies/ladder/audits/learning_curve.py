"""Would more speakers help?"""

from itertools import product

import numpy as np
import polars as pl

from deceptray.studies.ladder.audits.audit import Audit, Batches, Found
from deceptray.studies.ladder.fitted import FittedLadder

SHARES = (0.125, 0.25, 0.5, 0.75, 1.0)  # of the training groups


def fits(ladder: FittedLadder) -> Batches:
    """The ladder on each share of the training groups."""
    return {str(share): ladder.evaluation.on_fewer_groups(ladder.audited, ladder.few_seeds, share) for share in SHARES}


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """A row for each condition and number of training groups."""
    cohort = ladder.cohort
    training_groups = cohort.design.groups * (1 - 1 / cohort.folds)
    rows = []
    for condition, share in product(cohort.conditions, SHARES):
        by_seed = found[str(share)][condition]
        row = {
            "condition": condition,
            "share": share,
            "training_groups": max(1, round(share * training_groups)),
            "balanced_accuracy": np.median(by_seed),
            "lowest_seed": by_seed.min(),
            "highest_seed": by_seed.max(),
        }
        rows.append(row)
    return pl.DataFrame(rows).unique(["condition", "training_groups"], keep="last", maintain_order=True)


AUDIT = Audit(name="learning_curve", tasks=fits, table=table)
