"""Read a stored run: its tables and vectors."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from deceptray.errors import InputError, RunError, some
from deceptray.storage.migration import migrate_table
from deceptray.storage.places import sha256_of, waiting_place
from deceptray.storage.record import AnalysisRecord, RunRecord, Shard, StageRecord, read_record
from deceptray.storage.shards import find_shards, whole_shards
from deceptray.storage.store import Store

if TYPE_CHECKING:
    from deceptray.probe.estimator import Probe

TABLES_IN_PARTS = ("rows", "predictions", "scores", "turns")  # each is a folder whose files together are one table
PARALLEL_READS = 8


class Result(Mapping[str, pl.DataFrame]):
    """A run's tables by name, read when asked for: `run["results"]`, `run.predictions`, `run["audits/groups"]`.

    `record` is the content of run.json as a dict, and `about` is the same with named fields.
    """

    def __init__(self, store: Store, about: RunRecord) -> None:
        self.store = store
        self.about = about
        self.output = store.url

    @classmethod
    def open(cls, output: str, key: str | None = None) -> "Result":
        """The run in a folder or at a URL. `key` is the setting that named it, for messages."""
        store = Store(output, key or "output")
        about = read_record(store)
        if about is None:
            raise InputError(f"{f'{key}: ' if key else ''}{output} holds no run: it has no run.json.")
        return cls(store, about)

    @cached_property
    def record(self) -> dict[str, Any]:
        """The content of run.json."""
        return self.about.as_json()

    def finished_analysis(self) -> AnalysisRecord:
        """The record of the analysis. Refuses a run that has not finished one."""
        if self.about.analysis is None:
            raise InputError(f"{self.output} holds no finished run. Run its command on it first.")
        return self.about.analysis

    @property
    def caveats(self) -> list[str]:
        """What to know about tables that an earlier release made, whose methods have since been corrected."""
        return self.about.analysis.caveats if self.about.analysis else []

    def _files_by_table(self) -> dict[str, list[str]]:
        tables: dict[str, list[str]] = {}
        for name in self.about.result_sizes():
            if name.endswith(".parquet"):
                folder = name.partition("/")[0]
                table = folder if folder in TABLES_IN_PARTS else name.removesuffix(".parquet")
                tables.setdefault(table, []).append(name)
        for stage in self.about.stages.values():
            for folder in stage.folders:
                tables[folder] = [shard.file_in(folder) for shard in stage.shards]
        return tables

    def _whole_stage(self, folder: str) -> StageRecord | None:
        """The stage that wrote `folder`, if one did. Refuses a stage of which a shard is missing."""
        for stage in self.about.stages.values():
            if folder in stage.folders:
                missing = len(stage.shards) - len(whole_shards(self.store, stage))
                if missing:
                    raise RunError(
                        f"{self.output} is incomplete: {missing} of {len(stage.shards)} shards of {folder} are "
                        "missing or damaged. Run its command again to finish it."
                    )
                return stage
        return None

    def __getitem__(self, name: str) -> pl.DataFrame:
        return self.part_of(name, "")

    def part_of(self, name: str, beginning: str) -> pl.DataFrame:
        """The rows of a table that are in the files whose path has this beginning. No other file is read."""
        files = [file for file in self._files_by_table()[name] if file.startswith(beginning)]
        if not files:
            return pl.DataFrame()
        if any(name in stage.folders for stage in self.about.stages.values()):
            return pl.concat(self.shards_of(name, beginning))
        table = pl.concat(self._table_in(file) for file in files)
        return migrate_table(name, table, self.about.versions, getattr(self.about.analysis, "unbalanced", False))

    def shards_of(self, name: str, beginning: str = "") -> Iterator[pl.DataFrame]:
        """A table that a model's pass has stored, one shard at a time."""
        self._whole_stage(name)
        shards = find_shards(self.store, name)
        for file in self._files_by_table()[name]:
            if file.startswith(beginning):
                yield pl.DataFrame(self.store.read_table(shards[file][0]))

    def _content(self, file: str) -> bytes | None:
        """One of the results' files, if it is as run.json describes it. Earlier releases recorded only its size."""
        sha256 = self.about.sha256.get(file)
        if sha256 is None:
            data = self.store.read(file)
            return data if data and len(data) == self.about.result_sizes()[file] else None
        for place in (file, waiting_place(file, sha256), file):  # it may be moved to its place just now
            data = self.store.read(place)
            if data is not None and sha256_of(data) == sha256:
                return data
        return None

    def _table_in(self, file: str) -> pl.DataFrame:
        try:
            parquet = pq.ParquetFile(pa.BufferReader(self._content(file) or b""), page_checksum_verification=True)
            return pl.DataFrame(parquet.read(use_threads=False))
        except (pa.ArrowInvalid, OSError):
            raise RunError(
                f"{self.output}/{file} is missing, or is not the table that this run's run.json describes. If another "
                "command has finished there since the run was loaded, load it again. Otherwise move that file away "
                "and run the command again."
            ) from None

    def is_whole(self) -> bool:
        """Whether every shard is stored, and every other file is as run.json describes it."""
        stages = self.about.stages.values()
        has_shards = all(len(whole_shards(self.store, stage)) == len(stage.shards) for stage in stages)
        return has_shards and all(self._content(file) is not None for file in self.about.result_sizes())

    def __getattr__(self, name: str) -> pl.DataFrame:
        if "about" in self.__dict__ and name in self:  # copying asks for attributes before there are any
            return self[name]
        raise AttributeError(name)

    def __contains__(self, name: object) -> bool:
        return name in self._files_by_table()

    def __iter__(self) -> Iterator[str]:
        return iter(self._files_by_table())

    def __len__(self) -> int:
        return len(self._files_by_table())

    def __repr__(self) -> str:
        return f"<deceptray run with the tables {', '.join(self)}>"

    def probe(
        self,
        topic: str = "all",
        condition: str = "A",
        kind: str | None = None,
        layer: int | None = None,
        train: str | None = None,
    ) -> "Probe":
        """A probe that was fitted on all rows. Its `origin_` says which vectors it is for.

        `kind` and `layer` are by default the headline's. For condition B, a pair's margin is the difference of its two
        statements' scores. For a transfer run with several training sets, `train` names one, such as `deri` or
        `others without deri`.
        """
        from deceptray.storage.stored_probes import one_probe, stored_probes  # that module imports this one

        return one_probe(self, stored_probes(self, kind, layer), train or str(topic), condition, key="train").probe

    def activation_keys(self) -> list[str]:
        """The columns that say whose vector a row of `activations` is: `id`, and in some studies more."""
        files = self._files_by_table().get("activations")
        if not files or self._whole_stage("activations") is None:
            raise InputError(f"{self.output} holds no activations.")
        names = self.store.column_names(find_shards(self.store, "activations")[files[0]][0])
        return [name for name in names if name != "n_tokens" and not name.startswith("layer_")]

    def vectors(self, layer: int | None, columns: Sequence[str] = ("id",)) -> tuple[pl.DataFrame, np.ndarray]:
        """One layer of every shard, beside the named columns. No other layer is read."""
        stage = self._whole_stage("activations")
        if stage is None:
            raise InputError(f"{self.output} holds no activations.")
        if layer is None and len(stage.layers) == 1:
            layer = stage.layers[0]
        if layer not in stage.layers:
            raise InputError(f"layer: choose one of those stored in {self.output}: {some(stage.layers, most=100)}.")
        starts = list(accumulate((shard.rows for shard in stage.shards), initial=0))
        matrix = np.empty((starts[-1], stage.model.width), np.float32)
        found = find_shards(self.store, "activations")

        def read_into_matrix(shard: Shard, start: int) -> pl.DataFrame:
            place, _ = found[shard.file_in("activations")]
            table = self.store.read_table(place, [*columns, f"layer_{layer}"])
            values = table[f"layer_{layer}"].combine_chunks().flatten().to_numpy()
            matrix[start : start + shard.rows] = values.reshape(shard.rows, matrix.shape[1])
            return pl.DataFrame(table.select(list(columns)))

        with ThreadPoolExecutor(PARALLEL_READS) as threads:
            return pl.concat(threads.map(read_into_matrix, stage.shards, starts)), matrix
