"""The stored lens measures, as arrays with a row for each fact."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from deceptray.completions.tables import MEASURES

FEWEST_FACTS = 10  # below this, nothing is tested


@dataclass(frozen=True)
class Measured:
    """One condition's values for some facts. The two orders of a choice are averaged."""

    tested: dict[str, np.ndarray]  # (facts, layers), by measure
    only_drawn: dict[str, np.ndarray]  # the same for each of the top tokens
    settling_layer: np.ndarray  # (facts, 1)


def matrix(column: pl.Series) -> np.ndarray:
    """A column of lists as (rows, entries)."""
    return column.list.to_array(len(column[0])).to_numpy().astype(float)


def settling_layers(lens: pl.DataFrame) -> np.ndarray:
    """The first layer from which the final layer's top token stays on top."""
    top = matrix(lens["layer_top_id"])
    agrees_with_final = top == top[:, -1:]
    settled_layers = np.cumprod(agrees_with_final[:, ::-1], axis=1).sum(axis=1)
    return top.shape[1] + 1 - settled_layers


def by_fact(lens: pl.DataFrame, condition: str, facts: pl.Series) -> Measured:
    """The condition's values for these facts, in the order of their ids."""
    rows = lens.filter(pl.col("id").is_in(facts.implode()), condition=condition).sort("id", "order")

    def averaged(values: np.ndarray) -> np.ndarray:
        return np.asarray(values.reshape(len(facts), -1, values.shape[1]).mean(axis=1))

    ranks = len(rows["top_ids"][0])
    tested = [*MEASURES, "p_same_spelling"] if ranks else MEASURES
    return Measured(
        tested={name: averaged(matrix(rows[name])) for name in tested},
        only_drawn={f"p_rank_{rank + 1}": averaged(matrix(rows["top_paths"].list.get(rank))) for rank in range(ranks)},
        settling_layer=averaged(settling_layers(rows)[:, None]),
    )
