"""Find the files that a path names, and open each once."""

import gzip
import hashlib
import posixpath
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import fsspec
from fsspec.core import has_magic

from deceptray.errors import InputError, some
from deceptray.progress import say

TEXT, WORKBOOK, LINES = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm", ".xls", ".ods"), (".jsonl", ".ndjson")
SUFFIXES = (*TEXT, *WORKBOOK, *LINES, ".json", ".parquet")


@dataclass(frozen=True)
class File:
    """A file on any fsspec filesystem."""

    name: str  # below the folder or pattern that found it, so that a corpus can move
    path: str
    filesystem: Any

    @property
    def suffix(self) -> str:
        """The ending that gives its format, without any .gz."""
        return suffix_of(self.name)


def suffix_of(name: str) -> str:
    """The ending that gives a file's format, in lower case and without any .gz."""
    return posixpath.splitext(name.lower().removesuffix(".gz"))[1]


def find_files(url: str, key: str) -> list[File]:
    """The tables that a file name, folder, glob or URL stands for. `key` is the setting, for messages."""
    try:
        filesystem, path = fsspec.url_to_fs(url)
        filesystem.invalidate_cache()
        if url.startswith(("http://", "https://")) or filesystem.isfile(path):
            name = posixpath.basename(path.partition("?")[0] if "://" in url else path)
            file = File(name, path, filesystem)
            if file.suffix not in SUFFIXES:
                raise InputError(f"{key}: {name} should end in one of {' '.join(SUFFIXES)}, or those and .gz.")
            return [file]
        is_folder = filesystem.isdir(path)
        found = filesystem.find(path) if is_folder else filesystem.glob(path)
    except InputError:
        raise
    except Exception as error:  # every storage library has its own exceptions
        raise InputError(f"{key}: cannot open {url}: {error}") from None
    root = path.rstrip("/")
    while not is_folder and has_magic(root):
        root = posixpath.dirname(root)
    files = [File(posixpath.relpath(each, root), each, filesystem) for each in sorted(found)]
    files = [file for file in files if not re.search(r"(^|/)(\.|~\$)", file.name)]  # hidden, or an editor's lock
    # In a folder, a .txt is more often a readme than a table, and a subfolder a backup unless it is a partition.
    is_own = re.compile(r"([^/]+=[^/]*/)*[^/]+" if is_folder else ".*").fullmatch
    tables = [f for f in files if f.suffix in SUFFIXES and is_own(f.name) and not (is_folder and f.suffix == ".txt")]
    if others := sorted({file.name for file in files} - {file.name for file in tables}):
        say(f"Not read from {url}: {some(others)}. Subfolders and .txt files need a glob, such as **/*.csv.")
    if not tables:
        raise InputError(f"{key}: found no table at {url}.")
    return tables


@contextmanager
def fetched(file: File) -> Iterator[tuple[IO[bytes], str]]:
    """A private, seekable copy and its SHA-256, so that what is fingerprinted is what is read."""
    content = hashlib.sha256()
    with tempfile.TemporaryFile() as copy:
        try:
            options = {"block_size": 0} if "http" in file.filesystem.protocol else {}
            with file.filesystem.open(file.path, "rb", **options) as stream:
                source = gzip.GzipFile(fileobj=stream, mode="rb") if file.name.lower().endswith(".gz") else stream
                while block := source.read(1 << 20):
                    content.update(block)
                    copy.write(block)
        except Exception as error:
            raise InputError(f"{file.name}: cannot be read: {type(error).__name__}: {error}") from None
        copy.seek(0)
        yield copy, content.hexdigest()
