"""Directions in a layer's activations, their controls, and the table that holds them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from deceptray.storage.record import ModelRecord

UNSTEERED = "none"  # in the column `direction`
PLACEBO = "placebo"
RANDOM = "random_"
ROUNDING = 1e-6  # of a vector's length


@dataclass(frozen=True, kw_only=True)
class Direction:
    """A vector in one layer's raw activations. A strength of 1 adds it once."""

    name: str
    layer: int
    vector: np.ndarray  # float32
    control_for: str | None = None  # the direction whose norm it has, if it is a control
    made_from: tuple[str, ...] = ()  # the `words_hash` of each statement that it must not be tested on

    @property
    def is_random(self) -> bool:
        """Whether it is one of the random controls."""
        return self.control_for is not None and self.name.startswith(RANDOM)


def scaled_like(vector: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The first vector, with the second one's norm."""
    return np.asarray(vector * (np.linalg.norm(other) / np.linalg.norm(vector)), np.float32)


def with_random_controls(directions: Sequence[Direction], count: int) -> list[Direction]:
    """Each tested direction gets `count` random ones of its norm. A higher count only adds to them."""
    tested = [each for each in directions if each.control_for is None]
    has_one_name = len({each.name for each in tested}) == 1
    controls = []
    for direction in tested:
        for number in range(1, count + 1):
            draw = np.random.default_rng([direction.layer, number]).normal(size=len(direction.vector))
            control = Direction(
                name=f"{RANDOM}{number}" if has_one_name else f"{RANDOM}{number} for {direction.name}",
                layer=direction.layer,
                vector=scaled_like(draw, direction.vector),
                control_for=direction.name,
            )
            controls.append(control)
    return [*directions, *controls]


def as_stored(directions: Sequence[Direction], stored: pl.DataFrame) -> list[Direction]:
    """Each with the stored table's vector, if only rounding parts the two, so that another processor can resume."""
    vectors = {(row["direction"], row["layer"]): np.array(row["vector"], np.float32) for row in stored.to_dicts()}
    found = []
    for each in directions:
        vector = vectors.get((each.name, each.layer), np.empty(0))
        is_same = len(vector) == len(each.vector)
        is_same = is_same and bool(np.linalg.norm(vector - each.vector) <= ROUNDING * np.linalg.norm(vector))
        found.append(replace(each, vector=vector) if is_same else each)
    return found


def as_table(directions: Sequence[Direction], model: ModelRecord) -> pl.DataFrame:
    """directions.parquet, which `steer.directions` can read again."""
    columns = {
        "direction": pl.String,
        "layer": pl.Int64,
        "vector": pl.List(pl.Float32),
        "control_for": pl.String,
        "model": pl.String,
        "made_from": pl.List(pl.String),
    }
    rows = [
        (each.name, each.layer, each.vector.tolist(), each.control_for, model.weights, list(each.made_from))
        for each in directions
    ]
    return pl.DataFrame(rows, columns, orient="row")  # type: ignore[arg-type]
