"""One command at work in one output folder."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import polars as pl

from deceptray.cluster.local import in_job
from deceptray.config import Settings
from deceptray.corpora import files
from deceptray.engine import description
from deceptray.engine.context import Context
from deceptray.engine.study import Study
from deceptray.errors import InputError, RunError, say, some
from deceptray.storage.own_files import OwnFiles
from deceptray.storage.record import FORMAT, RunRecord, digest, read_record, without_credentials, write_record
from deceptray.storage.results import Result
from deceptray.storage.store import Store, as_parquet

RUN_FOLDERS = ("rows", "activations", "lens", "ask", "checkpoints", "predictions", "audits", "figures")
ROWS_FOLDER = "rows/"
REPORT_FILE = "report.html"


class Run(Context):
    """A study, its `given` corpus or facts, and its output folder.

    `record` is run.json, which changes on disk only in `save`.

    Building a Run writes nothing, so a dry run or a refusal leaves the output as it was.
    """

    def __init__(self, study: Study, settings: Settings, given: description.Input, dry_run: bool = False) -> None:
        self.store = Store(settings.output)
        super().__init__(settings, checkpoints=self.store)
        self.dry_run = dry_run
        self.own_files = OwnFiles(self.store)
        self._refuse_output_that_a_job_would_lose()
        self.record = self._stored_or_new_record(study)
        self.own_files.refuse_strangers(study.files)

        is_new = not self.record.stages and self.record.tuning is None
        if is_new and study.reads("model.name"):
            self.start_ahead()  # now, since importing transformers is about to take as long

        self._input = given
        self._sections = description.settings_in_effect(study, settings, given)
        # Two runs with one identity would store the same results.
        self.identity = digest(self._sections, [(file.name, file.sha256) for file in given.files])
        self._keeps_stored_description = False
        self._has_saved = False

        if given.credit:
            say(given.credit)
        if unused := description.unused_settings(study, settings):
            self.notice(f"Not used by `deceptray {study.name}`: {some(unused, most=len(unused))}.")
        self._notice_settings_for_other_formats()

    def _notice_settings_for_other_formats(self) -> None:
        section = self._input.section
        suffixes = {files.suffix_of(file.name) for file in self._input.files}
        if suffixes.isdisjoint(files.WORKBOOK):
            self.notice_without_effect(f"{section}.sheet", because="the input is no workbook")
        if suffixes.isdisjoint(files.TEXT):
            keys = [f"{section}.{name}" for name in ("separator", "quote", "escape")]
            self.notice_without_effect(*keys, because="the input is no delimited text")

    def _refuse_output_that_a_job_would_lose(self) -> None:
        output = self.settings.output
        path = os.path.expanduser(output.split("://")[-1])
        if in_job() and self.store.is_local and not os.path.isabs(path):
            raise InputError(
                f"output: {output} is relative, so it would land in the job's temporary folder and be lost. "
                "Give a URL such as s3://bucket/run."
            )

    def _stored_or_new_record(self, study: Study) -> RunRecord:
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
            return RunRecord(format=FORMAT, study=study.stored_name, stages={})
        if stored.study != study.stored_name:
            raise InputError(f"output: {output} holds a {stored.study} run. Choose another output.")
        return stored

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

    def keep_stored_description(self) -> None:
        """From now on, saving leaves the stored settings and inputs as they are.

        `extract` does this in a finished ladder's folder, whose description must go on matching its results.
        """
        self._keeps_stored_description = True

    def differs_from_stored(self) -> bool:
        """Whether saving would put other settings or input beside the stored results."""
        return not self._keeps_stored_description and self.record.writer != self.identity

    def record_of_another_run(self) -> RunRecord | None:
        """The stored record, if a run with other settings has taken this output since this one first saved."""
        stored = read_record(self.store) if self._has_saved else None
        if stored and stored.writer != self.identity:
            return stored
        return None

    def save(self) -> None:
        """Write run.json. The run that began last owns the output: no lock is held, since one would outlive a kill."""
        if self.record_of_another_run():
            raise RunError(
                f"Another run with other settings or input is writing to {self.store.url}, so this one stopped. "
                "Give each its own output."
            )
        record = self.record
        if not self._keeps_stored_description:
            cluster = self.settings.cluster.model_dump(mode="json")
            record.settings = without_credentials(
                {"output": self.settings.output, **self._sections, "cluster": cluster}
            )
            record.inputs = self._input.files
            record.credit = self._input.credit
            record.left_out = self._input.left_out.reasons
            record.versions = description.versions()
        record.writer = self.identity  # which marks this run as the folder's owner
        self.own_files.start_list()
        write_record(self.store, record)
        self._has_saved = True

    def discard_results(self) -> None:
        """Save, and remove the tables, figures and report, which no longer follow from the stages and settings."""
        outdated = [name for name in self.own_files.present() if not name.startswith(ROWS_FOLDER)]
        self.own_files.refuse_unless_own(outdated)
        self.own_files.start_list()
        if REPORT_FILE in outdated:  # first, because a report that exists is taken to be up to date
            self.own_files.remove([REPORT_FILE])
        self.record.analysis = None
        self.save()
        self.own_files.remove(outdated)

    def write_rows(self, parts: Iterable[pl.DataFrame]) -> None:
        """Store the table `rows`, in place of any earlier one."""
        sizes: dict[str, int] = {}
        for number, part in enumerate(parts):
            sizes |= self.own_files.write({f"{ROWS_FOLDER}{number:06d}.parquet": as_parquet(part.to_arrow())})
        self.record.row_files = sizes
        earlier = [name for name in self.own_files.present() if name.startswith(ROWS_FOLDER) and name not in sizes]
        self.own_files.remove(earlier)

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        """Add the time that the block takes to this phase's in the record."""
        started = time.monotonic()
        yield
        timings = self.record.timings
        timings[phase] = round(timings.get(phase, 0) + time.monotonic() - started, 2)

    def result(self) -> Result:
        """The tables that are stored so far."""
        return Result(self.store, RunRecord.model_validate(self.record.as_json()))
