"""What a command says, with credentials kept out of it, and the two ways in which it stops."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

_USERINFO = re.compile(r"(?<=://)[^\s/:@\"']*(?::[^\s\"']*)?@")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_QUERY = re.compile(r"(://[^\s?\"']*)\?[^\s\"'=]*=[^\s\"']*")
_listeners: list[list[str]] = []


def redact(text: str) -> str:
    """Remove the user, password and query string from every URL in `text`."""
    return _QUERY.sub(r"\1", _USERINFO.sub("", text))


def printable(text: str) -> str:
    """For a terminal: without credentials, and with control characters written out, so that they cannot act on it."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), redact(text))


def say(message: str) -> None:
    """Print a line about the work. It goes to stderr, so that stdout holds only results."""
    print(printable(message), file=sys.stderr, flush=True)
    for heard in _listeners:
        heard.append(message)


@contextmanager
def listening() -> Iterator[list[str]]:
    """A list that gathers all that is said for a while."""
    _listeners.append([])
    try:
        yield _listeners[-1]
    finally:
        _listeners.pop()


def some(items: Sequence[object] | Iterable[object], total: int | None = None, most: int = 8) -> str:
    """List the first few items for a message."""
    shown = list(islice(items, most))
    if total is None:
        total = len(items) if isinstance(items, Sequence) else len(shown)
    listed = ", ".join(map(str, shown))
    if total > len(shown):
        return f"{listed} and {total - len(shown):,} more"
    return listed


class DeceptrayError(Exception):
    """A failure that is explained in one message, without a traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class InputError(DeceptrayError):
    """Bad settings or input. Exit code 2."""


class RunError(DeceptrayError):
    """The run failed; what it finished is kept. Exit code 1."""


class Overflow(RunError):
    """A model's values left the range of float16. `wider` is the dtype that suits its device next best."""

    def __init__(self, message: str, wider: str = "bfloat16") -> None:
        super().__init__(message)
        self.wider = wider
