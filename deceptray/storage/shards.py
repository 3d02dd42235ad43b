"""The files that hold a stage's shards."""

import re

from deceptray.storage.places import UNFINISHED
from deceptray.storage.record import Shard, StageRecord, digest
from deceptray.storage.store import Store

# No user names a file like this, so the name alone shows that deceptray wrote it.
_SHARD_FILE = re.compile(r".+/[0-9a-f]{6}-\d{6,}-[0-9a-f]{16}-[0-9a-f]{8}\.parquet")


def shard_name(shard: Shard, position: int, maker: str) -> str:
    """A name that holds all that the shard's values depend on, so that no other run's shard can pass for it.

    `position` counts the shards of one source, and `maker` is a hash of the model and the settings.
    """
    return f"{digest(shard.source)[:6]}-{position:06d}-{shard.digest}-{maker[:8]}"


def is_shard(name: str) -> bool:
    """Whether a file has a shard's name."""
    return _SHARD_FILE.fullmatch(name) is not None


def find_shards(store: Store, folder: str) -> dict[str, tuple[str, int]]:
    """Where each of a folder's files is, and its size. A new shard waits elsewhere while it replaces older results."""
    waiting = store.sizes(f"{UNFINISHED}/{folder}")  # first, so that a file that is being moved is seen at least once
    sizes = store.sizes(folder) | waiting
    return {place.removeprefix(f"{UNFINISHED}/"): (place, size) for place, size in sizes.items()}


def whole_shards(store: Store, stage: StageRecord) -> dict[str, list[int]]:
    """The sizes of the files of each planned shard that is stored and undamaged, by the shard's name."""
    stored: dict[str, tuple[str, int]] = {}
    for folder in stage.folders:
        stored |= find_shards(store, folder)
    whole = {}
    for shard in stage.shards:
        files = [stored.get(shard.file_in(folder), ("", 0)) for folder in stage.folders]
        sizes = [size for _, size in files]
        if not all(sizes):
            continue
        # Sizes that were checked before spare the reading of each file's footer.
        if sizes == shard.bytes or all(store.row_count(place) == shard.rows for place, _ in files):
            whole[shard.name] = sizes
    return whole
