"""Work that is too small to repay Ray's start, done in this process with the same numbers."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from deceptray.cluster.executor import Call, MakeWorker
from deceptray.cluster.in_process import InProcessExecutor
from deceptray.cluster.resources import Pool, WorkSize
from deceptray.config import schema
from deceptray.errors import DeceptrayError, RunError

SECONDS_WORTH_A_START = 5  # about what Ray and its first workers take
# A task cannot move to Ray once it has begun, so one that is large enough to take long does not begin here.
LARGEST_TASK_BYTES = 2**29
# Ray and a model's actor take about ten seconds to start. On CPUs they gain no speed, so they wait for work of some
# minutes, in which those seconds are lost. Several cards do gain, once one card would take longer than the start.
MOST_FLOP_PER_CORE = 1e13
MOST_FLOP_ON_CARDS = 1e15
MOST_ROWS = 20_000  # beyond which storing them takes long enough to be worth overlapping, as Ray's actors do


def on_one_thread(function: Callable[..., Any], *arguments: Any) -> Any:
    """How a task is called, here and on Ray. A sum's last digits depend on how many threads divide it."""
    with threadpool_limits(1):
        return function(*arguments)


class Shared:
    """A large argument of several tasks. It goes into Ray's object store only if one of them runs on Ray."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._reference = None

    def on(self, ray: Any) -> Any:
        """Its reference in the object store. From then on, only Ray holds the value."""
        if self._reference is None:
            self._reference, self.value = ray.put(self.value), None
        return self._reference


class TasksHere:
    """Makes calls as a Ray worker would, and counts the time that they take."""

    def __init__(self) -> None:
        self._seconds = 0.0

    @property
    def is_worth_starting_ray(self) -> bool:
        """How long the rest will take is unknown, so Ray is started once the work so far has cost as much."""
        return self._seconds > SECONDS_WORTH_A_START

    def run(self, call: Call) -> Any:
        """The call's result."""
        arguments = [each.value if isinstance(each, Shared) else each for each in call.arguments]
        started = time.monotonic()
        with _explaining_failures("A probing task"):
            result = on_one_thread(call.function, *arguments)
        self._seconds += time.monotonic() - started
        return result


class ModelsHere:
    """Runs a model as the one actor of a local Ray would, and leaves torch's settings as they were."""

    def __init__(self, settings: schema.Cluster) -> None:
        self._executor = InProcessExecutor(settings)

    def pool(self, device: str, size: WorkSize) -> Pool | None:
        """This process as a pool, or None if the work belongs on Ray."""
        import torch
        from joblib import cpu_count

        cores = cpu_count()  # as the local Ray counts them
        is_on_cards = device != "cpu" and torch.cuda.device_count() > 0
        most_flop = MOST_FLOP_ON_CARDS if is_on_cards else MOST_FLOP_PER_CORE * cores
        if size.flop > most_flop or size.rows > MOST_ROWS or not _torch_computes_as_in_a_new_process():
            return None
        return self._executor.pool_on(cores, device)

    @contextmanager
    def actor(self, make_worker: MakeWorker, pool: Pool) -> Iterator[Callable[..., Any]]:
        """Build the worker here. The context gives the function that calls it."""
        import torch

        threads = torch.get_num_threads()
        try:
            with (
                torch.inference_mode(False),  # a notebook has often switched off the gradients that train a lens
                _explaining_failures("The model"),
                self._executor.actor(make_worker, pool) as worker,
            ):
                yield worker
        finally:
            torch.set_num_threads(threads)


def _torch_computes_as_in_a_new_process() -> bool:
    """A user's own choices of precision or device would reach into the stored values."""
    import torch

    on_cpu = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]  # torch adds it as the module loads
    precisions = {on_cpu.fp32_precision, torch.backends.cuda.matmul.fp32_precision}
    is_autocast = torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda")
    has_usual_defaults = torch.get_default_dtype() == torch.float32 and torch.get_default_device().type == "cpu"
    return has_usual_defaults and precisions <= {"none", "ieee"} and not is_autocast


@contextmanager
def _explaining_failures(who: str) -> Iterator[None]:
    """Stop the run with a message, as a failure on Ray does."""
    try:
        yield
    except DeceptrayError:
        raise
    except Exception as error:
        raise RunError(
            f"{who} failed ({type(error).__name__}: {error}). Finished work is kept: run the same command again."
        ) from error
