"""Do activations beat words, length, the prompt alone, or a model that is asked?"""

from typing import Any

import numpy as np
import polars as pl

from deceptray import calibrated, stats
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.outcomes import Outcome


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """The headline against each baseline, in each condition that both have."""
    rows = []
    for baseline in ladder.baselines:
        rows += [paired_difference(ours, baseline) for ours in ladder.answers if ours.condition == baseline.condition]
    if not rows:
        return pl.DataFrame()
    corrected = stats.holm([row["p"] for row in rows])
    return pl.DataFrame(rows).with_columns(p_holm=pl.Series(corrected)).fill_nan(None)


def _item_keys(outcome: Outcome) -> np.ndarray:
    if outcome.other is None:
        return outcome.row
    return np.asarray(outcome.row * len(outcome.cohort.rows) + outcome.other)


def paired_difference(ours: Outcome, theirs: Outcome) -> dict[str, Any]:
    """On the items that both answered, each from its median seed."""
    _, our_items, their_items = np.intersect1d(_item_keys(ours), _item_keys(theirs), return_indices=True)
    our_hits = ours.hit[ours.median_seed(), our_items]
    their_hits = theirs.hit[theirs.median_seed(), their_items]
    weight = ours.headline_weight[our_items]
    difference = float(np.average(our_hits.astype(float) - their_hits, weights=weight))
    gains = ours.hit[:, our_items].astype(float) - theirs.hit[:, their_items]
    test = calibrated.paired_difference(difference, gains, ours.sample.only(our_items))
    return {
        "features": ours.method.features,
        "baseline": theirs.method.features,
        "condition": ours.condition,
        "accuracy": np.average(our_hits, weights=weight),
        "baseline_accuracy": np.average(their_hits, weights=weight),
        "difference": difference,
        "ci_low": test.low,
        "ci_high": test.high,
        "p": test.p,
    }


AUDIT = Audit(name="baselines", table=table, is_optional=False)
