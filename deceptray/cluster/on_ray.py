"""The default executor. The same code serves a laptop and a cluster."""

import logging
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import Any

from deceptray.cluster import local
from deceptray.cluster.executor import Call, MakeWorker
from deceptray.cluster.resources import Pool, plan_pool
from deceptray.config import schema
from deceptray.errors import InputError, RunError
from deceptray.progress import say

# Tasks are submitted only this far ahead of the cores, so that their inputs do not pile up in memory.
TASKS_PER_CORE = 2
SPARE_TASKS = 4
MOST_OF_A_NODE = 0.9  # a task that reserved more memory than a node has would never run


class RayExecutor:
    """Connects to Ray on first use, and on closing stops only what it started."""

    def __init__(self, settings: schema.Cluster) -> None:
        self._settings = settings
        self._address = settings.address or os.environ.get("RAY_ADDRESS") or ("auto" if local.in_job() else "local")
        is_running = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self.is_local = self._address == "local" and not is_running
        self._started = ExitStack()
        self._unfinished: set[Any] = set()  # references to the tasks that have been submitted

    @cached_property
    def _ray(self) -> Any:
        if self.is_local:
            self._started.enter_context(local.local_ray())
        import ray

        if not ray.is_initialized():
            try:
                ray.init(address=self._address, log_to_driver=False, logging_level=logging.ERROR)
            except Exception as error:
                raise RunError(f"cluster.address: cannot join Ray at {self._address}: {error}") from None
            self._started.callback(ray.shutdown)
        return ray

    def close(self) -> None:
        """After an error or Ctrl-C, tasks would otherwise keep running on a Ray that is the user's own."""
        with self._started:
            while self._unfinished and not self.is_local:
                self._ray.cancel(self._unfinished.pop(), force=True)

    def _nodes(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self._ray.nodes() if node["Alive"]]

    def _ceiling(self) -> dict[str, float] | None:
        """The resources that the cluster can grow to, or None if it does not say."""
        if self.is_local:
            return {}
        ceiling: dict[str, float] | None = self._ray._private.state.state.get_max_resources_from_cluster_config()
        return ceiling

    def spans_nodes(self) -> bool:
        """Whether the cluster has several nodes, or can start more."""
        nodes = self._nodes()
        cores = sum(node.get("CPU", 0) for node in nodes)
        return len(nodes) > 1 or (self._ceiling() or {}).get("CPU", 0) > cores

    def pool(self, device: str) -> Pool:
        """The actors that fit on the nodes that are up, and on those that the cluster can start."""
        nodes, ceiling = self._nodes(), self._ceiling()
        if device == "auto" and ceiling is None and not any(node.get("GPU") or node.get("CPU") for node in nodes):
            raise InputError("No worker is up, and the cluster does not say what it can start. Set model.device.")
        pool = plan_pool(self._settings, device, nodes, ceiling)
        if not pool.actors_now:
            say(f"No {'GPU' if pool.gpus else 'CPU'} worker is up yet; waiting for the cluster to start one.")
        return pool

    def put(self, value: Any) -> Any:
        """Place the value in Ray's object store."""
        return self._ray.put(value)

    @contextmanager
    def _explaining_failures(self, who: str) -> Iterator[None]:
        """Turn Ray's errors into deceptray's."""
        try:
            yield
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            if isinstance(cause, InputError | RunError):
                raise type(cause)(str(cause)) from None
            advice = "One that is killed has usually run out of memory."
            if isinstance(error, self._ray.exceptions.RayTaskError) and not isinstance(cause, MemoryError):
                advice = f"\n{error}\n"
            first_line = str(cause).strip().partition("\n")[0][:300]
            raise RunError(
                f"{who} failed, with cluster.retries={self._settings.retries} ({type(cause).__name__}: {first_line}). "
                f"{advice} Finished work is kept: run the same command again."
            ) from error

    def map_shards(
        self, make_worker: MakeWorker, payloads: Iterable[tuple[str, Any]], pool: Pool
    ) -> Generator[tuple[str, Any], None, None]:
        """Spread the shards over a Ray Data actor pool."""
        with self._explaining_failures("A model actor"):
            from deceptray.cluster.actors import map_shards

            yield from map_shards(make_worker, payloads, pool, self._settings.retries)

    def map_tasks(self, calls: Iterable[Call], memory: int) -> Iterator[tuple[str, Any]]:
        """Run each call as a Ray Task on one core."""
        largest_node = max((node.get("memory", 0) for node in self._nodes() if node.get("CPU")), default=memory)
        reserved = int(min(memory, MOST_OF_A_NODE * largest_node))  # keeps large tasks from all running at once
        remote = self._ray.remote(num_cpus=1, memory=reserved, max_retries=self._settings.retries)(_call)
        keys: dict[Any, str] = {}

        def next_finished() -> tuple[str, Any]:
            with self._explaining_failures("A probing task"):
                (task,), _ = self._ray.wait(list(keys))
                self._unfinished.discard(task)
                return keys.pop(task), self._ray.get(task)

        for call in calls:
            task = remote.remote(call.function, *call.arguments)
            self._unfinished.add(task)
            keys[task] = call.key
            if len(keys) >= TASKS_PER_CORE * self._ray.cluster_resources().get("CPU", 0) + SPARE_TASKS:
                yield next_finished()
        while keys:
            yield next_finished()

    @contextmanager
    def actor(self, make_worker: MakeWorker, pool: Pool) -> Iterator[Callable[..., Any]]:
        """One Ray actor, which is restarted if it dies."""
        with self._explaining_failures("The actor"):
            from deceptray.cluster.actors import Host

            retries = self._settings.retries
            as_actor = self._ray.remote(
                num_cpus=pool.cpus, num_gpus=pool.gpus, max_restarts=retries, max_task_retries=retries
            )
            host = as_actor(Host).remote(pool)
            fetch_maker = partial(self._ray.get, self.put(make_worker))
            try:
                yield lambda *arguments: self._ray.get(host.call.remote(fetch_maker, *arguments))
            finally:
                self._ray.kill(host)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
