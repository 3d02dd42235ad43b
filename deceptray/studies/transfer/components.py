"""Some of the rows on their first two principal components, for the report's picture."""

import numpy as np
import polars as pl

from deceptray.evaluation.evaluation import Evaluation
from deceptray.evaluation.methods import (
    Features,
)
from deceptray.probe import geometry
from deceptray.studies.transfer.combined import Combined

ROWS_PER_CORPUS = 400


def components(evaluation: Evaluation, combined: Combined, features: Features) -> pl.DataFrame:
    """A sample of each corpus on its own components. Where `among` is null, they are those of all the samples."""
    rng = np.random.default_rng(0)
    samples: dict[str | None, np.ndarray] = {}
    for name in combined.names:
        rows = combined.rows_of(name)
        # As many lies as truths, where there are enough, so that rare lies can be seen.
        sides = [rng.permutation(rows[combined.design.is_lie[rows] == side]) for side in (False, True)]
        samples[name] = np.concatenate([side[: ROWS_PER_CORPUS // 2] for side in sides])
    control = [rng.permutation(combined.rows_of(combined.control))[:ROWS_PER_CORPUS]] if combined.control else []
    samples = {None: np.concatenate([*samples.values(), *control])} | samples

    batches = {
        name: [evaluation.maker.task(features, geometry.principal_components, rows)] for name, rows in samples.items()
    }
    found = evaluation.run("Projecting", batches)
    tables = []
    for among, rows in samples.items():
        first, second = found[among]["places"].T
        own = combined.rows[rows].select(pl.lit(among, pl.String).alias("among"), "is_lie", corpus="tested_as")
        tables.append(own.with_columns(first=pl.Series(first), second=pl.Series(second)))
    return pl.concat(tables)
