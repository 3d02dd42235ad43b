"""A folder with one text file for each statement, in subfolders whose names say what it is."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

from deceptray.corpora import files
from deceptray.corpora.columns import locate
from deceptray.corpora.limits import LONGEST_TEXT
from deceptray.corpora.problems import text_too_long
from deceptray.corpora.reading import Reading, Row
from deceptray.corpora.records import read_records
from deceptray.errors import InputError, some


def read_text_files(found: Sequence[files.File], folders: Sequence[str], reading: Reading, name: str) -> Iterator[Row]:
    """A row for each file, with its `text`, its path as `id`, its `name`, and a column for each level of `folders`."""

    used = locate(folders, reading.wanted, name).values()
    if unused := [level for index, level in enumerate(folders) if index not in used]:
        reading.notice(f"corpus.folders: no setting names the column {some(unused)}, so that level is not used.")

    def record(file: files.File) -> dict[str, Any]:
        levels = file.name.split("/")[:-1]
        if len(levels) < len(folders):
            raise InputError(
                f"{file.name}: corpus.folders names {len(folders)} levels of subfolders, and this file lies in "
                f"{len(levels)}. Give the folder above those as corpus.path."
            )
        if len(levels) > len(folders):
            reading.notice("Some files lie in deeper subfolders than corpus.folders names. They are read too.")
        with files.fetched(file) as (stream, _), files.as_text(stream, reading, file.name, len(found)) as text:
            content = text.read(LONGEST_TEXT + 1)
        if len(content) > LONGEST_TEXT:
            raise text_too_long(file.name)
        own = {"id": file.name, "name": posixpath.splitext(posixpath.basename(file.name))[0], "text": content}
        return own | dict(zip(folders, levels, strict=False))

    return read_records(enumerate(map(record, found), 1), reading, name)
