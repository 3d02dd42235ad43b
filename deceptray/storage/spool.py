"""Scratch space that keeps a corpus out of memory."""

import pickle
import tempfile
import weakref
from collections.abc import Hashable
from typing import Any


class Spool:
    """Values parked in an unnamed temporary file, so that no transcript outlives the process, even a killed one."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._offsets: dict[Hashable, int] = {}
        weakref.finalize(self, self._file.close)

    def put(self, key: Hashable, value: Any) -> None:
        """Park a value under a key."""
        self._offsets[key] = self._file.seek(0, 2)
        pickle.dump(value, self._file, protocol=5)

    def get(self, key: Hashable) -> Any:
        """A copy of the value under this key."""
        self._file.seek(self._offsets[key])
        return pickle.load(self._file)

    def names(self) -> list[Any]:
        """The keys, in the order in which they were first used."""
        return list(self._offsets)
