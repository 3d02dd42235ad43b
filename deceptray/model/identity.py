"""Which weights a name stands for, found without importing torch."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deceptray.errors import InputError
from deceptray.model.quiet import quiet_hub

MODEL_FILES = (".json", ".safetensors", ".bin", ".model", ".txt", ".jinja", ".py")
RUN_FILES = ("run.json", "deceptray-files.json")  # of a run whose output is the model's own folder


@dataclass(frozen=True)
class ModelSpec:
    """All that a worker needs to load a model and its tokenizer."""

    name: str
    revision: str | None = None
    trust_remote_code: bool = False
    fix_mistral_regex: bool = False
    template_options: dict[str, Any] = field(default_factory=dict)

    @property
    def hub_options(self) -> dict[str, Any]:
        """The keywords for transformers' `from_pretrained`."""
        return {"revision": self.revision, "trust_remote_code": self.trust_remote_code}


@dataclass(frozen=True)
class Weights:
    """The exact weights behind a model's name."""

    name: str
    revision: str  # a hub commit, or a hash of a folder's files
    stamp: str | None = None  # only for a folder: a hash of its files' sizes and times, which is quick to take


def find_weights(name: str, revision: str | None, known: Weights | None, key: str = "model.name") -> Weights:
    """`known` is an earlier answer, which spares the hashing of an untouched folder. `key` is for messages."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return Weights(name, _commit(name, revision, key))
    if not (folder / "config.json").is_file():
        raise InputError(f"{key}: the folder {name} has no config.json. Save the model with save_pretrained().")
    files = [file for file in sorted(folder.iterdir()) if _belongs_to_model(file)]
    marks = []
    for file in files:
        status = file.stat()
        marks.append((file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    stamp = hashlib.sha256(repr(marks).encode()).hexdigest()[:16]
    if known and known.stamp == stamp:
        return Weights(str(folder.resolve()), known.revision, stamp)
    whole = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            whole.update(hashlib.file_digest(stream, "sha256").digest())
    return Weights(str(folder.resolve()), f"sha256:{whole.hexdigest()[:32]}", stamp)


def _belongs_to_model(file: Path) -> bool:
    return file.suffix in MODEL_FILES and file.is_file() and file.name not in RUN_FILES


@quiet_hub()
def _commit(name: str, revision: str | None, key: str) -> str:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
    except errors.GatedRepoError:
        raise InputError(
            f"{key}: {name} is gated. Accept its terms at https://huggingface.co/{name}, then set HF_TOKEN."
        ) from None
    except errors.RevisionNotFoundError:
        raise InputError(f"model.revision: {name} has no revision {revision}.") from None
    except (OSError, ValueError, errors.EntryNotFoundError, errors.HfHubHTTPError):
        raise InputError(
            f"{key}: {name} is neither a folder nor a model that the hub serves. Check the spelling and the "
            "connection; a private or gated model needs HF_TOKEN."
        ) from None
