"""One command's use of Ray. The same code serves a laptop and a cluster."""

import logging
import os
import sys
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any

from deceptray.cluster import local
from deceptray.cluster.resources import Pool, plan_pool
from deceptray.config import schema
from deceptray.errors import InputError, RunError
from deceptray.progress import say


class Cluster(ExitStack):
    """Connects on first use, and on leaving stops only what it started."""

    def __init__(self, settings: schema.Cluster) -> None:
        super().__init__()
        self.settings = settings
        self._address = settings.address or os.environ.get("RAY_ADDRESS") or ("auto" if local.in_job() else "local")
        is_running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self.starts_own_ray = self._address == "local" and not is_running

    @cached_property
    def _ray(self) -> Any:
        if self.starts_own_ray:
            self.enter_context(local.local_ray())
        import ray

        if not ray.is_initialized():
            try:
                ray.init(address=self._address, log_to_driver=False, logging_level=logging.ERROR)
            except Exception as error:
                raise RunError(f"cluster.address: cannot join Ray at {self._address}: {error}") from None
            self.callback(ray.shutdown)
        return ray

    def _nodes(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self._ray.nodes() if node["Alive"]]

    def _ceiling(self) -> dict[str, float] | None:
        if self.starts_own_ray:
            return {}
        ceiling: dict[str, float] | None = self._ray._private.state.state.get_max_resources_from_cluster_config()
        return ceiling

    def spans_nodes(self) -> bool:
        nodes = self._nodes()
        here = sum(node.get("CPU", 0) for node in nodes)
        return len(nodes) > 1 or (self._ceiling() or {}).get("CPU", 0) > here

    def pool(self, device: str) -> Pool:
        nodes, ceiling = self._nodes(), self._ceiling()
        if device == "auto" and ceiling is None and not any(node.get("GPU") or node.get("CPU") for node in nodes):
            raise InputError("No worker is up, and the cluster does not say what it can start. Set model.device.")
        pool = plan_pool(self.settings, device, nodes, ceiling)
        if not pool.actors_now:
            say(f"No {'GPU' if pool.gpus else 'CPU'} worker is up yet; waiting for the cluster to start one.")
        return pool

    def put(self, value: Any) -> Any:
        """Share a large value between tasks. Pass the handle as a task's argument."""
        return self._ray.put(value)

    @contextmanager
    def _surviving(self, who: str, advice: str) -> Iterator[None]:
        try:
            yield
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            if isinstance(cause, InputError | RunError):
                raise type(cause)(str(cause)) from None
            if isinstance(error, self._ray.exceptions.RayTaskError) and not isinstance(cause, MemoryError):
                advice = f"\n{error}\n"
            raise RunError(
                f"{who} failed, with cluster.retries={self.settings.retries} ({type(cause).__name__}: "
                f"{str(cause).strip().partition(chr(10))[0][:300]}). {advice} "
                "Finished work is kept: run the same command again."
            ) from error

    def map_shards(
        self, make_worker: Callable[[Pool], Any], payloads: Iterable[tuple[str, Any]], pool: Pool
    ) -> Generator[Any, None, None]:
        """Call `worker(name, payload)` for each shard on a Ray Data actor pool; yield (name, outcome)."""
        with self._surviving("A model actor", "An actor that is killed has usually run out of memory."):
            from deceptray.cluster.actors import map_shards

            yield from map_shards(make_worker, payloads, pool, self.settings.retries)

    def map_tasks(
        self, tasks: Iterable[tuple[Hashable, Callable[..., Any], tuple]], memory: int
    ) -> Iterator[tuple[Any, Any]]:
        """Run each (key, function, arguments) on one core. Tasks are drawn lazily, so their inputs stay bounded."""
        running: dict[Any, Hashable] = {}
        remote = None

        def finished() -> tuple[Any, Any]:
            with self._surviving("A probing task", "A task that is killed has usually run out of memory."):
                (ready,), _ = self._ray.wait(list(running))
                return running.pop(ready), self._ray.get(ready)

        for key, function, arguments in tasks:
            if remote is None:
                # Reserving memory keeps large tasks from all running at once; more than a node has would never run.
                largest = max((node.get("memory", 0) for node in self._nodes() if node.get("CPU")), default=memory)
                reserved = int(min(memory, 0.9 * largest))
                remote = self._ray.remote(num_cpus=1, memory=reserved, max_retries=self.settings.retries)(_call)
            running[remote.remote(function, *arguments)] = key
            if len(running) >= 2 * self._ray.cluster_resources().get("CPU", 0) + 4:
                yield finished()
        while running:
            yield finished()

    @contextmanager
    def actor(self, make_worker: Callable[[Pool], Any], pool: Pool) -> Iterator[Callable[..., Any]]:
        """One restartable actor; yields a function that calls its worker."""
        with self._surviving("The actor", "An actor that is killed has usually run out of memory."):
            from deceptray.cluster.actors import Host

            retries = self.settings.retries
            options = {"num_cpus": pool.cpus, "num_gpus": pool.gpus, "max_restarts": retries}
            host = self._ray.remote(**options, max_task_retries=retries)(Host).remote(pool)
            fetch = partial(self._ray.get, self.put(make_worker))
            try:
                yield lambda *arguments: self._ray.get(host.call.remote(fetch, *arguments))
            finally:
                self._ray.kill(host)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
