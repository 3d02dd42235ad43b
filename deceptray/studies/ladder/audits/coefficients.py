"""What does condition C's second regression weigh?"""

from itertools import product

import numpy as np
import polars as pl

from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """For each topic and input that C used, the coefficient's spread over all splits."""
    coefficients = ladder.selections[ladder.headline].coefficients
    if coefficients is None:
        return pl.DataFrame()
    rows = []
    for (own, topic), (other, from_topic) in product(enumerate(ladder.cohort.topics), repeat=2):
        values = coefficients[:, own, other]
        if not np.nan_to_num(values).any():
            continue
        middle, low, high = np.quantile(values, [0.5, 0.025, 0.975])
        row = {
            "topic": topic,
            "input": "margin" if own == other else "proj",
            "from_topic": from_topic,
            "median": middle,
            "low": low,
            "high": high,
            "share_negative": (values < 0).mean(),
        }
        rows.append(row)
    return pl.DataFrame(rows)


AUDIT = Audit(name="coefficients", table=table, is_optional=False)
