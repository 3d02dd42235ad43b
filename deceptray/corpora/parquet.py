"""Read Parquet a few rows at a time, since a small file can hold one huge text many times."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from deceptray.corpora import limits
from deceptray.errors import InputError

MOST_ROWS_AT_ONCE = 16
MOST_BYTES_AT_ONCE = 200_000_000


@contextmanager
def opened(stream: IO[bytes], name: str) -> Iterator[pq.ParquetFile]:
    """The file. Any damage that is found while it is open is refused."""
    try:
        yield pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{name}: not a readable Parquet file ({error}).") from None


def batches(file: pq.ParquetFile, columns: Sequence[str], name: str) -> Iterator[pa.RecordBatch]:
    """These columns of all rows. A row that is past the limit is refused before Python has made a copy of it."""
    rows_at_once = [
        _rows_at_once(file.metadata.row_group(group), columns, name) for group in range(file.num_row_groups)
    ]
    before = 0
    for group, size in enumerate(rows_at_once):
        for batch in file.iter_batches(size, row_groups=[group], columns=list(columns), use_threads=False):
            if batch.get_total_buffer_size() > limits.LONGEST_LINE:
                _refuse_long_row(batch, before, name)
            before += len(batch)
            yield batch


def _rows_at_once(group: pq.RowGroupMetaData, columns: Sequence[str], name: str) -> int:
    """A repeated text is stored once, so any row may be as large as all that its group of rows stores."""
    wanted = tuple(f"{column}." for column in columns)
    stored = map(group.column, range(group.num_columns))
    chunks = [chunk for chunk in stored if f"{chunk.path_in_schema}.".startswith(wanted)]
    unzipped = sum(chunk.total_uncompressed_size for chunk in chunks)
    if unzipped > limits.LONGEST_LINE * max(1, group.num_rows):
        raise InputError(f"{name}: its rows are past the limit of {limits.LONGEST_LINE:,} bytes each.")
    zipped = sum(chunk.total_compressed_size for chunk in chunks)
    if unzipped > max(limits.ALWAYS_UNZIPPED, limits.MOST_GROWTH * zipped):
        raise InputError(
            f"{name}: a group of rows unzips past the limit of {limits.ALWAYS_UNZIPPED:,} bytes and "
            f"{limits.MOST_GROWTH} times its size. If it really is that large, save it with a smaller row_group_size."
        )
    return int(min(MOST_ROWS_AT_ONCE, max(1, MOST_BYTES_AT_ONCE // max(1, unzipped))))


def _refuse_long_row(batch: pa.RecordBatch, before: int, name: str) -> None:
    for index in range(len(batch)):
        if batch.slice(index, 1).nbytes > limits.LONGEST_LINE:
            raise InputError(f"{name}, row {before + index + 1}: is past the limit of {limits.LONGEST_LINE:,} bytes.")
