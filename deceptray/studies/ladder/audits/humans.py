"""How did human judges do?"""

import numpy as np
import polars as pl

from deceptray import stats
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.cohort import Cohort
from deceptray.studies.ladder.fitted import FittedLadder


def applies(cohort: Cohort) -> bool:
    """It needs `corpus.columns.human`."""
    return bool(cohort.rows["human"].is_not_null().any())


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """By topic, the mean share of judges who were right about a single statement."""
    cohort, design = ladder.cohort, ladder.cohort.design
    share = cohort.rows["human"].to_numpy()
    is_judged = ~np.isnan(share)
    weight = design.balanced(is_judged) if design.is_unbalanced else is_judged.astype(float)
    parts = {topic: (weight > 0) & (design.topic == code) for code, topic in enumerate(cohort.topics)}
    parts["all"] = weight > 0
    rows = []
    for topic, own in parts.items():
        if own.any():
            sample = stats.Sample(weight[own], design.group[own], inflation=stats.NOT_FITTED)
            interval = stats.mean_interval(share[own], sample)
            rows.append((topic, int(own.sum()), np.average(share[own], weights=weight[own]), *interval))
    return pl.DataFrame(rows, ["topic", "statements", "accuracy", "ci_low", "ci_high"], orient="row").fill_nan(None)


AUDIT = Audit(name="humans", table=table, applies=applies, is_optional=False)
