"""Tasks whose results are kept until the run has finished, so that interrupted probing resumes."""

import io
import zipfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from deceptray.cluster.executor import Call
from deceptray.engine import description
from deceptray.engine.context import Context
from deceptray.engine.progress import track
from deceptray.storage.record import digest

Arrays = dict[str, np.ndarray]
Label = TypeVar("Label", bound=Hashable)


@dataclass(frozen=True)
class Task:
    """One call of a function that gives arrays."""

    function: Callable[..., Arrays]
    arguments: Callable[[], tuple[Any, ...]]  # called only if the task has to run, since it may load a matrix
    identity: str  # a hash of the arguments

    @property
    def checkpoint(self) -> str:
        """The file that holds its result. Two tasks with the same file are the same task."""
        function = f"{self.function.__module__}.{self.function.__qualname__}"
        return f"checkpoints/{digest(function, self.identity, description.code_fingerprint())}.npz"


def run_tasks(
    context: Context, title: str, batches: Mapping[Label, Sequence[Task]], memory: int
) -> Iterator[tuple[Label, Arrays]]:
    """Run all the tasks side by side, and yield each batch's label and result as soon as that batch is done.

    A batch's result is its tasks' arrays, joined in order along the first axis. A task that stands in several batches
    runs once. `memory` is the most bytes that one task needs.
    """
    tasks: dict[str, Task] = {}
    needed_by: dict[str, list[tuple[Label, int]]] = defaultdict(list)
    for label, batch in batches.items():
        for position, task in enumerate(batch):
            tasks[task.checkpoint] = task
            needed_by[task.checkpoint].append((label, position))

    parts: dict[Label, dict[int, Arrays]] = defaultdict(dict)
    for checkpoint, arrays in _results(context, title, tasks, memory):
        for label, position in needed_by[checkpoint]:
            parts[label][position] = arrays
            if len(parts[label]) == len(batches[label]):
                yield label, _joined(parts.pop(label))


def _results(context: Context, title: str, tasks: Mapping[str, Task], memory: int) -> Iterator[tuple[str, Arrays]]:
    """Each task's result: first those that are stored, then the rest as they finish."""
    store = context.checkpoints
    stored = store.sizes("checkpoints") if store else {}
    waiting = {}
    for checkpoint, task in tasks.items():
        arrays = _unpack(store.read(checkpoint)) if store and checkpoint in stored else None
        if arrays is None:
            waiting[checkpoint] = task
        else:
            yield checkpoint, arrays
    if not waiting:
        return
    calls = (Call(checkpoint, task.function, task.arguments()) for checkpoint, task in waiting.items())
    with track(title, len(waiting), "tasks") as advance:
        for checkpoint, arrays in context.executor.map_tasks(calls, memory):
            if store:
                store.write(checkpoint, _pack(arrays))
            advance(1)
            yield checkpoint, arrays


def _joined(parts: Mapping[int, Arrays]) -> Arrays:
    if len(parts) == 1:
        return parts[0]
    return {name: np.concatenate([parts[position][name] for position in sorted(parts)]) for name in parts[0]}


def _pack(arrays: Arrays) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:  # as np.savez, which before numpy 2.2 cannot refuse to pickle
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                np.lib.format.write_array(file, np.asanyarray(array), allow_pickle=False)
    return buffer.getvalue()


def _unpack(data: bytes | None) -> Arrays | None:
    """None for a damaged checkpoint, whose task then runs again."""
    try:
        with np.load(io.BytesIO(data or b"")) as archive:
            return dict(archive)
    except (zipfile.BadZipFile, ValueError, EOFError):
        return None
