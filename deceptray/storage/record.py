"""run.json: what a run is, what it has planned and what it has finished. docs/format.md explains each field."""

import hashlib
import json
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer

from deceptray.errors import InputError, redact
from deceptray.storage.migration import migrate_record
from deceptray.storage.store import Store

FORMAT = 1
RECORD_FILE = "run.json"
# A location, or a message that may name one. It is stored without the user, password and query of any URL in it.
Redacted = Annotated[str, PlainSerializer(redact, when_used="json")]


def _absent_until_set() -> Any:
    """A field that is left out of the JSON while it is None."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Record(BaseModel):
    """A part of run.json. Keys that this version does not know are kept as they are."""

    model_config = ConfigDict(extra="allow")


class InputFile(Record):
    """A file, or another run, that was read."""

    name: Redacted
    sha256: str
    rows: int = 0


class LeftOutRows(Record):
    """How many rows were left out for one reason, and the file and row number of the first ones."""

    count: int = 0
    rows: list[tuple[Redacted, int]] = []


class AdapterRecord(Record):
    """An adapter that was put on a model. The fields are as the model's."""

    name: Redacted
    revision: str
    stamp: str | None = _absent_until_set()


class ModelRecord(Record):
    """The weights that a stage used, and their shape."""

    name: Redacted
    revision: str  # a hub commit, or a hash of a folder's files
    stamp: str | None = _absent_until_set()  # only for a folder: a hash of its files' sizes and times
    blocks: int
    width: int
    vocabulary: int
    context: int | None
    tokenizer: dict[str, Any] | None = _absent_until_set()
    adapter: AdapterRecord | None = _absent_until_set()
    quantization: str | None = _absent_until_set()  # the format of the checkpoint, such as "bitsandbytes NF4"
    runner: int = 1  # the version of the code that ran it

    @property
    def weights(self) -> str:
        """What identifies the weights that were run: the revision, together with the adapter's if there is one."""
        return f"sha256:{digest(self.revision, self.adapter.revision)}" if self.adapter else self.revision

    @property
    def full_name(self) -> str:
        """The name, together with the adapter's if there is one."""
        return f"{self.name} with {self.adapter.name}" if self.adapter else self.name

    @property
    def is_folder(self) -> bool:
        """Whether the model came from a folder and not from the hub."""
        return self.stamp is not None


class Shard(Record):
    """Some rows that one actor computes together, and stores as one file in each of its stage's folders."""

    name: str
    digest: str  # a hash of its rows
    rows: int
    source: Redacted  # the input that its rows come from
    tokens: int | None = _absent_until_set()  # known once it is tokenised
    too_long: list[tuple[str, int]] | None = _absent_until_set()  # the id and row of each text past the limit
    bytes: list[int] | None = _absent_until_set()  # its files' sizes, once they have been checked

    def file_in(self, folder: str) -> str:
        """The name of this shard's file in one of its stage's folders."""
        return f"{folder}/{self.name}.parquet"


class StageRecord(Record):
    """One pass of a model over all the rows."""

    dtype: str | None = None
    device: str | None = _absent_until_set()
    notices: list[Redacted] = []
    folders: list[str]
    layers: list[int]
    model: ModelRecord
    depends: dict[str, Any]  # the settings that decide its values, by name
    recipe: int
    shard_rows: int
    shards: list[Shard]
    has_conversations: bool | None = _absent_until_set()
    busy_seconds: float | None = _absent_until_set()


class TuningRecord(Record):
    """What a tuned lens is trained from."""

    model: ModelRecord
    depends: dict[str, Any]
    dtype: str
    tokens: int


class AnalysisRecord(Record):
    """A finished analysis. The study's own summary stands beside these fields."""

    key: str  # a hash of all that the results follow from
    files: dict[str, int]  # sizes, by name
    notices: list[Redacted]
    caveats: list[str] = []  # what has been corrected since the release that made it


class RunRecord(Record):
    """The whole of run.json."""

    format: int
    study: str
    stages: dict[str, StageRecord]
    timings: dict[str, float] = {}
    settings: dict[str, Any] = {}
    inputs: list[InputFile] = []
    sources: list[InputFile] = []  # whatever else was read, such as directions, a lens or another run
    credit: str | None = None
    versions: dict[str, str] = {}
    left_out: dict[str, LeftOutRows] = {}
    writer: str | None = None  # the identity of the run that saved last
    row_files: dict[str, int] | None = _absent_until_set()
    sha256: dict[str, str] = {}  # of `row_files` and of the analysis's files
    shard_folders: list[str] = []  # those of its stages, and of any that it has had
    tuning: TuningRecord | None = _absent_until_set()
    analysis: AnalysisRecord | None = _absent_until_set()

    @property
    def has_results(self) -> bool:
        """Whether a command has finished here. `extract` stores rows, and no analysis."""
        return self.analysis is not None or self.row_files is not None

    def result_sizes(self) -> dict[str, int]:
        """The size of each file of the results other than shards, by name."""
        return (self.row_files or {}) | (self.analysis.files if self.analysis else {})

    def shard_files(self) -> set[str]:
        """The names of all the stages' files."""
        stages = self.stages.values()
        return {shard.file_in(folder) for stage in stages for folder in stage.folders for shard in stage.shards}

    def fingerprint(self) -> str:
        """A hash that changes whenever the results do."""
        return digest(self.analysis.key if self.analysis else None, self.sha256, sorted(self.shard_files()))

    def as_json(self) -> dict[str, Any]:
        """The record as run.json holds it, without credentials."""
        return self.model_dump(mode="json")


def digest(*parts: object) -> str:
    """A short hash of values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def read_record(store: Store, file: str = RECORD_FILE) -> RunRecord | None:
    """The stored record in today's form, or None if the folder has none. Its settings stay as they were stored."""
    data = store.read(file)
    if data is None:
        return None
    try:
        content = json.loads(data)
        version = int(content["format"])
        if version > FORMAT:
            raise InputError(
                f"{store.url} has stored format {version}; this version reads {FORMAT}. Upgrade deceptray."
            )
        return RunRecord.model_validate(migrate_record(content))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{store.url}/{file} is not a deceptray record. Move it, or choose another output.") from None


def write_record(store: Store, record: RunRecord, file: str = RECORD_FILE) -> None:
    """Replace the stored record."""
    store.write(file, json.dumps(record.as_json(), indent=1).encode())
