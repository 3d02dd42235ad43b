"""What runs beside the model: load it once, then compute and write shard after shard."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from deceptray.cluster.resources import Pool
from deceptray.engine.passes import Tables, Tokenised
from deceptray.model.identity import ModelSpec
from deceptray.storage.store import Store

if TYPE_CHECKING:
    from deceptray.model.model import Model


@dataclass(frozen=True, kw_only=True)
class ModelToLoad:
    """Which model a worker needs, and how much of it."""

    spec: ModelSpec
    dtype: str
    with_head: bool
    depth: int | None = None  # how many blocks, unless it is all of them
    lens_bytes: int = 0  # the memory to leave for a tuned lens, or for training one
    trains_lens: bool = False
    expected_rows: int = 0  # about how much this worker will get, which decides whether compiling pays
    expected_tokens: int = 0

    def load(self, pool: Pool) -> "Model":
        """Load it onto the device and cores that this actor has."""
        import torch

        from deceptray.model.loading import load
        from deceptray.model.model import Model
        from deceptray.model.runner import Runner, use_faster_products

        threads = max(1, pool.cpus)
        torch.set_num_threads(threads)
        network = load(self.spec, self.dtype, pool.device, self.depth, self.with_head, pool.gpus or 1, self.lens_bytes)
        if not self.trains_lens:
            use_faster_products(network, self.with_head)
        runner = Runner(
            network,
            threads=threads,
            expected_rows=self.expected_rows,
            expected_tokens=self.expected_tokens,
            is_silent=True,
        )
        return Model.of_runner(self.spec, runner, self.with_head)


@dataclass(frozen=True)
class Receipt:
    """What a worker reports for one shard. The values themselves go straight to storage."""

    seconds: float  # on the device
    notices: list[str]


class ShardWorker:
    """Computes a shard and writes its files.

    Two threads call one worker. A `Model` gives the device to one call at a time, so one shard is made into tables and
    written while the next has the device.
    """

    def __init__(
        self,
        load: Callable[[Pool], Any],
        compute: Callable[[Any, Tokenised], Tables],
        store: Store,
        folders: list[str],
        pool: Pool,
    ) -> None:
        self._model = load(pool)
        self._compute, self._store, self._folders = compute, store, folders

    def __call__(self, name: str, shard: Tokenised) -> Receipt:
        """Store the shard of this name."""
        names = {**dict.fromkeys(self._folders, name), **shard.other_shards}
        files = {folder: f"{folder}/{own}.parquet" for folder, own in names.items()}
        # A retry may be handed a shard whose first try was written but never reported.
        if not all(self._store.row_count(file) == shard.rows for file in files.values()):
            for folder, table in self._compute(self._model, shard).items():
                self._store.write_table(files[folder], table)
        runner = getattr(self._model, "runner", self._model)  # a judge keeps its own time
        return Receipt(seconds=runner.take_seconds(), notices=list(runner.notices))
