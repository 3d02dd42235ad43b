"""The default executor. The same code serves a laptop and a cluster."""

import copy
import logging
import os
import sys
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

from deceptray.cluster import local
from deceptray.cluster.before_ray import LARGEST_TASK_BYTES, ModelsHere, Shared, TasksHere, on_one_thread
from deceptray.cluster.executor import Call, MakeWorker
from deceptray.cluster.placement import Cluster
from deceptray.cluster.resources import Pool, WorkSize, any_has, plan_pool
from deceptray.config import schema
from deceptray.errors import InputError, RunError

# Tasks are submitted only this far ahead of the cores, so that their inputs do not pile up in memory.
TASKS_PER_CORE = 2
SPARE_TASKS = 4
SECONDS_BETWEEN_CHECKS = 5  # that the nodes to which tasks are tied are still there
MOST_OF_A_NODE = 0.9  # a task that reserved more memory than a node has would never run


class RayExecutor:
    """Connects to Ray when there is work for it. Closing disconnects, unless the user had connected."""

    def __init__(self, settings: schema.Cluster) -> None:
        self._settings = settings
        self._address = settings.address or os.environ.get("RAY_ADDRESS") or ("auto" if local.in_job() else "local")
        self._was_connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
        self.is_local = self._address == "local" and not self._was_connected
        self._started = ExitStack()
        self._unfinished: set[Any] = set()  # references to the tasks that have been submitted
        self._devices: dict[str, str] = {}  # what each value of model.device has been settled as
        may_skip_ray = self.is_local and settings.in_process == "auto"
        self._tasks_here = TasksHere() if may_skip_ray else None  # until this executor connects
        self._may_run_models_here = may_skip_ray and settings.actors == "auto"
        self._models_here = ModelsHere(settings)

    @cached_property
    def _local_ray(self) -> local.LocalRay:
        kept = local.kept_ray()
        self._started.callback(kept.note_surroundings)
        return kept

    def start_ahead(self) -> None:
        """Have the local Ray start, without waiting for it, unless the work may turn out not to need it."""
        if self.is_local and not self._may_run_models_here:
            _ = self._local_ray

    @cached_property
    def _ray(self) -> Any:
        self._tasks_here = None
        if self.is_local:
            self._started.enter_context(self._local_ray.connected())
        import ray

        if not ray.is_initialized():
            try:
                ray.init(address=self._address, log_to_driver=False, logging_level=logging.ERROR)
            except Exception as error:
                raise RunError(f"cluster.address: cannot join Ray at {self._address}: {error}") from None
            self._started.callback(ray.shutdown)
        return ray

    @cached_property
    def _cluster(self) -> Cluster:
        ray = self._ray
        # A `ray.init()` that started a Ray, and did not join one, made this process the parent of its only node.
        node = ray._private.worker.global_worker.node  # which Ray Client lacks
        is_users_own = self._was_connected and node is not None and node.is_head()
        return Cluster(ray, self._settings, is_this_machine=self.is_local or is_users_own)

    def close(self) -> None:
        """After an error or Ctrl-C, tasks would otherwise keep running on a Ray that is the user's own."""
        with self._started:
            while self._unfinished and not self.is_local:
                self._ray.cancel(self._unfinished.pop(), force=True)

    def spans_nodes(self) -> bool:
        """Whether the cluster has several nodes, or is going to."""
        if self.is_local:
            return False
        nodes = self._cluster.nodes()
        has_no_worker = not any(node.get("CPU") or node.get("GPU") for node in nodes)
        return len(nodes) > 1 or has_no_worker or self._cluster.autoscaler() is not None

    def pool(self, device: str, size: WorkSize | None = None) -> Pool:
        """The actors that fit on the nodes that are up, or this process. If no actor fits, this waits for a node."""
        if size and self._may_run_models_here and (here := self._models_here.pool(device, size)):
            return here
        cluster = self._cluster
        if device not in self._devices:
            self._devices[device] = cluster.device_for(device)
        device = self._devices[device]
        cluster.require_node(device)
        # Without an autoscaler, asking for more actors than fit means that more nodes are going to be added.
        expects_nodes = self._settings.actors != "auto" and not cluster.is_this_machine
        can_grow = expects_nodes or cluster.autoscaler() is not None
        if device == "cpu" and not cluster.cpu_work_can_grow():
            can_grow = False
        needs = cluster.needs(device)
        fitting = [node for node in cluster.nodes() if any_has([node], needs)]
        return plan_pool(self._settings, device, fitting, can_grow)

    def put(self, value: Any) -> Shared:
        """The value will be placed in Ray's object store once, however many tasks take it."""
        return Shared(value)

    @contextmanager
    def _explaining_failures(self, who: str) -> Iterator[None]:
        """Turn Ray's errors into deceptray's."""
        try:
            yield
        except self._ray.exceptions.RayError as error:
            cause = getattr(error, "cause", None) or error
            if isinstance(cause, InputError | RunError):
                raise copy.copy(cause) from None  # without the traceback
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
        """Spread the shards over a Ray Data actor pool. A single shard is not worth the seconds that a pool takes."""
        payloads = iter(payloads)
        first_two = list(islice(payloads, 2))
        if pool.is_here or len(first_two) == 1:
            with self.actor(make_worker, pool) as worker:
                for name, payload in chain(first_two, payloads):
                    yield name, worker(name, payload)
            return
        with self._explaining_failures("A model actor"):
            from deceptray.cluster.actors import map_shards

            find_place = partial(self._cluster.place, pool.device)
            yield from map_shards(make_worker, chain(first_two, payloads), pool, find_place, self._settings.retries)

    def map_tasks(self, calls: Iterable[Call], memory: int) -> Iterator[tuple[str, Any]]:
        """Run each call as a Ray Task on one core. Small ones run here for as long as that is quicker."""
        calls = iter(calls)
        for call in calls:
            if self._tasks_here and self._is_quicker_here(self._tasks_here, memory):
                yield call.key, self._tasks_here.run(call)
            else:
                yield from self._map_on_ray(chain([call], calls), memory)  # which takes all that are left

    def _is_quicker_here(self, here: TasksHere, memory: int) -> bool:
        if memory > LARGEST_TASK_BYTES:
            return False
        if not here.is_worth_starting_ray:
            return True
        return self._local_ray.is_starting()  # the first time, this begins its start

    def _map_on_ray(self, calls: Iterable[Call], memory: int) -> Iterator[tuple[str, Any]]:
        cluster = self._cluster
        place = cluster.place("cpu")
        nodes = [node for node in cluster.nodes() if any_has([node], {"CPU": 1, **place.resources})]
        largest_node = max((node.get("memory", 0) for node in nodes), default=memory)
        reserved = int(min(memory, MOST_OF_A_NODE * largest_node))  # keeps large tasks from all running at once
        remote = self._ray.remote(num_cpus=1, memory=reserved, max_retries=self._settings.retries)(on_one_thread)
        running: dict[Any, Call] = {}

        def submit(call: Call) -> None:
            arguments = [each.on(self._ray) if isinstance(each, Shared) else each for each in call.arguments]
            task = remote.options(**place.options).remote(call.function, *arguments)
            self._unfinished.add(task)
            running[task] = call

        def next_finished() -> tuple[str, Any]:
            nonlocal place
            with self._explaining_failures("A probing task"):
                while not (finished := self._ray.wait(list(running), timeout=SECONDS_BETWEEN_CHECKS)[0]):
                    if place.node_ids and place.node_ids.isdisjoint(cluster.node_ids()):  # they would wait for ever
                        place = cluster.place("cpu")
                        for task in list(running):
                            self._ray.cancel(task)
                            self._unfinished.discard(task)
                            submit(running.pop(task))
                self._unfinished.discard(finished[0])
                return running.pop(finished[0]).key, self._ray.get(finished[0])

        def most_at_once() -> float:
            if place.node_ids:  # the older autoscaler knows nothing of labels, so no task may be left waiting
                return sum(min(node["CPU"], node.get("memory", 0) // max(1, reserved)) for node in nodes)
            return float(TASKS_PER_CORE * self._ray.cluster_resources().get("CPU", 0) + SPARE_TASKS)

        for call in calls:
            submit(call)
            if len(running) >= most_at_once():
                yield next_finished()
        while running:
            yield next_finished()

    def actor(self, make_worker: MakeWorker, pool: Pool) -> AbstractContextManager[Callable[..., Any]]:
        """One worker, in this process if the pool is. Otherwise it is a Ray actor, which is restarted if it dies."""
        return self._models_here.actor(make_worker, pool) if pool.is_here else self._actor_on_ray(make_worker, pool)

    @contextmanager
    def _actor_on_ray(self, make_worker: MakeWorker, pool: Pool) -> Iterator[Callable[..., Any]]:
        with self._explaining_failures("The actor"):
            from deceptray.cluster.actors import Host

            retries = self._settings.retries
            as_actor = self._ray.remote(
                num_cpus=pool.cpus, num_gpus=pool.gpus, max_restarts=retries, max_task_retries=retries
            )
            host = as_actor(Host).options(**self._cluster.place(pool.device).options).remote(pool)
            fetch_maker = partial(self._ray.get, self._ray.put(make_worker))
            try:
                yield lambda *arguments: self._ray.get(host.call.remote(fetch_maker, *arguments))
            finally:
                self._ray.kill(host)
