"""Find the files that a path names, and open each once."""

import codecs
import glob
import gzip
import hashlib
import io
import posixpath
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import fsspec
from fsspec.core import has_magic

from deceptray.corpora import limits
from deceptray.corpora.reading import Reading
from deceptray.corpora.run_folders import refuse_run
from deceptray.errors import InputError, say, some

TEXT, WORKBOOK, LINES = (".csv", ".tsv", ".txt"), (".xlsx", ".xlsm", ".xls", ".ods"), (".jsonl", ".ndjson")
SPSS = (".sav", ".zsav")
SUFFIXES = (*TEXT, *WORKBOOK, *LINES, *SPSS, ".json", ".parquet", ".eval")
_INSPECT_LOG = re.compile(r"\.eval$|^\d{4}-\d\d-\d\dT.*\.json$")
_ABOUT_INSPECT_LOGS = ("logs.json", "listing.json", "eval-set.json")  # the indexes that Inspect writes beside them
BLOCK_BYTES = 2**20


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


def find_tables(url: str, key: str, parts: Sequence[str] = ()) -> list[File]:
    """The tables that a file name, folder, glob or URL stands for. `key` is the setting, for messages.

    A folder stands for just the files named in `parts`, if there are any.
    """
    files, kind = _find(url, key)
    if kind == "folder":
        refuse_run(url, key, {file.name for file in files})
    if kind == "folder" and parts:
        by_name = {file.name: file for file in files}
        if lacking := [name for name in parts if name not in by_name]:
            raise InputError(f"{key}: {url} lacks {some(lacking)}. To read only some files, give a glob.")
        return [by_name[name] for name in parts]
    if kind == "file" and files[0].suffix not in SUFFIXES:
        raise InputError(f"{key}: {files[0].name} should end in one of {' '.join(SUFFIXES)}, or those and .gz.")
    if any(_INSPECT_LOG.search(posixpath.basename(file.name)) for file in files):
        files = [file for file in files if posixpath.basename(file.name) not in _ABOUT_INSPECT_LOGS]
    tables = [file for file in files if file.suffix in SUFFIXES]
    if kind == "folder":
        # There a .txt is more often a readme than a table, and a subfolder a backup unless it is a partition.
        is_own = re.compile(r"([^/]+=[^/]*/)*[^/]+").fullmatch
        tables = [file for file in tables if is_own(file.name) and file.suffix != ".txt"]
    others = sorted({file.name for file in files} - {file.name for file in tables})
    texts = [name for name in others if suffix_of(name) == ".txt"] if key == "corpus.path" else []
    if texts and not tables:
        raise InputError(
            f"{key}: {url} holds no table, but text files such as {texts[-1]}. If each is a statement, "
            f"{_about_folders(texts)} If they are tables, give a glob, such as **/*.txt."
        )
    if others:
        statements = f" If each .txt file is a statement, {_about_folders(texts)}" if len(texts) > 1 else ""
        say(
            f"Not read from {url}: {some(others)}. Subfolders and .txt files need a glob, such as **/*.csv.{statements}"
        )
    if not tables:
        raise InputError(f"{key}: found no table at {url}.")
    return tables


def _about_folders(names: Sequence[str]) -> str:
    """How to have these text files read as statements."""
    if any("/" in name for name in names):
        return "say what each level of subfolders stands for: corpus.folders=label, or corpus.folders=topic,label."
    return "move it into a subfolder that is named for its label, such as lie/ or truth/, and set corpus.folders=label."


def find_text_files(url: str, key: str) -> list[File]:
    """The .txt files in the subfolders of a folder, or among those that a glob finds."""
    files, _ = _find(url, key)
    texts = [file for file in files if file.suffix == ".txt" and "/" in file.name]
    if not texts:
        raise InputError(
            f"{key}: corpus.folders is set, but {url} has no .txt file in a subfolder. Give the folder that holds the "
            "subfolders, such as lie/ and truth/, and put each file into one of them."
        )
    if others := sorted({file.name for file in files} - {file.name for file in texts}):
        say(f"Not read from {url}: {some(others)}.")
    return texts


def is_dataset_folder(url: str, key: str) -> bool:
    """Whether this is a folder that the `datasets` library has saved."""
    if url.startswith(("http://", "https://")):
        return False
    with _opening(url, key) as (filesystem, path):
        holds = [
            filesystem.isfile(f"{path}/{name}") for name in ("dataset_dict.json", "dataset_info.json", "state.json")
        ]
    return bool(holds[0] or (holds[1] and holds[2]))


