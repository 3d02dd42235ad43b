"""Is the result above what shuffled labels give?"""

import numpy as np
import polars as pl

from deceptray import stats
from deceptray.corpora.labels import ALL_TOPICS
from deceptray.engine.tasks import Arrays
from deceptray.probe import tasks
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.selection import Selection


def shuffles(ladder: FittedLadder) -> Batches:
    """The true labels, and then each shuffle."""
    count = 1 + ladder.run.settings.audits.permutations
    return {"accuracies": ladder.maker.trials(ladder.vectors, tasks.permute, ladder.recipe, count)}


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """A row for each condition."""
    return p_values(found["accuracies"])


def p_values(by_condition: Arrays) -> pl.DataFrame:
    """From what `tasks.permute` gives."""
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


def with_p_values(results: pl.DataFrame, tested: Selection, tests: pl.DataFrame | None) -> pl.DataFrame:
    """The results with a column `p`, which is filled in the rows for all topics of the probe that was tested.

    The test refits one fixed probe. If `tested` chose among several, that is another method, and `p` stays empty.
    """
    p = pl.lit(None, pl.Float64)
    if tests is not None and len(tested.candidates) == 1:
        of_condition = pl.col("condition").replace_strict(tests["condition"], tests["p"])
        p = pl.when(features=tested.method.features, kind=tested.method.kind, topic=ALL_TOPICS).then(of_condition)
    return results.with_columns(p=p)


AUDIT = Audit(name="permutation", tasks=shuffles, table=table)
