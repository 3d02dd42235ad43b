"""A run's folder: who owns it, and how new results take the place of old ones.

run.json always describes the tables that a reader gets. While a command works towards replacing them, its own record,
its new shards and its tables wait in `.unfinished/`. It then *publishes* them by writing run.json, which is one step on
a disk and on S3 alike, and moves them to their places. A reader finds a file in either place, so a kill at any moment
leaves the old results or the new ones, whole. The next command finishes the moving.

The run that began last owns the folder. No lock is held, since one would outlive a kill.
"""

import posixpath
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor

from deceptray.errors import RunError, say
from deceptray.storage.own_files import OwnFiles
from deceptray.storage.places import DRAFT_FILE, UNFINISHED, sha256_of, waiting_place
from deceptray.storage.record import RunRecord, read_record, write_record
from deceptray.storage.shards import is_shard
from deceptray.storage.store import Store

REPORT_FILE = "report.html"
REPORT_FOLDERS = ("figures/", "tables/")
KEPT_INPUTS = "inputs"
PARALLEL_MOVES = 8
_CHECKPOINT = re.compile(r"checkpoints/[0-9a-f]{16}\.(npz|pt)")
_WAITING_FILE = re.compile(rf"{re.escape(UNFINISHED)}/[0-9a-f]{{32}}")