@contextmanager
def _opening(url: str, key: str) -> Iterator[tuple[Any, str]]:
    try:
        filesystem, path = fsspec.url_to_fs(url)
        filesystem.invalidate_cache()
        yield filesystem, path.rstrip("/")
    except Exception as error:  # every storage library has its own exceptions
        raise InputError(f"{key}: cannot open {url}: {error}") from None


def _find(url: str, key: str) -> tuple[list[File], str]:
    """All the files but hidden ones, and whether the URL is a `file`, a `folder` or a `glob`."""
    with _opening(url, key) as (filesystem, path):
        if url.startswith(("http://", "https://")) or filesystem.isfile(path):
            name = posixpath.basename(path.partition("?")[0] if "://" in url else path)
            return [File(name, path, filesystem)], "file"
        root = path
        while has_magic(root) and not filesystem.isdir(root):  # a folder's own name may hold brackets
            root = posixpath.dirname(root)
        is_folder = root == path
        found = filesystem.find(path) if is_folder else filesystem.glob(glob.escape(root) + path[len(root) :])
    files = [File(posixpath.relpath(each, root), each, filesystem) for each in sorted(found)]
    files = [file for file in files if not re.search(r"(^|/)(\.|~\$)", file.name)]  # hidden, or an editor's lock
    return files, "folder" if is_folder else "glob"


@contextmanager
def fetched(file: File) -> Iterator[tuple[IO[bytes], str]]:
    """A private, seekable copy and its SHA-256, so that what is fingerprinted is what is read."""
    content = hashlib.sha256()
    with tempfile.TemporaryFile() as copy:
        try:
            options = {"block_size": 0} if "http" in file.filesystem.protocol else {}
            with file.filesystem.open(file.path, "rb", **options) as stream:
                for block in _blocks(file, stream):
                    content.update(block)
                    copy.write(block)
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"{file.name}: cannot be read: {type(error).__name__}: {error}") from None
        copy.seek(0)
        yield copy, content.hexdigest()


def _blocks(file: File, stream: IO[bytes]) -> Iterator[bytes]:
    """The file's content, unzipped. It is refused as soon as it passes a limit."""
    is_zipped = file.name.lower().endswith(".gz")
    source = gzip.GzipFile(fileobj=stream, mode="rb") if is_zipped else stream
    size = line = 0
    while block := source.read(BLOCK_BYTES):
        size += len(block)
        last_break = max(block.rfind(b"\n"), block.rfind(b"\r"))
        line = line + len(block) if last_break < 0 else len(block) - last_break
        if line > limits.LONGEST_LINE and file.suffix in (*TEXT, *LINES):
            raise InputError(f"{file.name}: a line is longer than the limit of {limits.LONGEST_LINE:,} bytes.")
        if size > limits.LARGEST_JSON_FILE and file.suffix == ".json":
            raise InputError(
                f"{file.name}: is past the limit of {limits.LARGEST_JSON_FILE:,} bytes for a .json file. Save it as "
                "JSON Lines or Parquet."
            )
        if is_zipped and size > max(limits.ALWAYS_UNZIPPED, limits.MOST_GROWTH * stream.tell()):
            raise InputError(
                f"{file.name}: unzips past the limit of {limits.ALWAYS_UNZIPPED:,} bytes and {limits.MOST_GROWTH} "
                "times its size. If it really is that large, unzip it first."
            )
        yield block


@contextmanager
def as_text(stream: IO[bytes], reading: Reading, name: str, among: int) -> Iterator[IO[str]]:
    """The file in the encoding that is set. It is one of `among` files."""
    key, encoding = f"{reading.section}.encoding", reading.table.encoding
    try:
        is_utf8 = codecs.lookup(encoding).name == "utf-8"
        text = io.TextIOWrapper(stream, "utf-8-sig" if is_utf8 else encoding, newline="")
    except LookupError:
        raise InputError(f"{key}: {encoding} is not a known encoding.") from None
    try:
        yield text
    except UnicodeError:
        cure = f"Set {key} (cp1252, utf-16, …)."
        if among > 1:
            cure = (
                f"If the {among:,} files differ in their encoding, save them all as UTF-8: {key} holds for every file, "
                "and would garble the others. Set it only if they are all alike."
            )
        raise InputError(f"{name}: is not {encoding} text. {cure}") from None
