"""Where a run's files wait until they are published. `folder.py` says how they are."""

import hashlib
from typing import NamedTuple

from deceptray.storage.store import Store

UNFINISHED = ".unfinished"
DRAFT_FILE = f"{UNFINISHED}/run.json"


class Written(NamedTuple):
    """A file that waits to be published under `name`."""

    name: str
    size: int
    sha256: str


def sha256_of(data: bytes) -> str:
    """The hash by which run.json and the list of deceptray's own files know a content."""
    return hashlib.sha256(data).hexdigest()


def waiting_place(name: str, sha256: str) -> str:
    """It follows from the content, so two runs at work in one folder cannot overwrite each other's files."""
    return f"{UNFINISHED}/{sha256_of(f'{name} {sha256}'.encode())[:32]}"


def write_waiting(store: Store, name: str, data: bytes) -> Written:
    """Store one of a run's results. Readers see it once the run publishes."""
    sha256 = sha256_of(data)
    return Written(name, store.write(waiting_place(name, sha256), data), sha256)
