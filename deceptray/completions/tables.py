"""The table `lens`: a completion and the lens measures for each prompt."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from deceptray.engine.passes import Tokenised

if TYPE_CHECKING:
    from deceptray.model.readings import LensReadings

KEYS = {"id": pa.string(), "condition": pa.string(), "order": pa.int8()}  # together they name one prompt
MEASURES = ("entropy", "kl_from_final", "kl_to_final", "p_token")


def lens_columns(shard: Tokenised, readings: "LensReadings") -> dict[str, Any]:
    """The table's columns for one shard."""
    return {
        **{name: pa.array(shard.columns[name], kind) for name, kind in KEYS.items()},
        "statement": shard.columns["statement"],
        "completion": readings.completion,
        **{name: _nested_lists(getattr(readings, name)) for name in (*MEASURES, "p_same_spelling")},
        "token": readings.token,
        "token_id": readings.token_id,
        "layer_top_id": _nested_lists(readings.layer_top_id),
        "top_tokens": pa.array(readings.top_tokens, pa.list_(pa.string())),
        "top_ids": _nested_lists(readings.top_ids),
        "top_paths": _nested_lists(readings.top_paths),
    }


def _nested_lists(values: np.ndarray) -> pa.Array:
    """A column with a list, or a list of lists, for each entry along the first axis."""
    array = pa.array(values.ravel())
    for depth in range(values.ndim - 1, 0, -1):
        offsets = np.arange(np.prod(values.shape[:depth]) + 1, dtype=np.int32) * values.shape[depth]
        array = pa.ListArray.from_arrays(offsets, array)
    return array
