"""Stream the rows of a table as people really save it. Every cell comes out as text, a list, an object or None."""

import json
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import IO, Any
from urllib.parse import unquote

from deceptray.conversations.nesting import parse_json, require_shallow
from deceptray.corpora import files, inspect_logs, typed_formats
from deceptray.corpora.columns import locate
from deceptray.corpora.delimited import read_delimited
from deceptray.corpora.limits import LONGEST_TEXT
from deceptray.corpora.problems import check_text
from deceptray.corpora.reading import Reading, Row
from deceptray.corpora.records import frame_records, json_records, read_records
from deceptray.corpora.surveys import without_further_headers
from deceptray.corpora.text_files import read_text_files
from deceptray.corpora.workbooks import read_workbook
from deceptray.errors import InputError
from deceptray.storage.record import InputFile

Source = tuple[InputFile, Iterator[Row]]
FILE_COLUMN = "file"  # the file's name without its ending, unless the table has a column of this name


def read_tables(reading: Reading, folders: Sequence[str] = (), parts: Sequence[str] = ()) -> Iterator[Source]:
    """Each file and its rows. Take one file's rows before asking for the next.

    The caller counts the rows, and hashes those of a source that is no single file. With `folders`, the source is a
    folder of text files. `parts` are the files of a named data set that has several.
    """
    frame, path, key = reading.table.frame, str(reading.table.path), f"{reading.section}.path"
    name = "frame" if frame is not None else posixpath.basename(path.partition("*")[0].rstrip("/\\")) or "folder"
    if frame is None and files.is_dataset_folder(path, key):
        frame = typed_formats.open_dataset_folder(path)

    if typed_formats.is_dataset(frame):
        for split, rows in typed_formats.splits_of(frame, name).items():
            yield _source(split, "", reading, partial(typed_formats.read_dataset, rows))
    elif frame is not None:
        yield _source(name, "", reading, partial(read_records, enumerate(frame_records(frame), 1)))
    elif folders:
        yield _source(name, "", reading, partial(read_text_files, files.find_text_files(path, key), folders))
    else:
        found = files.find_tables(path, key, parts)
        for file in found:
            with files.fetched(file) as (stream, sha256):
                yield _source(file.name, sha256, reading, partial(_read_file, stream, len(found)))


def _source(name: str, sha256: str, reading: Reading, read: Callable[[Reading, str], Iterator[Row]]) -> Source:
    """The rows, with the columns that `key=value` folders and the file's name stand for, which it need not have."""
    folders = dict(part.split("=", 1) for part in name.split("/")[:-1] if "=" in part)
    values = [None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for value in folders.values()]
    given = {role: values[index] for role, index in locate(list(folders), reading.wanted, name).items()}
    own_name = posixpath.splitext(name.removesuffix(".gz"))[0]
    from_name = dict.fromkeys(locate([FILE_COLUMN], reading.wanted, name), own_name)
    wanted = {
        role: replace(column, required=column.required and role not in given | from_name)
        for role, column in reading.wanted.items()
    }

    def rows() -> Iterator[Row]:
        for number, cells in without_further_headers(read(replace(reading, wanted=wanted), name), reading, name):
            for role, cell in cells.items():
                if cell is not None:
                    _check_cell(cell, name, number, role)
            yield number, from_name | cells | {role: value for role, value in given.items() if cells.get(role) is None}

    return InputFile(name=name, sha256=sha256), rows()


def _check_cell(cell: Any, name: str, number: int, role: str) -> None:
    """Refuse what is too large, or could not be stored."""
    if isinstance(cell, str) and cell.isascii() and len(cell) <= LONGEST_TEXT:
        return
    where = f"{name}, row {number}, column {role.removeprefix('group ').removeprefix('wide ')}"
    if not isinstance(cell, str):
        require_shallow(cell, where)
        cell = json.dumps(cell, ensure_ascii=False, default=str)
    check_text(cell, where)


def _read_file(stream: IO[bytes], among: int, reading: Reading, name: str) -> Iterator[Row]:
    """One of `among` files, in the way that its suffix calls for."""
    suffix = files.suffix_of(name)
    if suffix in files.WORKBOOK:
        yield from read_workbook(stream, reading, name)
    elif suffix in files.SPSS:
        yield from typed_formats.read_spss(stream, reading, name)
    elif suffix == ".parquet":
        yield from typed_formats.read_parquet(stream, reading, name)
    elif suffix == ".eval":
        yield from inspect_logs.read_eval_file(stream, reading, name)
    else:
        with files.as_text(stream, reading, name, among) as text:
            if suffix in files.TEXT:
                yield from read_delimited(text, reading, name, suffix)
            elif suffix in files.LINES:
                lines = ((number, _json(line, name, number)) for number, line in enumerate(text, 1) if line.strip())
                yield from read_records(lines, reading, name)
            else:
                yield from _read_json(text.read(), reading, name)


def _read_json(text: str, reading: Reading, name: str) -> Iterator[Row]:
    tree = _json(text, name, line=0)
    if inspect_logs.is_inspect_log(tree):
        return inspect_logs.read_json_log(text, reading, name)
    return read_records(enumerate(json_records(tree, reading.wanted, name), 1), reading, name)


def _json(text: str, name: str, line: int) -> Any:
    try:
        return parse_json(text, f"{name}, line {line}" if line else name)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{name}, line {line or error.lineno}: not valid JSON ({error.msg}). A file with one object on each line "
            "should end in .jsonl, and any other in .json."
        ) from None
    except ValueError:
        raise InputError(f"{name}: holds a number with thousands of digits, which is past Python's limit.") from None
