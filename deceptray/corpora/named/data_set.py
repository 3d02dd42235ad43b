"""What a named data set declares, and how its file is found."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from deceptray.config import schema
from deceptray.errors import InputError, RunError

Cells = dict[str, Any]  # one row, by role: id, text, label, speaker, topic, and "group NAME" for each group
Written = Mapping[str, list[Cells]]  # the rows that a program wrote, in parts that stand as its files
GITHUB = "https://raw.githubusercontent.com"
TableSettings = TypeVar("TableSettings", schema.Corpus, schema.Facts)
DOWNLOAD_TIMEOUT_SECONDS = 60


@dataclass(frozen=True, kw_only=True)
class Decoding:
    """For a corpus whose rows do not hold each role in a column of its own.

    `decode(cells, where)` gives the row in the ordinary roles, with the label `lie` or `truth`; or a list, if the row
    holds several statements; or None to leave it out. `where` names the row for an InputError. Besides its roles,
    `cells` has the `file`'s name, the row's `position` among that file's, and "column NAME" for each of `columns`.
    """

    decode: Callable[[Cells, str], Cells | list[Cells] | None]
    columns: tuple[str, ...] = ()  # those that it reads besides the roles', where a file has them
    groups: tuple[str, ...] = ()  # those that it derives, which therefore need no column
    why_left_out: str = "the data set's own rule leaves it out"


@dataclass(frozen=True, kw_only=True)
class DataSet:
    """A corpus or a table of facts: where it is, how its columns read, and whom to credit."""

    file: str | Path | None  # a name in the data folder, a file that comes with deceptray, or none for a `program`
    parts: Mapping[str, str] = field(default_factory=dict)  # if `file` is a folder: its files, each with its SHA-256
    credit: str
    settings: Mapping[str, Any] = field(default_factory=dict)  # for `corpus` or `facts`; the user's own win
    folder_url: str | None = None  # where the file is downloaded from
    sha256: str | None = None  # of the published file
    how_to_obtain: str = ""  # for a data set that the user must fetch
    decoding: Decoding | None = None
    # Writes the corpus from `corpus.seed` and the rows of `file`, each of which has its `file` and `row` too.
    program: Callable[[int, list[Cells]], Written] | None = None
    banner: str | None = None  # a caution for the top of the report
    held_out: str | None = None  # what a report calls its holdout values, in the plural
    is_of_people: bool = False  # whether it holds people's own truths and lies; a monitor refuses a probe of those


def resolve(table: TableSettings, known: Mapping[str, DataSet], section: str) -> tuple[TableSettings, DataSet | None]:
    """The data set that the settings name, if any; and those settings, laid over the data set's own."""
    has_own_table = table.path is not None or table.frame is not None
    if table.name is None:
        if not has_own_table:
            raise InputError(f"Set {section}.name ({', '.join(known)}) or {section}.path.")
        return table, None
    if table.name not in known:
        raise InputError(f"{section}.name: should be one of {', '.join(known)} (got {table.name!r}).")
    data_set = known[table.name]
    if not isinstance(data_set.file, str) and has_own_table:
        raise InputError(f"{section}.name={table.name} comes with deceptray. For yours, set {section}.name=null.")

    given = table.model_dump(exclude_unset=True)
    merged = {**data_set.settings, **given}
    merged["columns"] = {**data_set.settings.get("columns", {}), **given.get("columns", {})}
    merged["path"] = table.path if has_own_table else _find(data_set, section)
    merged["frame"] = table.frame
    return type(table).model_validate(merged), data_set


def data_folder() -> Path:
    """Where named data sets are looked for, and downloaded to."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("DECEPTRAY_DATA") or cache / "deceptray").expanduser()


def _find(data_set: DataSet, section: str) -> str | None:
    if not isinstance(data_set.file, str):
        return None if data_set.file is None else str(data_set.file)
    path = data_folder() / data_set.file
    files: dict[Path, str | None] = {path / name: sha256 for name, sha256 in data_set.parts.items()}
    for file, sha256 in (files or {path: data_set.sha256}).items():
        _check_or_download(data_set, file, sha256, section)
    return str(path)


def _check_or_download(data_set: DataSet, path: Path, sha256: str | None, section: str) -> None:
    import pooch

    if path.is_file():
        # Checked here, because pooch would replace a file that differs.
        if sha256 and pooch.file_hash(str(path)) != sha256:
            raise InputError(f"{path} is not the published file. Delete it, or set {section}.path to use it as it is.")
        return
    if data_set.folder_url is None:
        raise InputError(f"{section}.path: give the path of your copy of {data_set.file}. {data_set.how_to_obtain}")
    url = f"{data_set.folder_url}/{path.name}"
    downloader = pooch.HTTPDownloader(timeout=DOWNLOAD_TIMEOUT_SECONDS)
    try:
        pooch.retrieve(url, sha256, fname=path.name, path=path.parent, downloader=downloader)
    except OSError as error:
        raise RunError(f"Could not download {url}: {error}. You can also put the file in {path.parent}.") from None
    except ValueError:
        raise RunError(f"{url} did not give the published file (its SHA-256 differs), so it was not kept.") from None
