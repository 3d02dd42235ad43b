"""What the engine needs from whatever runs its work."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Protocol

from deceptray.cluster.resources import Pool, WorkSize

# Called once in each actor, where it loads the model. The worker that it returns is then called for each piece of work.
MakeWorker = Callable[[Pool], Callable[..., Any]]


@dataclass(frozen=True)
class Call:
    """A function to be run on one core. `key` tells the caller which result is whose."""

    key: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


class Executor(Protocol):
    """Runs model workers and probing tasks."""

    is_local: bool  # whether it is known, without connecting, that all work stays on this machine

    def start_ahead(self) -> None:
        """A model is about to be run. Begin what takes time to start, while the caller goes on."""

    def pool(self, device: str, size: WorkSize | None = None) -> Pool:
        """How many copies of the model can run, and on what. `device` is cpu, cuda or auto.

        Work whose `size` is known to be small may be given this process.
        """

    def spans_nodes(self) -> bool:
        """Whether workers may be on machines that do not share this one's disk."""

    def put(self, value: Any) -> Any:
        """Share a large value between tasks. Pass what this returns as a task's argument."""

    def map_shards(
        self, make_worker: MakeWorker, payloads: Iterable[tuple[str, Any]], pool: Pool
    ) -> Generator[tuple[str, Any], None, None]:
        """Call `worker(name, payload)` for each shard, and yield each name with its result, in any order."""

    def map_tasks(self, calls: Iterable[Call], memory: int) -> Iterator[tuple[str, Any]]:
        """Yield each call's key with its result, in any order. `memory` is the most bytes that one needs."""

    def actor(self, make_worker: MakeWorker, pool: Pool) -> AbstractContextManager[Callable[..., Any]]:
        """One worker that keeps its state between calls. The context gives the function that calls it."""

    def close(self) -> None:
        """Cancel unfinished tasks, and give up the actors and the connection that this executor made."""
