"""The tables that a study derives from its stages."""

import posixpath
from collections.abc import Mapping

import polars as pl
from pydantic import BaseModel

from deceptray.engine import description
from deceptray.engine.run import REPORT_FILE, ROWS_FOLDER, Run
from deceptray.errors import say
from deceptray.storage.record import AnalysisRecord, digest
from deceptray.storage.results import Result
from deceptray.storage.store import Store, as_parquet


class Analysis:
    """Build it once the stages are complete. If it `is_stored` there is nothing to do; else `begin`, `write`, `finish`.

    Its results depend on the settings, the input, the shards, the code, and whatever is given as `depends_on`.
    """

    def __init__(self, run: Run, depends_on: object = None) -> None:
        self._run = run
        shards = [[shard.name for shard in stage.shards] for stage in run.record.stages.values()]
        self._key = digest(run.identity, shards, depends_on, description.code_fingerprint())
        self._written: dict[str, int] = {}

    def is_stored(self) -> bool:
        """Whether the stored results are whole, and follow from just what these would."""
        record = self._run.record
        if record.analysis is None or record.analysis.key != self._key:
            return False
        return are_whole(self._run.store, record.analysis.files | (record.row_files or {}))

    def begin(self) -> None:
        """Put this run's description in place, and remove results that were made from anything else."""
        if self._run.record.analysis:
            self._run.discard_results()
        else:
            self._run.save()

    def write(self, name: str, table: pl.DataFrame) -> None:
        """Store a table as NAME.parquet."""
        self._written |= self._run.own_files.write({f"{name}.parquet": as_parquet(table.to_arrow())})

    def include(self, sizes: Mapping[str, int]) -> None:
        """Count other files, written through `OwnFiles`, among the results."""
        self._written |= sizes

    def finish(self, summary: BaseModel | None = None) -> Result:
        """Mark the run as finished. `summary` is what its report needs to know besides the tables."""
        run = self._run
        fields = summary.model_dump(mode="json") if summary else {}
        run.record.analysis = AnalysisRecord(key=self._key, files=self._written, notices=run.notices, **fields)
        run.save()
        # An interrupted analysis under other settings may have left tables that this one has not replaced.
        others = (ROWS_FOLDER, REPORT_FILE, "figures/", "tables/")
        tables = [name for name in run.own_files.present() if not name.startswith(others)]
        run.own_files.remove([name for name in tables if name not in self._written])
        return run.result()


def stored_result(run: Run) -> Result:
    """The result of a run that has nothing left to do."""
    say("Nothing is missing; showing the stored results.")
    return run.result()


def are_whole(store: Store, sizes: Mapping[str, int]) -> bool:
    """Whether each of these files is stored with this size."""
    stored: dict[str, int] = {}
    for folder in {posixpath.dirname(name) for name in sizes}:
        stored |= store.sizes(folder)
    return all(stored.get(name) == size for name, size in sizes.items())
