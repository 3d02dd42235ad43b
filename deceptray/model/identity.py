"""Which weights a name stands for, found without importing torch."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deceptray.errors import InputError

MODEL_FILES = (".json", ".safetensors", ".bin", ".model", ".txt", ".jinja", ".py")


@dataclass(frozen=True)
class ModelSpec:
    name: str
    revision: str | None = None
    trust_remote_code: bool = False
    fix_mistral_regex: bool = False
    template_options: dict[str, Any] = field(default_factory=dict)

    @property
    def hub_options(self) -> dict[str, Any]:
        return {"revision": self.revision, "trust_remote_code": self.trust_remote_code}


def pin(name: str, revision: str | None, known: dict[str, Any], key: str = "model.name") -> dict[str, Any]:
    """A hub model's commit, or a hash of a folder's files. `known` is an earlier answer, which spares the hashing."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return {"name": name, "revision": _commit(name, revision, key)}
    if not (folder / "config.json").is_file():
        raise InputError(f"{key}: the folder {name} has no config.json. Save the model with save_pretrained().")
    files = sorted(file for file in folder.iterdir() if file.suffix in MODEL_FILES and file.is_file())
    marks = [(file.name, (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file in files]
    stamp = hashlib.sha256(repr(marks).encode()).hexdigest()[:16]
    if known.get("stamp") == stamp:
        content = known["revision"]
    else:
        whole = hashlib.sha256()
        for file in files:
            with file.open("rb") as stream:
                whole.update(hashlib.file_digest(stream, "sha256").digest())
        content = f"sha256:{whole.hexdigest()[:32]}"
    return {"name": str(folder.resolve()), "revision": content, "stamp": stamp}


def _commit(name: str, revision: str | None, key: str) -> str:
    from huggingface_hub import errors, hf_hub_download
    from huggingface_hub.utils import disable_progress_bars, logging

    logging.set_verbosity_error()
    disable_progress_bars()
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
