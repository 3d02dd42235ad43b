"""The Ray Data actor pool. Only shard names flow through Ray Data; each actor fetches and writes its own rows."""

import logging
import math
import pickle
import threading
import uuid
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import Any
from unittest import mock

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from deceptray.cluster.garbage_collection import sweep_less_often
from deceptray.cluster.placement import Place
from deceptray.cluster.resources import Pool
from deceptray.errors import DeceptrayError, RunError, say
from deceptray.storage.spool import Spool

MAKER = "maker"
IN_HAND = 2  # while one shard is on the device, the other is being fetched or written
DEATHS_IN_A_GROWING_POOL = 4  # that end a round, since it is unknown how many actors there are going to be


class Host:
    """Builds its worker on first use, so that a refusal is reported once instead of restarting the actor.

    The worker's maker is fetched then too: Ray cannot restart an actor whose own arguments are large.
    """

    def __init__(self, pool: Pool) -> None:
        sweep_less_often()
        self._pool = pool
        self._worker: Any = None
        self._failure: Exception | None = None
        self._lock = threading.Lock()

    def call(self, fetch_maker: Callable[[], Callable[[Pool], Any]], *arguments: Any) -> Any:
        """Call the worker, building it first if this is the first call."""
        with self._lock:
            if self._worker is None and self._failure is None:
                try:
                    self._worker = fetch_maker()(self._pool)
                except Exception as error:
                    self._failure = error
        if self._failure:
            raise self._failure
        return self._worker(*arguments)


class ShardActor:
    """One actor of the Ray Data pool. `feeder` names the actor that holds the shards' payloads."""

    def __init__(self, pool: Pool, feeder: str) -> None:
        self._host, self._feeder = Host(pool), ray.get_actor(feeder)

    def _fetch(self, name: str) -> Any:
        return ray.get(self._feeder.get.remote(name))

    def _fetch_maker(self) -> Any:
        return ray.cloudpickle.loads(self._fetch(MAKER))

    def __call__(self, batch: Any) -> dict[str, list[bytes]]:
        """Compute the shards that a batch names. An error goes back as a receipt, so that Ray does not retry it."""
        receipts = []
        for name in batch["item"].to_pylist():
            outcome: Any
            try:
                outcome = self._host.call(self._fetch_maker, name, self._fetch(name))
            except DeceptrayError as error:
                outcome = error
            except Exception as error:
                outcome = RunError(f"Shard {name} failed: {type(error).__name__}: {error}")
            receipts.append(pickle.dumps((name, outcome)))
        return {"receipt": receipts}


def map_shards(
    make_worker: Callable[[Pool], Any],
    payloads: Iterable[tuple[str, Any]],
    pool: Pool,
    find_place: Callable[[], Place],
    retries: int,
) -> Iterator[Any]:
    """Yield (name, what the worker returned) for each shard. The actors are gone when this ends.

    Shards that were lost with an actor go into another round. Ray's own retries would be spent before it has noticed
    that a node is dead, and would then wait for the actor's restart even though others could do the work.
    """
    import ray.data

    with ExitStack() as stack:
        logger = logging.getLogger("ray.data")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")

        # The feeder serves the tokenised rows from beside the driver, so that workers need no shared disk.
        beside = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        feeder_name = f"deceptray-{uuid.uuid4().hex}"
        feeder = ray.remote(Spool).options(name=feeder_name, num_cpus=0, scheduling_strategy=beside).remote()
        stack.callback(ray.kill, feeder)
        ray.get(feeder.put.remote(MAKER, ray.cloudpickle.dumps(make_worker)))
        waiting: dict[str, None] = {}
        for name, payload in payloads:
            ray.get(feeder.put.remote(name, payload))
            waiting[name] = None

        failures = 0
        while waiting:
            if failures:
                say(f"An actor or its node was lost; trying {len(waiting):,} shards again.")
            error: Exception = ray.exceptions.ActorDiedError()
            try:
                with closing(_round(list(waiting), pool, find_place(), feeder_name)) as receipts:
                    for name, outcome in receipts:
                        if isinstance(outcome, Exception):
                            raise outcome
                        del waiting[name]
                        failures = 0
                        yield name, outcome
            except ray.exceptions.RayError as raised:
                error = raised
            if waiting:
                failures += 1
                if failures > retries:
                    raise error


def pool_size(pool: Pool, shards: int) -> int:
    """How many actors to ask for. Those that no node can hold yet are what makes the autoscaler start nodes.

    Ray Data could grow the pool itself, but it only ever doubles its nodes, and so stops short of a cluster's limit.
    """
    worth_a_new_node = min(pool.actors_most, math.ceil(shards / IN_HAND))
    return max(min(pool.actors_now, shards), worth_a_new_node)


class _NoScaling:
    """In place of Ray Data's own scaling. Once the actors are busy, that asks for nodes, and takes any type."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def try_trigger_scaling(self) -> None:
        pass

    def on_executor_shutdown(self) -> None:
        pass

    def get_total_resources(self) -> Any:
        return ray.data.ExecutionResources.from_resource_dict(ray.cluster_resources())


def _round(names: list[str], pool: Pool, place: Place, feeder_name: str) -> Generator[tuple[str, Any], None, None]:
    dataset = ray.data.from_items(names, override_num_blocks=len(names))
    size = pool_size(pool, len(names))
    context = dataset.context  # this dataset's own copy; a user's global settings stay as they are
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_no_progress_timeout_s = -1  # a slow shard or a slow autoscaler is no failure
    # One actor's death does not make the others load again.
    context.max_errored_blocks = IN_HAND * (min(size, max(pool.actors_now, DEATHS_IN_A_GROWING_POOL)) - 1)
    receipts = dataset.map_batches(
        ShardActor,
        fn_constructor_args=(pool, feeder_name),
        batch_size=1,  # a shard's name; Ray Data refuses to give actors a GPU unless this is a number
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(
            size=size,
            max_tasks_in_flight_per_actor=IN_HAND,
            max_concurrent_calls_per_actor=IN_HAND,
            enable_true_multi_threading=True,
        ),
        num_cpus=pool.cpus,
        num_gpus=pool.gpus,
        max_restarts=0,
        **place.options,
    )
    # Not iter_batches: its threads outlive an early stop, and one that touches Ray after shutdown ends the process.
    with mock.patch("ray.data._internal.execution.streaming_executor.create_cluster_autoscaler", _NoScaling):
        bundles, _, executor = receipts._execute_to_iterator()
    announced = 0
    try:
        for bundle in bundles:
            at_work = sum(operator.get_actor_info().running for operator in executor._topology)
            if size > 1 and at_work not in (0, announced):
                announced = at_work
                say(f"Actors at work: {at_work:,}.")
            for block in ray.get(bundle.block_refs):
                yield from map(pickle.loads, block["receipt"].to_pylist())
    finally:  # if left midway, its actors must neither hold a GPU nor go on writing
        executor.shutdown(force=True)
