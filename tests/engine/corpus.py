"""The small corpus that the engine's tests run on."""

import pyarrow.parquet as pq

from tests import planted

FRAME = planted.corpus(planted.design(10))


def stored_ids(job):
    return sorted(pq.read_table(job["output"] / "activations")["id"].to_pylist())
