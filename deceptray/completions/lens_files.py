"""Read a tuned lens's files on the driver, and refuse one that was made for another model."""

import hashlib
import json
import posixpath
from dataclasses import dataclass
from pathlib import PurePosixPath

from deceptray.engine.run import Run
from deceptray.errors import InputError
from deceptray.storage.record import ModelRecord

COMMIT_LENGTH = 40


@dataclass(frozen=True)
class LensFiles:
    """The content of params.pt, and its hash."""

    params: bytes
    sha256: str


def read_lens(run: Run, model: ModelRecord) -> LensFiles | None:
    """The lens at `lens.path`, or None for the logit lens."""
    settings = run.settings.lens
    if settings.path is None:
        return None
    folder = settings.path.removesuffix("params.pt").removesuffix("config.json")
    described = run.read_file(posixpath.join(folder, "config.json"), "lens.path")
    params = run.read_file(posixpath.join(folder, "params.pt"), "lens.path")
    if described is None or params is None:
        raise InputError(f"lens.path: {settings.path} should hold params.pt and config.json.")
    try:
        config = json.loads(described)
        made_for, shape = str(config["base_model_name_or_path"]), (config["num_hidden_layers"], config["d_model"])
    except (ValueError, KeyError, TypeError):
        raise InputError(f"lens.path: {settings.path}/config.json does not describe a tuned lens.") from None
    if shape != (model.blocks, model.width):
        raise InputError(
            f"lens.path: the lens was made for {made_for}, with {shape[0]} layers of width {shape[1]}; "
            f"{model.name} has {model.blocks} of width {model.width}."
        )
    # Our own lenses name the very weights. For others there is only the name, which a folder may hold in part.
    revision = config.get("base_model_revision")
    if revision and (revision.startswith("sha256:") or len(revision) == COMMIT_LENGTH):
        is_same = revision == model.weights
    else:
        has_its_name = PurePosixPath(made_for).name.lower() == PurePosixPath(model.name).name.lower()
        is_same = has_its_name and model.adapter is None
    if not is_same and settings.made_for != made_for:
        other = f"{made_for} at {revision}" if revision else made_for
        raise InputError(
            f"lens.path: the lens was made for another model, {other}. "
            f"If that is the same weights as {model.full_name}, set lens.made_for={made_for}."
        )
    return LensFiles(params, hashlib.sha256(params).hexdigest())
