"""Probing that costs less than starting Ray, done in this process."""

import time
from collections.abc import Callable
from typing import Any

from threadpoolctl import threadpool_limits

from deceptray.cluster.executor import Call
from deceptray.errors import DeceptrayError, RunError

SECONDS_WORTH_A_START = 5  # about what Ray and its first workers take
# A task cannot move to Ray once it has begun, so one that is large enough to take long does not begin here.
LARGEST_TASK_BYTES = 2**29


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
        try:
            return on_one_thread(call.function, *arguments)
        except DeceptrayError:
            raise
        except Exception as error:
            raise RunError(
                f"A probing task failed ({type(error).__name__}: {error}). "
                "Finished work is kept: run the same command again."
            ) from error
        finally:
            self._seconds += time.monotonic() - started
