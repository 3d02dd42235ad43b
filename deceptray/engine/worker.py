"""What runs beside the model: load it once, then compute and write shard after shard."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from deceptray.cluster.resources import Pool
from deceptray.model.identity import ModelSpec
from deceptray.storage.store import Store, vector_column

if TYPE_CHECKING:
    from torch import Tensor

    from deceptray.model.network import Network


@dataclass(frozen=True, kw_only=True)
class Job:
    """What a worker is told once, for all its shards."""

    spec: ModelSpec
    dtype: str
    store: Store
    layers: list[int]
    folders: list[str]
    expected_rows: int  # about how much this worker will get, which decides whether compiling pays
    expected_tokens: int


@dataclass(frozen=True, kw_only=True)
class Payload:
    """What a worker is given for one shard. A stage adds the fields that it needs in a subclass."""

    tokens: list[np.ndarray]  # for each row that is to be stored
    too_long: list[tuple[str, int]] = field(default_factory=list)  # the id and row of each text that was cut or skipped


@dataclass(frozen=True)
class Receipt:
    """What a worker reports for one shard. The values themselves go straight to storage."""

    seconds: float  # on the device
    notices: list[str]


class ShardWorker:
    """Computes a shard and writes its files.

    `compute(payload)` runs the model, and `to_tables(payload, computed)` makes a table for each of the job's folders.
    Two threads call one worker, so that one shard is made into tables and written while the next has the device.
    """

    def __init__(
        self,
        job: Job,
        network: "Network",
        compute: Callable[[Any], Any],
        to_tables: Callable[[Any, Any], Mapping[str, pa.Table]],
    ) -> None:
        import torch

        self._job = job
        self._network = network
        self._compute = compute
        self._to_tables = to_tables
        self._device_lock = threading.Lock()
        self._threads = torch.get_num_threads()

    def __call__(self, name: str, payload: Payload) -> Receipt:
        """Store the shard of this name."""
        import torch

        from deceptray.model.quiet import quiet_transformers

        store = self._job.store
        files = {folder: f"{folder}/{name}.parquet" for folder in self._job.folders}
        # A retry may be handed a shard whose first try was written but never reported.
        if all(store.row_count(file) == len(payload.tokens) for file in files.values()):
            return Receipt(seconds=0, notices=list(self._network.notices))
        with self._device_lock, quiet_transformers():
            torch.set_num_threads(self._threads)  # a setting of each thread
            started = time.perf_counter()
            computed = self._compute(payload)
            seconds = time.perf_counter() - started
        for folder, table in self._to_tables(payload, computed).items():
            store.write_table(files[folder], table)
        return Receipt(seconds=seconds, notices=list(self._network.notices))


def load_network(
    spec: ModelSpec, dtype: str, pool: Pool, depth: int | None = None, with_head: bool = False, training_bytes: int = 0
) -> "Network":
    """Load the model's first `depth` blocks, or all of them, onto the device and cores that this actor has."""
    import torch

    from deceptray.model.loading import load

    torch.set_num_threads(max(1, pool.cpus))
    return load(
        spec, dtype, pool.device, depth=depth, with_head=with_head, gpus=pool.gpus or 1, lens_bytes=training_bytes
    )


def activation_table(
    keys: Mapping[str, pa.Array], tokens: Sequence[np.ndarray], layers: Sequence[int], vectors: "Tensor"
) -> pa.Table:
    """A shard of the `activations` table. `vectors` is (rows, layers, width)."""
    columns = dict(keys)
    columns["n_tokens"] = pa.array([len(text) for text in tokens], pa.int32())
    for index, layer in enumerate(layers):
        columns[f"layer_{layer}"] = vector_column(vectors[:, index].numpy())
    return pa.table(columns)