class RunFolder:
    """Every method reads the folder anew, since another run may be at work in it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.own_files = OwnFiles(store)

    def draft(self) -> RunRecord | None:
        """The record of a run that has begun to replace the results."""
        return read_record(self.store, DRAFT_FILE)

    def published(self) -> RunRecord | None:
        """run.json, if it has results."""
        record = read_record(self.store)
        return record if record and record.has_results else None

    def owner(self) -> str | None:
        """The `writer` of the run that took the folder last."""
        latest = self.draft() or read_record(self.store)
        return latest.writer if latest else None

    def require_owner(self, *writers: str | None) -> None:
        """Stop, and leave nothing behind, if a run other than these has taken the folder."""
        latest = self.draft() or read_record(self.store)
        if latest and latest.writer not in writers:
            self.tidy()
            raise RunError(
                f"Another run with other settings or input is writing to {self.store.url}, so this one stopped. "
                "Give each its own output."
            )

    def save(self, record: RunRecord) -> Store:
        """Store the record of a run at work, which makes it the owner. Gives the place for its new shards."""
        self.own_files.start_list()
        if self.published():
            write_record(self.store, record, DRAFT_FILE)
            place = Store(f"{self.store.url}/{UNFINISHED}")
        else:  # there is nothing to protect
            write_record(self.store, record)
            self.store.remove([DRAFT_FILE])
            place = self.store
        self.tidy()
        return place

    def publish(self, record: RunRecord) -> None:
        """Make the files that wait for this record the folder's results."""
        self.require_owner(record.writer)
        present = self.own_files.present()
        self.own_files.refuse_unless_own([name for name in present if name not in record.sha256])
        self.own_files.admit(record.sha256)
        self._keep_inputs(record)
        self._require_waiting(record)
        self.require_owner(record.writer)  # again, since the checks above can take a while
        if not self._has_results_of(record):  # as it has if a twin finished first
            self._remove_report()  # first, because a report that exists is taken to be up to date
        write_record(self.store, record)
        self._discard_draft_of(record.writer)
        self.tidy()

    def keep_results(self, writer: str | None) -> None:
        """The stored results are just what this run would make, so a run that is replacing them must stop."""
        self._discard_draft_of(writer)
        if (draft := self.draft()) and draft.writer:
            draft.writer = None  # its shards stay, in case it is run again
            write_record(self.store, draft, DRAFT_FILE)
        self.tidy()

    def write_report(self, record: RunRecord, files: Mapping[str, bytes]) -> None:
        """Replace the report with these files, in their order, if the results are still those of `record`."""
        self._require_published(record)
        self.own_files.write(files)
        earlier = [name for name in self.own_files.present() if name.startswith(REPORT_FOLDERS)]
        self.own_files.remove([name for name in earlier if name not in files])
        try:
            self._require_published(record)
        except RunError:
            self._remove_report()
            raise

    def tidy(self) -> None:
        """Move published files to their places, and remove what no record needs. Any run may do this at any time."""
        latest = self.draft() or read_record(self.store)
        if latest is None:
            return
        # Files are listed before the records are read. A run saves its plan before it writes, so none of its is lost.
        folders = [*latest.shard_folders, *(f"{UNFINISHED}/{folder}" for folder in latest.shard_folders)]
        shards = [name for folder in folders for name in self.store.sizes(folder) if is_shard(name)]
        waiting = [name for name in self.store.sizes(UNFINISHED) if _WAITING_FILE.fullmatch(name)]
        checkpoints = [name for name in self.store.sizes("checkpoints") if _CHECKPOINT.fullmatch(name)]
        draft, record = self.draft(), read_record(self.store) or latest

        # Old files go first, so that whoever reads the folder directly never gets a mixture.
        names = {place: place.removeprefix(f"{UNFINISHED}/") for place in shards}
        planned, drafted = record.shard_files(), draft.shard_files() if draft else set()
        self.store.remove([place for place, name in names.items() if name not in planned and name not in drafted])
        self._move_tables_in(record, waiting)
        self._move({name: place for place, name in names.items() if name in planned and place != name})
        if record.has_results and draft is None:
            self.store.remove(waiting)
        if record.has_results and (draft is None or draft.writer is None):
            self.store.remove(checkpoints)
        for folder in (*folders, UNFINISHED, "checkpoints"):
            self.store.remove_abandoned_writes(folder)
            if record.has_results and draft is None:
                self.store.remove_if_empty(folder)

    def _move_tables_in(self, record: RunRecord, waiting: list[str]) -> None:
        places = {name: waiting_place(name, sha256) for name, sha256 in record.sha256.items()}
        places = {name: place for name, place in places.items() if place in waiting}
        if not places:
            return
        tables = [name for name in self.own_files.present() if not _is_of_report(name)]
        self.own_files.remove([name for name in tables if not self._holds(name, record)])
        self.own_files.admit({name: record.sha256[name] for name in places})
        self._move(places)

    def _move(self, places: Mapping[str, str]) -> None:
        """Bring each name's file from its place. In object storage each move is a copy, so several run at once."""
        with ThreadPoolExecutor(PARALLEL_MOVES) as threads:
            list(threads.map(self.store.move, places.values(), places))

    def _holds(self, name: str, record: RunRecord) -> bool:
        return name in record.sha256 and sha256_of(self.store.read(name) or b"") == record.sha256[name]

    def _require_waiting(self, record: RunRecord) -> None:
        """A twin of this run may have moved a file to its place already."""
        waiting = self.store.sizes(UNFINISHED)
        for name, sha256 in record.sha256.items():
            if waiting_place(name, sha256) not in waiting and not self._holds(name, record):
                raise RunError(f"The new {name} has vanished from {self.store.url}. Run the same command again.")

    def _keep_inputs(self, record: RunRecord) -> None:
        """Copy aside any earlier result that this run has read, and is about to replace."""
        read = {file.sha256 for file in (*record.inputs, *record.sources)}
        input_names = {posixpath.basename(file.name) for file in record.inputs}
        earlier = self.published()
        dropped = earlier.shard_files() - record.shard_files() if earlier else set()
        shards = [name for name in dropped if posixpath.basename(name) in input_names]
        for name in (*self.own_files.once_holding(read), *shards):
            data = self.store.read(name) or b""
            sha256 = sha256_of(data)
            if sha256 in read and sha256 != record.sha256.get(name):
                kept = f"{KEPT_INPUTS}/{sha256[:16]}-{posixpath.basename(name)}"
                self.store.write(kept, data)
                say(f"This run read {name} and replaces it. What it read is kept as {self.store.url}/{kept}.")

    def _discard_draft_of(self, writer: str | None) -> None:
        if (draft := self.draft()) and draft.writer == writer:
            self.store.remove([DRAFT_FILE])

    def _remove_report(self) -> None:
        self.own_files.remove([REPORT_FILE])
        self.own_files.remove([name for name in self.own_files.present() if _is_of_report(name)])

    def _has_results_of(self, record: RunRecord) -> bool:
        stored = self.published()
        return stored is not None and stored.fingerprint() == record.fingerprint()

    def _require_published(self, record: RunRecord) -> None:
        if not self._has_results_of(record):
            raise RunError(f"Another run has replaced the results in {self.store.url}, so this report is not stored.")


def _is_of_report(name: str) -> bool:
    return name == REPORT_FILE or name.startswith(REPORT_FOLDERS)
