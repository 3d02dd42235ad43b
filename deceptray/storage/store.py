"""A run's folder on any fsspec URL. A file appears whole or not at all."""

import base64
import hashlib
import io
import os
import posixpath
import shutil
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fsspec.implementations.local import LocalFileSystem

from deceptray.errors import DeceptrayError, InputError, RunError

ABANDONED_AFTER_SECONDS = 3600


def vector_column(matrix: np.ndarray) -> pa.Array:
    """A matrix as a column with a fixed-size list of float32 for each row."""
    return pa.FixedSizeListArray.from_arrays(np.ascontiguousarray(matrix, np.float32).reshape(-1), matrix.shape[1])


def as_parquet(table: pa.Table) -> bytes:
    """A table as the bytes of a Parquet file with checksums. Vectors get the encoding that compresses them best."""
    vectors = [f"{field.name}.list.element" for field in table.schema if pa.types.is_fixed_size_list(field.type)]
    buffer = io.BytesIO()
    pq.write_table(
        table.cast(pa.schema([field.with_type(_plain(field.type)) for field in table.schema])),
        buffer,
        compression="zstd",
        use_dictionary=not vectors,
        use_byte_stream_split=vectors or False,
        write_page_checksum=True,
    )
    return buffer.getvalue()


class _WatchedFile:
    """pyarrow raises OSError both for a wrong checksum and for a read that failed. This keeps the latter."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.failure: Exception | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def read(self, size: int = -1) -> bytes:
        try:
            return bytes(self._file.read(size))
        except Exception as error:
            self.failure = error
            raise


class Store:
    """The files under one folder or URL. `key` is the setting that named it, for messages."""

    def __init__(self, url: str, key: str = "output") -> None:
        try:
            self._fs, self._root = fsspec.url_to_fs(url)
        except (ImportError, ValueError, OSError) as error:
            raise InputError(f"{key}: cannot open {url}: {error}. S3 and GCS need the s3 or gcs extra.") from None
        self.is_local = isinstance(self._fs, LocalFileSystem)
        self._is_s3 = url.startswith(("s3://", "s3a://"))
        if self._is_s3:  # `write` sends an MD5, and some stores refuse botocore's own checksum beside it
            client = self._fs.config_kwargs | {"request_checksum_calculation": "when_required"}
            self._fs, _ = fsspec.url_to_fs(url, config_kwargs=client)
        self.url: str = self._root if self.is_local else url.rstrip("/")
        if self.is_local and os.path.isfile(self._root):
            raise InputError(f"{key}: {url} is a file; name a folder.")

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return Store, (self.url,)

    @contextmanager
    def _trying(self, verb: str, name: str) -> Iterator[str]:
        try:
            yield posixpath.join(self._root, name)
        except DeceptrayError:
            raise
        except Exception as error:  # every storage library has its own exceptions
            raise RunError(
                f"Could not {verb} {self.url}/{name}: {str(error) or type(error).__name__}. "
                "Finished work is kept: mend the storage and run the same command again."
            ) from None

    def write(self, name: str, data: bytes) -> int:
        """Write or replace a file, and return its size. For anything but a shard or a checkpoint, use `OwnFiles`."""
        with self._trying("write", name) as path:
            if not self.is_local:
                # Without the MD5, SeaweedFS stores an upload cut just after its headers as an empty object.
                options = {"ContentMD5": _md5(data)} if self._is_s3 else {}
                self._fs.pipe_file(path, data, **options)
                return len(data)
            target = Path(path)
            target.parent.mkdir(parents=True, exist_ok=True)
            aside = target.with_name(f".{uuid.uuid4().hex}.partial")
            try:
                aside.write_bytes(data)
                aside.replace(target)
            finally:
                aside.unlink(missing_ok=True)
        return len(data)

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if there is no such file."""
        with self._trying("read", name) as path, suppress(FileNotFoundError):
            return bytes(self._fs.cat_file(path))
        return None

    def sizes(self, folder: str) -> dict[str, int]:
        """The size of each visible file or link directly in `folder`, by its name under the root."""
        with self._trying("list", folder) as path, suppress(FileNotFoundError):
            self._fs.invalidate_cache()
            sizes = {}
            for entry in self._fs.ls(path, detail=True):
                name = posixpath.basename(entry["name"])
                if entry["type"] != "directory" and name and not name.startswith("."):
                    sizes[posixpath.join(folder, name)] = entry["size"]
            return sizes
        return {}

    def remove(self, names: Collection[str]) -> None:
        """Remove those of these files that exist."""
        for name in names:
            with self._trying("remove", name) as path, suppress(FileNotFoundError):
                self._fs.rm_file(path)

    def move(self, name: str, new_name: str) -> None:
        """Give a file another name, in place of any file that has it. Another process may have done so already."""
        with self._trying("move", name) as path, suppress(FileNotFoundError):
            target = posixpath.join(self._root, new_name)
            if self.is_local:
                Path(target).parent.mkdir(parents=True, exist_ok=True)
                shutil.move(path, target)  # a rename, unless the user has linked a folder to another disk
            else:
                self._fs.cp_file(path, target)
                self._fs.rm_file(path)

    def remove_if_empty(self, folder: str) -> None:
        """Object storage has no empty folders to remove."""
        if self.is_local:
            with suppress(OSError):
                Path(self._root, folder).rmdir()

    def remove_abandoned_writes(self, folder: str) -> None:
        """Remove the half-written files that a killed process has left on a local disk."""
        if not self.is_local:
            return
        for aside in Path(self._root, folder).glob(f".{'[0-9a-f]' * 32}.partial"):
            with suppress(FileNotFoundError):
                if time.time() - aside.stat().st_mtime > ABANDONED_AFTER_SECONDS:
                    aside.unlink()

    def write_table(self, name: str, table: pa.Table) -> int:
        """Write a table as Parquet, and return the file's size."""
        return self.write(name, as_parquet(table))

    def read_table(self, name: str, columns: Sequence[str] | None = None) -> pa.Table:
        """A Parquet file, or some of its columns, with the checksums verified."""
        with self._trying("read", name) as path, self._fs.open(path, "rb", cache_type="none") as file:
            watched = _WatchedFile(file)
            try:
                return pq.ParquetFile(watched, page_checksum_verification=True).read(columns, use_threads=False)
            except (pa.ArrowInvalid, OSError) as error:
                if watched.failure:  # the storage's own, after its client's retries; the file may well be sound
                    raise watched.failure from None
                raise RunError(f"{self.url}/{name} is damaged ({error}). Delete it and run again.") from None

    def column_names(self, name: str) -> list[str]:
        """The columns of a Parquet file, from its footer."""
        with self._trying("read", name) as path, self._fs.open(path, "rb", cache_type="none") as file:
            return list(pq.read_schema(file).names)

    def row_count(self, name: str) -> int | None:
        """From the Parquet footer; None if the file is absent or cut short."""
        with self._trying("read", name) as path, suppress(FileNotFoundError, pa.ArrowInvalid):
            self._fs.invalidate_cache()
            with self._fs.open(path, "rb", cache_type="none") as file:
                return int(pq.ParquetFile(file).metadata.num_rows)
        return None


def _md5(data: bytes) -> str:
    return base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()


def _plain(kind: pa.DataType) -> pa.DataType:
    """Polars exports its own string and list types; stored files hold the ordinary ones."""
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return pa.string()
    return pa.list_(_plain(kind.value_type)) if pa.types.is_large_list(kind) else kind
