"""One command at work in one output folder."""

import os
import platform
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from typing import Any

import polars as pl

from deceptray.cluster import Cluster
from deceptray.cluster.local import in_job
from deceptray.config import Settings
from deceptray.corpora.facts import Facts
from deceptray.corpora.problems import LeftOut
from deceptray.corpora.statements import Statements
from deceptray.errors import InputError, RunError
from deceptray.progress import say
from deceptray.storage.record import FORMAT, Record, digest, read_record, without_credentials, write_record
from deceptray.storage.results import Result
from deceptray.storage.store import Store
from deceptray.version import __version__

LIBRARIES = ("ray", "torch", "transformers", "numpy", "scipy", "scikit-learn", "polars", "pyarrow")
SECTIONS = {
    "ladder": ("model", "corpus", "extract", "probe", "audits", "report"),
    "lens": ("model", "facts", "prompts", "lens", "extract", "probe", "report"),
    "tune-lens": ("model", "corpus", "tune"),
}
DERIVED_FOLDERS = ("predictions", "audits", "figures")
OWN_FOLDERS = ("rows", "activations", "lens", "ask", "checkpoints", *DERIVED_FOLDERS)


class Run(ExitStack):
    def __init__(self, settings: Settings, study: str, dry_run: bool = False) -> None:
        super().__init__()
        if settings.model.name is None:
            raise InputError("model.name: name a hub model or a folder, such as HuggingFaceTB/SmolLM2-135M-Instruct.")
        self.settings, self.dry_run = settings, dry_run
        self.cluster = self.enter_context(Cluster(settings.cluster))
        self.store = Store(settings.output)
        if in_job() and self.store.is_local and not os.path.isabs(os.path.expanduser(settings.output.split("://")[-1])):
            raise InputError(
                f"output: {settings.output} is relative, so it would land in the job's temporary folder and be lost. "
                "Give a URL such as s3://bucket/run."
            )
        stored = read_record(self.store)
        if stored is None and not settings.overwrite:
            taken = next((folder for folder in OWN_FOLDERS if self.store.sizes(folder)), None)
            if taken and (stored := read_record(self.store)) is None:  # a twin of this run may just have begun
                raise InputError(
                    f"output: {settings.output}/{taken} holds files, but there is no run.json. Choose another "
                    "output, or set overwrite=true to delete them."
                )
        if stored and stored["study"] != study:
            raise InputError(f"output: {settings.output} holds a {stored['study']} run. Choose another output.")
        self.record: Record = stored or {"format": FORMAT, "study": study, "stages": {}, "timings": {}}
        self._claimed = False
        self._written: dict[str, int] = {}
        self._said: list[str] = []

    def describe_input(self, source: Statements | Facts) -> None:
        """Call once the input is read. What follows from the settings and the input is this run's identity."""
        files, credit = source.files, source.credit
        section = "facts" if isinstance(source, Facts) else "corpus"
        # With a named data set's own columns filled in, so that the stored settings give this run again.
        table = source.settings.model_copy(update={"path": getattr(self.settings, section).path})
        everything = without_credentials(self.settings.model_copy(update={section: table}).model_dump(mode="json"))
        settings = {section: everything[section] for section in SECTIONS[self.record["study"]]}
        self.identity = digest(settings, [(file["name"], file["sha256"]) for file in files])
        self._about: Record = {
            "settings": {"output": everything["output"], **settings, "cluster": everything["cluster"]},
            "inputs": files,
            "credit": credit,
            "versions": {"deceptray": __version__, "python": platform.python_version()}
            | {name: version(name) for name in LIBRARIES},
        }
        if credit:
            say(credit)

    def keep_description(self) -> None:
        self._about = {}

    @property
    def is_described_anew(self) -> bool:
        """Whether saving would put other settings or input beside the stored results."""
        return bool(self._about) and self.record.get("writer") != self.identity

    def note_left_out(self, left_out: LeftOut) -> None:
        self._about["left_out"] = left_out.reasons
        for line in left_out.lines():
            self.notice(line)

    def notice(self, message: str) -> None:
        """Said once, and kept for the report."""
        if message not in self._said:
            self._said.append(message)
            say(message)

    def expects_gpu(self) -> bool:
        """Whether the model will run on GPUs. No Ray is started to find out, and a dry run joins no cluster."""
        device = self.settings.model.device
        if device != "auto":
            return device == "cuda"
        if self.cluster.starts_own_ray:
            import torch

            return torch.cuda.is_available()
        return self.dry_run or self.cluster.pool(device).device == "cuda"

    def require_shared_output(self) -> None:
        if self.store.is_local and not self.settings.output.startswith("file://") and self.cluster.spans_nodes():
            raise InputError(
                f"output: {self.settings.output} is a local path, which would scatter the shards over the nodes. "
                "Give a URL such as s3://bucket/run, or file:///path if every node mounts that folder."
            )

    def stored_by_another(self) -> Record | None:
        """The record, if a run with other settings has taken this output since this one began writing."""
        stored = read_record(self.store) if self._claimed else None
        return stored if stored and stored["writer"] != self.identity else None

    def save(self) -> None:
        """The run that began last owns the output. No lock is held, because a lock would outlive a kill."""
        if self.stored_by_another():
            raise RunError(
                f"Another run with other settings or input is writing to {self.store.url}, so this one stopped. "
                "Give each its own output."
            )
        self.record |= self._about | {"writer": self.identity}
        write_record(self.store, self.record)
        self._claimed = True

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        timings = self.record["timings"]
        timings[name] = round(timings.get(name, 0) + time.monotonic() - started, 2)

    def write_rows(self, frames: Iterable[pl.DataFrame]) -> None:
        sizes = {}
        for index, frame in enumerate(frames):
            name = f"rows/{index:06d}.parquet"
            sizes[name] = self.store.write_table(name, frame.to_arrow())
        self.record["row_files"] = sizes
        self.store.prune("rows", sizes)

    def is_whole(self, files: dict[str, int]) -> bool:
        folders = {name.rpartition("/")[0] for name in files}
        sizes = {name: size for folder in folders for name, size in self.store.sizes(folder).items()}
        return bool(files) and all(sizes.get(name) == size for name, size in files.items())

    def drop_analysis(self) -> None:
        """Remove results that no longer follow from the stored stages and settings."""
        files = self.record.pop("analysis", {}).get("files", {})
        self.save()
        self.store.remove([name for name in files if "/" not in name] + ["report.html"] * bool(files))
        for folder in DERIVED_FOLDERS:
            self.store.prune(folder)

    def needs_analysis(self, *inputs: Any) -> bool:
        """False if the stored results are whole and already follow from this run's identity and `inputs`."""
        shards = [[shard["name"] for shard in stage["shards"]] for stage in self.record["stages"].values()]
        self._analysis_key = digest(self.identity, shards, inputs, __version__)
        stored = self.record.get("analysis")
        if stored and stored["key"] == self._analysis_key:
            if self.is_whole(stored["files"] | self.record.get("row_files", {})):
                say("Nothing is missing; showing the stored results.")
                return False
            self.save()
        elif stored:
            self.drop_analysis()
        else:
            self.save()
        return True

    def write(self, name: str, table: pl.DataFrame) -> None:
        self._written[f"{name}.parquet"] = self.store.write_table(f"{name}.parquet", table.to_arrow())

    def finish(self, summary: Record, files: dict[str, int] | None = None) -> None:
        written = self._written | (files or {})
        self.record["analysis"] = {"key": self._analysis_key, "files": written, "notices": self._said} | summary
        self.save()
        for folder in DERIVED_FOLDERS[:2]:
            self.store.prune(folder, written)

    def result(self) -> Result:
        return Result(self.store, without_credentials(self.record))
