"""Do activations beat words, length, the prompt alone, or a model that is asked?"""

from typing import Any

import numpy as np
import polars as pl

from deceptray import stats
from deceptray.evaluation.outcomes import Outcome, paired_test
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """The headline against each baseline, in each condition that both have."""
    rows = []
    for baseline in ladder.baselines:
        rows += [paired_difference(ours, baseline) for ours in ladder.answers if ours.condition == baseline.condition]
    if not rows:
        return pl.DataFrame()
    corrected = stats.holm([row["p"] for row in rows])
    return pl.DataFrame(rows).with_columns(p_holm=pl.Series(corrected)).fill_nan(None)


def paired_difference(ours: Outcome, theirs: Outcome) -> dict[str, Any]:
    """Both answer the same items. A model that is asked has no folds, so its answers stand for every seed's."""
    test = paired_test(ours.hit, np.broadcast_to(theirs.hit, ours.hit.shape), ours.sample)
    return {
        "features": ours.method.features,
        "baseline": theirs.method.features,
        "condition": ours.condition,
        "accuracy": test.accuracy,
        "baseline_accuracy": test.against,
        "difference": test.difference,
        "ci_low": test.low,
        "ci_high": test.high,
        "p": test.p,
    }


AUDIT = Audit(name="baselines", table=table, is_optional=False)
