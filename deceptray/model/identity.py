"""Which weights a name stands for, found without importing torch."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deceptray.errors import InputError
from deceptray.model.hub import hub_file, model_file

MODEL_FILES = (".json", ".safetensors", ".bin", ".model", ".txt", ".jinja", ".py")
RUN_FILES = ("run.json", "deceptray-files.json")  # of a run whose output is the model's own folder
IS_GGUF = (
    "is in GGUF, llama.cpp's quantized format, which cannot be read. Name the model's original safetensors release."
)
CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"


@dataclass(frozen=True)
class Weights:
    """The exact weights behind the name of a model or of an adapter."""

    name: str
    revision: str  # a hub commit, or a hash of a folder's files
    stamp: str | None = None  # only for a folder: a hash of its files' sizes and times, which is quick to take

    @property
    def hub_revision(self) -> str | None:
        """The revision to ask the hub for. A folder has none."""
        return None if self.stamp else self.revision

    def file(self, name: str) -> Path | None:
        """One of its small files, if it has that."""
        return model_file(self.name, name, self.hub_revision)


@dataclass(frozen=True)
class AdapterSpec:
    """A peft adapter, which is put on the model as it loads."""

    name: str
    hub_revision: str | None
    has_tokenizer: bool
    has_head: bool  # whether it was trained on the model with its output head
    is_plain_lora: bool = False  # whether it only adds low-rank terms, and neither reads nor replaces a weight


@dataclass(frozen=True)
class ModelSpec:
    """All that a worker needs to load a model and its tokenizer."""

    name: str
    revision: str | None = None
    trust_remote_code: bool = False
    fix_mistral_regex: bool = False
    template_options: dict[str, Any] = field(default_factory=dict)
    adapter: AdapterSpec | None = None

    @property
    def hub_options(self) -> dict[str, Any]:
        """The keywords for transformers' `from_pretrained`."""
        return {"revision": self.revision, "trust_remote_code": self.trust_remote_code}


def find_weights(name: str, revision: str | None, known: Sequence[Weights] = (), key: str = "model.name") -> Weights:
    """`known` are earlier answers, which spare the hashing of an untouched folder. `key` is for messages."""
    folder = Path(name).expanduser()
    is_model_folder = (folder / CONFIG).is_file() or (folder / ADAPTER_CONFIG).is_file()
    if name.lower().endswith(".gguf") or (not is_model_folder and any(folder.glob("*.gguf"))):
        raise InputError(f"{key}: {name} {IS_GGUF}")
    if not folder.is_dir():
        return Weights(name, _commit(name, revision, key))
    if not is_model_folder:
        raise InputError(f"{key}: the folder {name} has no config.json. Save the model with save_pretrained().")
    files = [file for file in sorted(folder.iterdir()) if _belongs_to_model(file)]
    marks = []
    for file in files:
        status = file.stat()
        marks.append((file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    stamp = hashlib.sha256(repr(marks).encode()).hexdigest()[:16]
    for earlier in known:
        if earlier.stamp == stamp:
            return Weights(str(folder.resolve()), earlier.revision, stamp)
    whole = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            whole.update(hashlib.file_digest(stream, "sha256").digest())
    return Weights(str(folder.resolve()), f"sha256:{whole.hexdigest()[:32]}", stamp)


def _belongs_to_model(file: Path) -> bool:
    return file.suffix in MODEL_FILES and file.is_file() and file.name not in RUN_FILES


def adapter_config(weights: Weights) -> dict[str, Any] | None:
    """The content of adapter_config.json, if these weights are or hold an adapter."""
    file = weights.file(ADAPTER_CONFIG)
    try:
        return dict(json.loads(file.read_text(encoding="utf-8"))) if file else None
    except (ValueError, TypeError):
        raise InputError(f"{weights.name}: its {ADAPTER_CONFIG} is not valid JSON.") from None


def _commit(name: str, revision: str | None, key: str) -> str:
    from huggingface_hub import constants

    for config in (CONFIG, ADAPTER_CONFIG):  # an adapter has no config.json
        if file := hub_file(name, config, revision, key):
            return file.parent.name
    if "gguf" in name.lower():
        raise InputError(f"{key}: {name} {IS_GGUF}")
    if constants.HF_HUB_OFFLINE:
        raise InputError(
            f"{key}: {name} is neither a folder nor a model in the cache, and offline mode forbids a download. Unset "
            "HF_HUB_OFFLINE and TRANSFORMERS_OFFLINE, or give a folder."
        )
    raise InputError(
        f"{key}: {name} is neither a folder nor a model that the hub serves. Check the spelling; a "
        "private or gated model needs HF_TOKEN."
    )
