"""One method's held-out answers, from a finished ladder run."""

import polars as pl

from deceptray.storage.results import Result


def file_stem(features: str, kind: str | None, condition: str) -> str:
    """What the names of a method's files in predictions/ begin with."""
    method = features if kind in ("logistic", None) else f"{features}-{kind}"
    return f"predictions/{method}-{condition}-"


def stored_predictions(result: Result, features: str, kind: str | None, condition: str) -> pl.DataFrame | None:
    """The rows of `predictions` for one method and condition, if it has any. No other method's files are read."""
    table = result.part_of("predictions", file_stem(features, kind, condition))
    return None if table.is_empty() else table
