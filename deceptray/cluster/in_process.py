"""The executor for `cluster.in_process=true`: everything runs here, one piece after another, and Ray never starts."""

import gc
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from deceptray.cluster.executor import Call, MakeWorker
from deceptray.cluster.placement import device_here
from deceptray.cluster.resources import Pool, WorkSize, plan_pool
from deceptray.config import schema


class InProcessExecutor:
    """Runs the same workers and tasks as Ray does. An error reaches the caller, or a debugger, as it was raised."""

    is_local = True

    def __init__(self, settings: schema.Cluster) -> None:
        self._settings = settings.model_copy(update={"actors": 1})
        self._devices: dict[str, str] = {}  # what each value of model.device has been settled as

    def start_ahead(self) -> None:
        """There is nothing to start."""

    def pool(self, device: str, size: WorkSize | None = None) -> Pool:
        """One copy of the model, with the threads and GPUs that torch has in this process."""
        import torch

        return self.pool_on(torch.get_num_threads(), device)

    def pool_on(self, cores: int, device: str) -> Pool:
        """The same with this many threads."""
        import torch

        this_machine = {"CPU": cores, "GPU": torch.cuda.device_count()}
        if device not in self._devices:
            self._devices[device] = device_here(device, this_machine["GPU"])
        pool = plan_pool(self._settings, self._devices[device], nodes=[this_machine], can_grow=False)
        return replace(pool, is_here=True)

    def spans_nodes(self) -> bool:
        """There is only this machine."""
        return False

    def put(self, value: Any) -> Any:
        """Tasks share this process's memory, so the value stands for itself."""
        return value

    def map_shards(
        self, make_worker: MakeWorker, payloads: Iterable[tuple[str, Any]], pool: Pool
    ) -> Generator[tuple[str, Any], None, None]:
        """Load the model once, and compute the shards in order."""
        with self.actor(make_worker, pool) as worker:
            for name, payload in payloads:
                yield name, worker(name, payload)

    def map_tasks(self, calls: Iterable[Call], memory: int) -> Iterator[tuple[str, Any]]:
        """Make the calls in order."""
        for call in calls:
            yield call.key, call.function(*call.arguments)

    @contextmanager
    def actor(self, make_worker: MakeWorker, pool: Pool) -> Iterator[Callable[..., Any]]:
        """Build the worker here, and give its model's memory back afterwards."""
        held = [make_worker(pool)]  # the caller never holds the worker itself, so emptying this list frees it
        try:
            yield lambda *arguments: held[0](*arguments)
        finally:
            held.clear()
            gc.collect()  # a model's modules refer to each other
            if pool.device == "cuda":
                import torch

                torch.cuda.empty_cache()

    def close(self) -> None:
        """Nothing outlives a call, so there is nothing to stop."""
