"""The files that hold a stage's shards."""

import re

from deceptray.storage.record import Shard, StageRecord, digest
from deceptray.storage.store import Store

# No user names a file like this, so the name alone shows that deceptray wrote it.
_SHARD_FILE = re.compile(r"[^/]+/[0-9a-f]{6}-\d{6,}-[0-9a-f]{16}-[0-9a-f]{8}\.parquet")


def shard_name(shard: Shard, position: int, maker: str) -> str:
    """A name that holds all that the shard's values depend on, so that no other run's shard can pass for it.

    `position` counts the shards of one source, and `maker` is a hash of the model and the settings.
    """
    return f"{digest(shard.source)[:6]}-{position:06d}-{shard.digest}-{maker[:8]}"


def whole_shards(store: Store, stage: StageRecord) -> dict[str, list[int]]:
    """The sizes of the files of each planned shard that is stored and undamaged, by the shard's name."""
    stored_sizes: dict[str, int] = {}
    for folder in stage.folders:
        stored_sizes |= store.sizes(folder)
    whole = {}
    for shard in stage.shards:
        files = [shard.file_in(folder) for folder in stage.folders]
        sizes = [stored_sizes.get(file, 0) for file in files]
        if not all(sizes):
            continue
        # Sizes that were checked before spare the reading of each file's footer.
        if sizes == shard.bytes or all(store.row_count(file) == shard.rows for file in files):
            whole[shard.name] = sizes
    return whole


def remove_other_shards(store: Store, folder: str, planned: list[Shard]) -> None:
    """Remove the folder's shards that are not in the plan. Any other file stays."""
    wanted = {shard.file_in(folder) for shard in planned}
    store.remove([name for name in store.sizes(folder) if _SHARD_FILE.fullmatch(name) and name not in wanted])
    store.remove_abandoned_writes(folder)
