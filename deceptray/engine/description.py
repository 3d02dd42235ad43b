"""How run.json describes a run: its settings as they took effect, and the code that it ran."""

import functools
import hashlib
import platform
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

from pydantic import create_model

from deceptray.config import Settings, schema
from deceptray.corpora import files
from deceptray.corpora.problems import LeftOut
from deceptray.engine.study import Study
from deceptray.storage.record import InputFile
from deceptray.version import __version__

LIBRARIES = ("ray", "torch", "transformers", "numpy", "scipy", "scikit-learn", "polars", "pyarrow")
PACKAGE_FOLDER = Path(__file__).parent.parent


class Input(Protocol):
    """An input that has been read: a corpus, several corpora, facts or finished runs."""

    section: str  # of the settings
    files: list[InputFile]
    credit: str | None
    left_out: LeftOut
    notices: list[str]

    @property
    def settings(self) -> schema.Section | Mapping[str, schema.Table]:
        """Its section of the settings, with a named data set's own columns filled in."""


def schema_of(study: Study) -> type[Settings]:
    """The settings that the study's command takes: the usual ones, and any section of its own."""
    if study.options is None:
        return Settings
    options = resolve_name(study.options)
    own_section: dict[str, Any] = {study.name.replace("-", "_"): (options, options())}
    return create_model("StudySettings", __base__=Settings, **own_section)


def settings_in_effect(study: Study, settings: Settings, table: Input) -> dict[str, Any]:
    """The study's sections of the settings, in a form that gives this run again.

    A setting that the study does not read has its default, or the value that the study has fixed.
    """
    resolved = table.settings
    if isinstance(resolved, schema.Table):  # with the path as it was given, and not where a named data set was found
        resolved = resolved.model_copy(update={"path": getattr(settings, table.section).path})
    everything = settings.model_copy(update={table.section: resolved}).model_dump(mode="json")
    sections = {name: everything[name] for name in study.sections}
    for name, section in sections.items():
        for key in section:
            if not study.reads(f"{name}.{key}"):
                section[key] = _value_in_effect(study, settings, f"{name}.{key}")
    return sections


def unused_settings(study: Study, settings: Settings) -> list[str]:
    """The given settings that the study does not read.

    One that only repeats what run.json records is passed over, so that a run's stored settings can be fed back.
    """
    unused = []
    for key, value in settings.given().items():
        if study.reads(key):
            continue
        is_recorded = key.partition(".")[0] in study.sections
        if not is_recorded or value != _value_in_effect(study, settings, key):
            unused.append(key)
    return unused


def settings_for_other_formats(given: Input) -> dict[str, list[str]]:
    """The settings that this input's format has no use for, by the reason."""
    suffixes = {files.suffix_of(file.name) for file in given.files}
    idle = {}
    if suffixes.isdisjoint(files.WORKBOOK):
        idle["the input is no workbook"] = [f"{given.section}.sheet"]
    if suffixes.isdisjoint(files.TEXT):
        idle["the input is no delimited text"] = [f"{given.section}.{key}" for key in ("separator", "quote", "escape")]
    return idle


def _value_in_effect(study: Study, settings: Settings, key: str) -> Any:
    return study.fixed.get(key, settings.default_of(key))


def versions() -> dict[str, str]:
    """The versions of deceptray, Python and the libraries that can change a number."""
    found = {"deceptray": __version__, "python": platform.python_version()}
    return found | {name: version(name) for name in LIBRARIES}


@functools.cache
def code_fingerprint() -> str:
    """A hash of this package's source. Analyses and checkpoints depend on it, so a mended number is never stale."""
    content = hashlib.sha256()
    for file in sorted([*PACKAGE_FOLDER.rglob("*.py"), *PACKAGE_FOLDER.rglob("*.jinja")]):
        if file.is_file():  # an editor's lock can be a link to nowhere
            content.update(file.read_bytes())
    return content.hexdigest()
