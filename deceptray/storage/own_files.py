"""The guard that keeps deceptray from overwriting or deleting a file that it did not write."""

import json
import posixpath
from collections.abc import Collection, Mapping

from deceptray.errors import InputError
from deceptray.storage.migration import files_of_unlisted_run
from deceptray.storage.places import sha256_of
from deceptray.storage.record import read_record
from deceptray.storage.store import Store

LIST_FILE = "deceptray-files.json"
# A file is listed before it is written, so a kill can leave the content before the newest one.
CONTENTS_REMEMBERED = 4
PARQUET_START = b"PAR1"
Hashes = dict[str, list[str]]  # by file name: the SHA-256 of each content that deceptray has given it


class OwnFiles:
    """Writes and removes a run's tables, figures and report, and keeps a list of them in the run's folder.

    A file is deceptray's own if the list holds its name with its present content. So a figure that a user has edited
    is theirs. Shards and checkpoints need no list, because their names are hashes.
    """

    def __init__(self, store: Store) -> None:
        self.store = store

    def start_list(self) -> None:
        """Store the list, if the folder has none yet."""
        if self.store.read(LIST_FILE) is None:
            self._save(self._hashes())

    def present(self) -> list[str]:
        """The listed files that exist, whether or not they have been changed since."""
        return self._existing(self._hashes())

    def refuse_strangers(self, names: Collection[str]) -> None:
        """Stop if one of these files exists although deceptray never wrote a file of that name here."""
        existing = self._existing(names)
        if existing:
            hashes = self._hashes()
            self._refuse_unless_own([name for name in existing if name not in hashes], hashes)

    def refuse_unless_own(self, names: Collection[str]) -> None:
        """Stop if one of these files exists and is not as deceptray wrote it."""
        self._refuse_unless_own(names, self._hashes())

    def once_holding(self, contents: Collection[str]) -> list[str]:
        """The listed files to which deceptray has given a content with one of these hashes."""
        return [name for name, own in self._hashes().items() if any(each in contents for each in own)]

    def admit(self, contents: Mapping[str, str]) -> None:
        """List the hashes that these files are about to have. If one of them is not ours to replace, list none."""
        hashes = self._hashes()
        updated = dict(hashes)
        for name, new in contents.items():
            earlier = [each for each in hashes.get(name, []) if each != new]
            updated[name] = [*earlier, new][-CONTENTS_REMEMBERED:]
            # Content that equals what is about to be written cannot be lost.
            if not self._may_replace(name, [*earlier, new], was_listed=name in hashes):
                raise self._refusal(name, was_listed=name in hashes)
        self._save(updated)

    def write(self, files: Mapping[str, bytes]) -> dict[str, int]:
        """Write the files in the given order and return their sizes. If one is not ours to replace, write none."""
        self.admit({name: sha256_of(data) for name, data in files.items()})
        return {name: self.store.write(name, data) for name, data in files.items()}

    def remove(self, names: Collection[str]) -> None:
        """Remove those of these files that are as deceptray wrote them."""
        hashes = self._hashes()
        own = [name for name in names if name in hashes and self._may_replace(name, hashes[name], was_listed=True)]
        self.store.remove(own)
        if own:  # a file that gets one of these names later is the user's
            self._save({name: contents for name, contents in self._hashes().items() if name not in own})
        for folder in {posixpath.dirname(name) for name in own}:
            self.store.remove_abandoned_writes(folder)

    def _refuse_unless_own(self, names: Collection[str], hashes: Hashes) -> None:
        for name in names:
            if not self._may_replace(name, hashes.get(name, []), was_listed=name in hashes):
                raise self._refusal(name, was_listed=name in hashes)

    def _may_replace(self, name: str, own_contents: list[str], was_listed: bool) -> bool:
        data = self.store.read(name)
        if data is None or sha256_of(data) in own_contents:
            return True
        # One of our tables that was cut short is of use to no one, and is made again.
        begins_as_parquet = PARQUET_START.startswith(data[: len(PARQUET_START)])
        return was_listed and name.endswith(".parquet") and begins_as_parquet and self.store.row_count(name) is None

    def _refusal(self, name: str, was_listed: bool) -> InputError:
        origin = "has been changed since deceptray wrote it" if was_listed else "was not written by deceptray"
        return InputError(
            f"output: {self.store.url}/{name} {origin}, and this command would replace it. Move or rename that "
            "file, or choose another output."
        )

    def _existing(self, names: Collection[str]) -> list[str]:
        stored: set[str] = set()
        for folder in {posixpath.dirname(name) for name in names}:
            stored.update(self.store.sizes(folder))
        return [name for name in names if name in stored]

    def _hashes(self) -> Hashes:
        """Read anew each time, since a twin of this run may be writing too."""
        data = self.store.read(LIST_FILE)
        if data is not None:
            try:
                return dict(json.loads(data))
            except (ValueError, TypeError):
                raise InputError(f"output: {self.store.url}/{LIST_FILE} is damaged. Delete it and run again.") from None
        record = read_record(self.store)
        unlisted = files_of_unlisted_run(self.store, record.as_json()) if record else {}
        hashes = {}
        for name, is_unchanged in unlisted.items():
            hashes[name] = [sha256_of(self.store.read(name) or b"")] if is_unchanged else []
        return hashes

    def _save(self, hashes: Hashes) -> None:
        self.store.write(LIST_FILE, json.dumps(hashes, indent=1).encode())
