"""The permutation test: is a result above what the same probe gives when it is refitted on shuffled labels?"""

import numpy as np
import polars as pl

from deceptray import stats
from deceptray.engine.tasks import Arrays


def p_values(by_condition: Arrays) -> pl.DataFrame:
    """A row for each condition, from what the tasks of `Evaluation.on_shuffled_labels` give."""
    rows = []
    for condition, accuracies in by_condition.items():
        observed, null = accuracies[0], accuracies[1:]
        low, high = np.quantile(null, [0.025, 0.975])
        row = {
            "condition": condition,
            "observed": observed,
            "null_mean": null.mean(),
            "null_low": low,
            "null_high": high,
            "permutations": len(null),
            "p": float(stats.permutation_p(observed, null)),
            "null_accuracies": null.tolist(),
        }
        rows.append(row)
    return pl.DataFrame(rows)
