"""One command at work in one output folder."""

import os
import posixpath
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pkgutil import resolve_name
from typing import Any, NoReturn, Protocol, TypeVar

import polars as pl
from pydantic import BaseModel

from deceptray.cluster.local import in_job
from deceptray.config import Settings
from deceptray.engine import description
from deceptray.engine.context import Context
from deceptray.engine.study import Study
from deceptray.errors import InputError, say, some
from deceptray.storage.folder import RunFolder
from deceptray.storage.places import Written, sha256_of, write_waiting
from deceptray.storage.record import FORMAT, AnalysisRecord, InputFile, RunRecord, StageRecord, digest, read_record
from deceptray.storage.results import Result
from deceptray.storage.shards import whole_shards
from deceptray.storage.store import Store, as_parquet

SHARD_FOLDERS = ("activations", "lens", "judge", "ask", "model_baselines")
RUN_FOLDERS = ("rows", *SHARD_FOLDERS, "checkpoints", "predictions", "audits", "figures")
GivenInput = TypeVar("GivenInput", bound=description.Input)
OwnOptions = TypeVar("OwnOptions", bound=BaseModel)


class Pass(Protocol):
    """A planned pass of a model, as `stage.py` makes them."""

    def estimate(self) -> Any:
        """A dataclass with the size of the work, or None if there is none."""

    def complete(self) -> None:
        """Compute the shards that are missing."""


class EndedEarly(BaseException):
    """Carries a dry run's table, or results that are stored already, from `Run` past the rest of a study."""

    def __init__(self, outcome: Result | pl.DataFrame) -> None:
        self.outcome = outcome


def carry_out(study: Study, settings: Settings, dry_run: bool) -> Result | pl.DataFrame:
    """Run a study's function, and publish the tables that it wrote with the summary that it returns."""
    with Run(study, settings, dry_run) as run:
        try:
            return run.publish(resolve_name(study.run)(run))
        except EndedEarly as end:
            return end.outcome


