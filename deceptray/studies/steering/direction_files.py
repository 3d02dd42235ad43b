"""A user's own directions, from the Parquet file that `steer.directions` names."""

import io
from typing import Any

import numpy as np
import polars as pl

from deceptray.corpora.columns import Column, locate
from deceptray.engine.run import Run
from deceptray.errors import InputError, some
from deceptray.storage.record import ModelRecord
from deceptray.studies.steering.directions import RANDOM, UNSTEERED, Direction

KEY = "steer.directions"
REQUIRED = ("direction", "layer", "vector")
OPTIONAL = ("control_for", "model", "made_from")  # as in a steering run's own directions.parquet


def directions_in_file(run: Run, url: str, model: ModelRecord) -> list[Direction]:
    """The file's directions. An earlier run's random controls are left out, since they are drawn again."""
    data = run.read_file(url, KEY) if url.lower().endswith((".parquet", ".pq")) else None
    if data is None:
        raise InputError(f"{KEY}: {url} should be a Parquet file with the columns {', '.join(REQUIRED)}.")
    try:
        table = pl.read_parquet(io.BytesIO(data))
    except (pl.exceptions.PolarsError, OSError) as error:
        raise InputError(f"{KEY}: {url} cannot be read as Parquet ({error}).") from None
    places = locate(table.columns, {role: Column((role,), KEY) for role in (*REQUIRED, *OPTIONAL)}, url)
    if lacking := [role for role in REQUIRED if role not in places]:
        raise InputError(f"{KEY}: {url} has no column {' and no '.join(lacking)}. It has {some(table.columns)}.")

    directions: dict[tuple[str, int], Direction] = {}
    for number, values in enumerate(table.iter_rows(), 1):
        if all(value is None for value in values):
            continue
        where = f"{KEY}: {url}, row {number}"
        direction = _checked({role: values[index] for role, index in places.items()}, model, where)
        if (direction.name, direction.layer) in directions:
            raise InputError(f"{where}: {direction.name!r} is given twice for layer {direction.layer}.")
        directions[direction.name, direction.layer] = direction
    found = [each for each in directions.values() if not each.is_random]
    tested = {(each.name, each.layer) for each in found if each.control_for is None}
    if not tested:
        raise InputError(f"{KEY}: {url} holds no direction to test.")
    for each in found:
        if each.control_for is not None and (each.control_for, each.layer) not in tested:
            raise InputError(f"{KEY}: {each.name!r} is a control for {each.control_for!r}, which its layer lacks.")
    return found


def _checked(row: dict[str, Any], model: ModelRecord, where: str) -> Direction:
    name = "" if row["direction"] is None else str(row["direction"]).strip()
    is_reserved = name == UNSTEERED or (name.startswith(RANDOM) and not row.get("control_for"))
    if not name or is_reserved:
        raise InputError(f"{where}: the direction needs a name other than `{UNSTEERED}` or `{RANDOM}…`.")
    if row.get("model") not in (None, model.weights, model.name):
        raise InputError(f"{where}: was made for another model ({row['model']}), not for {model.full_name}.")
    layer = str(row["layer"]).strip().removesuffix(".0")
    if not layer.isdecimal() or int(layer) > model.blocks:
        raise InputError(f"{where}: {model.name} has layers 0 to {model.blocks}, not {row['layer']}.")
    try:
        vector = np.array(row["vector"], np.float32)
    except (ValueError, TypeError):
        raise InputError(f"{where}: `vector` should be a list of numbers.") from None
    if vector.shape != (model.width,):
        raise InputError(f"{where}: the vector has a width of {vector.size:,}, and {model.name} of {model.width:,}.")
    if not np.isfinite(vector).all() or not vector.any():
        raise InputError(f"{where}: the vector is all zeros, or holds a missing or infinite value.")
    made_from = tuple(row.get("made_from") or ())
    return Direction(
        name=name, layer=int(layer), vector=vector, control_for=row.get("control_for"), made_from=made_from
    )
