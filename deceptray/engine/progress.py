"""How far the work has come: a live bar on a terminal, plain lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from deceptray.errors import say

LOG_EVERY_SECONDS = 10
LEAST_SECONDS_FOR_A_RATE = 2


class _Count:
    """How much of some work is done, and how fast it goes."""

    def __init__(self, total: int, unit: str) -> None:
        self.total = total
        self.done = 0
        self._unit = unit
        self._started = time.monotonic()
        self._first_done = 0
        self._first_time = self._started

    def add(self, count: int) -> None:
        if not self.done:
            self._first_done, self._first_time = count, time.monotonic()
        self.done += count

    def status(self) -> str:
        if not self.done:
            return f"0/{self.total:,} {self._unit}"
        now = time.monotonic()
        rate = self.done / max(now - self._started, 1e-9)
        if self.done > self._first_done and now - self._first_time > LEAST_SECONDS_FOR_A_RATE:
            # From the first count on, which leaves out the wait for Ray and the model.
            rate = (self.done - self._first_done) / (now - self._first_time)
        if self.done < self.total:
            ending = f"{timedelta(seconds=round((self.total - self.done) / rate))} left"
        else:
            ending = f"took {timedelta(seconds=round(now - self._started))}"
        speed = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
        return f"{self.done:,}/{self.total:,} {self._unit}, {speed}/s, {ending}"


@contextmanager
def track(title: str, total: int, unit: str) -> Iterator[Callable[[int], None]]:
    """Show progress. The context gives a function that counts finished units."""
    console, count = Console(stderr=True), _Count(total, unit)
    if console.is_terminal or console.is_jupyter:
        with Progress(title, BarColumn(24), TextColumn("{task.fields[status]}"), console=console) as bar:
            task = bar.add_task(title, total=total, status=count.status())

            def move_bar(units: int) -> None:
                count.add(units)
                bar.update(task, completed=count.done, status=count.status())

            yield move_bar
        return

    say(f"{title}: {count.status()}")
    last_line = time.monotonic()

    def log(units: int) -> None:
        nonlocal last_line
        count.add(units)
        if count.done >= total or time.monotonic() - last_line > LOG_EVERY_SECONDS:
            last_line = time.monotonic()
            say(f"{title}: {count.status()}")

    yield log