class Run(Context):
    """What a study's function is given. The function goes through three steps.

    1. It reads, with `read`, `read_file` and `read_run`, and plans its passes. Nothing is stored yet, so a refusal
       leaves the output as it was.
    2. It calls `complete`, where a dry run ends, and so does a run whose results are stored already.
    3. It calls `write` for each table. Readers get all of them at once, after the function has returned.

    The results depend on the settings, on all that was read, on the shards and on the code.
    """

    def __init__(self, study: Study, settings: Settings, dry_run: bool = False) -> None:
        self.store = Store(settings.output)
        super().__init__(settings, checkpoints=self.store)
        self.study = study
        self.dry_run = dry_run
        self.shard_store = self.store  # where workers put new shards, as of the last `save`
        self._folder = RunFolder(self.store)
        self._refuse_output_that_a_job_would_lose()
        self._owner_at_start = self._folder.owner()
        self.record = self._stored_or_new_record()
        self._folder.own_files.refuse_strangers(study.files)
        self._sources: list[InputFile] = []
        self._source_runs: dict[str, Result] = {}
        self._written: dict[str, Written] = {}
        self._has_saved = False

    def _refuse_output_that_a_job_would_lose(self) -> None:
        output = self.settings.output
        path = os.path.expanduser(output.split("://")[-1])
        if in_job() and self.store.is_local and not os.path.isabs(path):
            raise InputError(
                f"output: {output} is relative, so it would land in the job's temporary folder and be lost. "
                "Give a URL such as s3://bucket/run."
            )

    def _stored_or_new_record(self) -> RunRecord:
        output = self.settings.output
        stored = read_record(self.store)
        if stored is None and not self.settings.overwrite:
            taken = [folder for folder in RUN_FOLDERS if self.store.sizes(folder)]
            stored = read_record(self.store)  # a twin of this run may have begun in the meantime
            if taken and stored is None:
                raise InputError(
                    f"output: {output}/{taken[0]} holds files, but there is no run.json. Choose another output, or "
                    "set overwrite=true to write beside them."
                )
        if stored is None:
            return RunRecord(format=FORMAT, study=self.study.stored_name, stages={})
        if stored.study != self.study.stored_name:
            raise InputError(f"output: {output} holds a {stored.study} run. Choose another output.")
        return stored

    def options(self, kind: type[OwnOptions]) -> OwnOptions:
        """The study's own section of the settings, whose class `Study.options` names."""
        return next(section for _, section in self.settings if type(section) is kind)

    def read(self, given: GivenInput) -> GivenInput:
        """Take the study's corpus, corpora, facts or runs as this run's input. A study does this first, and once."""
        self._input = given
        self._sections = description.settings_in_effect(self.study, self.settings, given)
        self._request = digest(self._sections, [(file.name, file.sha256) for file in given.files])
        self.record = self._record_to_go_on_with()
        self.record.analysis, self.record.row_files, self.record.sha256 = None, None, {}
        self._earlier_stages = dict(self.record.stages)

        is_new = not self.record.stages and self.record.tuning is None
        if is_new and self.study.reads("model.name"):
            self.start_ahead()  # now, since importing transformers is about to take as long
        if given.credit:
            say(given.credit)
        if unused := description.unused_settings(self.study, self.settings):
            self.notice(f"Not used by `deceptray {self.study.name}`: {some(unused, most=len(unused))}.")
        for because, keys in description.settings_for_other_formats(given).items():
            self.notice_without_effect(*keys, because=because)
        return given

    def read_file(self, url: str, key: str) -> bytes | None:
        """The content of a file that the results will depend on, or None. `key` is the setting that named it."""
        folder, name = posixpath.split(url)
        data = Store(folder or ".", key).read(name)
        self._depend_on(InputFile(name=url, sha256=sha256_of(data or b"")))
        return data

    def read_run(self, url: str, key: str) -> Result:
        """Another run, which the results will depend on. Asking again gives it as it was at first."""
        if url not in self._source_runs:
            source = Result.open(url, key)
            self._depend_on(InputFile(name=url, sha256=source.about.fingerprint()))
            self._source_runs[url] = source
        return self._source_runs[url]

    def _depend_on(self, source: InputFile) -> None:
        if source in self._sources:
            return
        if self._has_saved:
            raise RuntimeError(f"{source.name} must be read before `complete`, which decides what is stale.")
        self._sources.append(source)

    def _record_to_go_on_with(self) -> RunRecord:
        """That of the work that was begun last, unless it is the published results that are asked for again."""
        stored, draft = self.record, self._folder.draft()
        if draft is None or draft.study != stored.study:
            return stored
        if self._is_same_request(stored) and not self._is_same_request(draft):
            return stored
        for name, stage in draft.stages.items():
            if name in stored.stages and not whole_shards(self.store, stage):  # so it has nothing to go on with
                draft.stages[name] = stored.stages[name]
        return draft

    def _is_same_request(self, record: RunRecord) -> bool:
        return (record.writer or "").startswith(self._request)

    @property
    def _writer(self) -> str:
        """Two runs that have this in common store the same results."""
        studied = self.record.tuning or next(iter(self.record.stages.values()), None)
        weights = studied.model.weights if studied else None
        return f"{self._request}-{digest(weights, [source.sha256 for source in self._sources])}"

    def announce_left_out(self) -> None:
        """Say what reading has noticed, and which rows were left out. Call it once no further row will be."""
        for line in (*self._input.notices, *self._input.left_out.lines()):
            self.notice(line)

    def start_ahead(self) -> None:
        """A model is going to be run, unless this is a dry run or is refused. Have Ray start meanwhile."""
        if not self.dry_run:
            self.executor.start_ahead()

    def expects_gpu(self) -> bool:
        """Whether the model will run on GPUs. No Ray is started to find out.

        A dry run joins no cluster either, and takes it that the cluster has GPUs.
        """
        device = self.settings.model.device
        if device != "auto":
            return device == "cuda"
        if self.executor.is_local:
            import torch

            return torch.cuda.is_available()
        return self.dry_run or self.executor.pool(device).device == "cuda"

    def require_shared_output(self) -> None:
        """Refuse an output that the workers could not all write to."""
        is_plain_path = self.store.is_local and not self.settings.output.startswith("file://")
        if is_plain_path and self.executor.spans_nodes():
            raise InputError(
                f"output: {self.settings.output} is a local path, which would scatter the shards over the nodes. "
                "Give a URL such as s3://bucket/run, or file:///path if every node mounts that folder."
            )

    def end_if_dry(self, work: pl.DataFrame) -> None:
        """A dry run ends here, with this table. Only a study whose work is no pass of a model needs to call it."""
        self.announce_left_out()
        if self.dry_run:
            raise EndedEarly(work)

    def complete(self, *passes: Pass) -> None:
        """Compute the passes' missing shards. The study goes on from here only if its tables have to be made."""
        self.announce_left_out()
        if self.dry_run:
            raise EndedEarly(pl.DataFrame([asdict(work) for each in passes if (work := each.estimate())]))
        for each in passes:
            each.complete()
        if (stored := self.stored_results()) and self._would_make(stored.about):
            self.end_with(stored)
        self.save()

    def stored_results(self) -> Result | None:
        """The results that the folder holds, if they are whole. They may follow from anything."""
        record = self._folder.published()
        stored = Result(self.store, record) if record else None
        return stored if stored and stored.is_whole() else None

    def end_with(self, stored: Result) -> NoReturn:
        """End the study here, because these results are just what it would make."""
        self._require_folder()
        self._folder.keep_results(self._writer)
        say("Nothing is missing; showing the stored results.")
        raise EndedEarly(stored)

    def _would_make(self, stored: RunRecord) -> bool:
        if not self.study.first_step_of:
            return stored.analysis is not None and stored.analysis.key == self._key()
        # `extract` leaves a finished ladder alone, unless the shards have changed.
        has_its_rows = stored.analysis is not None or stored.writer == self._writer
        return has_its_rows and stored.shard_files() == self.record.shard_files()

    def _key(self) -> str:
        return digest(self._writer, sorted(self.record.shard_files()), description.code_fingerprint())

    def _require_folder(self) -> None:
        """Until its first save, this run has planned by what the folder held when it began."""
        earlier_owners = () if self._has_saved else (self._owner_at_start, None)
        self._folder.require_owner(self._writer, *earlier_owners)

    def save(self) -> None:
        """Store the plan so far. The first call takes the folder, and a later one stops if another run has."""
        self._require_folder()
        if not self._has_saved and (published := self._folder.published()) and published.writer != self._writer:
            own_files = self._folder.own_files
            own_files.refuse_unless_own(own_files.present())  # now, and not after all the work
        record = self.record
        cluster = self.settings.cluster.model_dump(mode="json")
        output = self.settings.model_dump(mode="json", include={"output"})
        record.settings = {**output, **self._sections, "cluster": cluster}
        record.inputs, record.sources = self._input.files, self._sources
        record.credit, record.left_out = self._input.credit, self._input.left_out.reasons
        record.versions = description.versions()
        record.writer = self._writer
        folders = [folder for stage in record.stages.values() for folder in stage.folders]
        record.shard_folders = sorted({*record.shard_folders, *folders})
        self.shard_store = self._folder.save(record)
        self._has_saved = True

    def write(self, name: str, table: pl.DataFrame) -> None:
        """Add a table to the results, as NAME.parquet."""
        self.include(write_waiting(self.store, f"{name}.parquet", as_parquet(table.to_arrow())))

    def write_rows(self, parts: Iterable[pl.DataFrame]) -> None:
        """Add the table `rows`, with a file for each part."""
        for number, part in enumerate(parts):
            self.write(f"rows/{number:06d}", part)

    def include(self, file: Written) -> None:
        """Add a file that `write_waiting` has stored, here or in a worker."""
        self._written[file.name] = file

    def publish(self, summary: BaseModel | None) -> Result:
        """Replace the folder's results. `summary` is what the report needs to know besides the tables."""
        self._drop_outdated_stages()
        sizes = {name: file.size for name, file in self._written.items()}
        record = self.record.model_copy()
        record.sha256 = {name: file.sha256 for name, file in self._written.items()}
        record.row_files = {name: sizes.pop(name) for name in self._written if name.startswith("rows/")} or None
        if not self.study.first_step_of:
            fields = summary.model_dump(mode="json") if summary else {}
            record.analysis = AnalysisRecord(key=self._key(), files=sizes, notices=self.notices, **fields)
        self._folder.publish(record)
        return Result(self.store, RunRecord.model_validate(record.as_json()))

    def _drop_outdated_stages(self) -> None:
        """A pass that only an earlier command planned stays only beside the shards that it was made with."""
        published = self._folder.published()
        before = published.stages if published else self._earlier_stages
        stages = self.record.stages
        planned = {name: stage for name, stage in stages.items() if stage is not self._earlier_stages.get(name)}

        def shard_names(stage: StageRecord) -> list[str]:
            return [shard.name for shard in stage.shards]

        if any(name in before and shard_names(before[name]) != shard_names(planned[name]) for name in planned):
            self.record.stages = planned

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        """Add the time that the block takes to this phase's in the record."""
        started = time.monotonic()
        yield
        timings = self.record.timings
        timings[phase] = round(timings.get(phase, 0) + time.monotonic() - started, 2)

    def result(self) -> Result:
        """The tables of the passes that are complete."""
        return Result(self.store, RunRecord.model_validate(self.record.as_json()))
