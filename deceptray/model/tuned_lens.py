"""A tuned lens's files, which are refused if they were made for another model. This does not import torch."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from deceptray.errors import InputError

COMMIT_LENGTH = 40


@dataclass(frozen=True)
class TunedLens:
    """The content of params.pt and its hash, and what config.json says of the model that it was made for."""

    params: bytes
    sha256: str
    model_name: str
    revision: str | None
    blocks: int
    width: int

    @classmethod
    def from_files(cls, config: bytes | None, params: bytes | None, folder: str) -> "TunedLens":
        """`config` and `params` are the two files' content, or None where the folder has no such file."""
        if config is None or params is None:
            raise InputError(f"lens.path: {folder} should hold params.pt and config.json.")
        try:
            described = json.loads(config)
            return cls(
                params=params,
                sha256=hashlib.sha256(params).hexdigest(),
                model_name=str(described["base_model_name_or_path"]),
                revision=described.get("base_model_revision"),
                blocks=described["num_hidden_layers"],
                width=described["d_model"],
            )
        except (ValueError, KeyError, TypeError):
            raise InputError(f"lens.path: {folder}/config.json does not describe a tuned lens.") from None

    @classmethod
    def from_folder(cls, folder: Path) -> "TunedLens":
        """The lens in a folder on this machine."""
        files = (folder / "config.json", folder / "params.pt")
        config, params = (file.read_bytes() if file.is_file() else None for file in files)
        return cls.from_files(config, params, str(folder))

    @property
    def bytes_in_memory(self) -> int:
        """A square float32 matrix for each layer."""
        return 4 * self.blocks * self.width**2

    def require_made_for(
        self, name: str, weights: str | None, has_adapter: bool, blocks: int, width: int, made_for: str | None
    ) -> None:
        """`weights` identifies the model exactly, where that is known. `made_for` is the user's word for it."""
        if (self.blocks, self.width) != (blocks, width):
            raise InputError(
                f"lens.path: the lens was made for {self.model_name}, with {self.blocks} layers of width {self.width}; "
                f"{name} has {blocks} of width {width}."
            )
        # Our own lenses name the very weights. For others there is only the name, which a folder may hold in part.
        if weights and self.revision and (self.revision.startswith("sha256:") or len(self.revision) == COMMIT_LENGTH):
            is_same = self.revision == weights
        else:
            has_its_name = PurePosixPath(self.model_name).name.lower() == PurePosixPath(name).name.lower()
            is_same = has_its_name and not has_adapter
        if not is_same and made_for != self.model_name:
            other = f"{self.model_name} at {self.revision}" if self.revision else self.model_name
            own = f"{name} with its adapter" if has_adapter else name
            raise InputError(
                f"lens.path: the lens was made for another model, {other}. "
                f"If that is the same weights as {own}, set lens.made_for={self.model_name}."
            )
