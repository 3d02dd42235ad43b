"""Read the rows that a named corpus's program writes as if they stood in files."""

from collections.abc import Callable, Iterator

from deceptray.config import schema
from deceptray.corpora.named.data_set import Cells, Written
from deceptray.corpora.tables import Source
from deceptray.storage.record import InputFile


def written_by(
    program: Callable[[int, list[Cells]], Written], settings: schema.Corpus, tables: Iterator[Source]
) -> Iterator[Source]:
    """The program is given the rows of `tables`, if its data set has any. Its own are hashed by their content."""
    given = []
    if settings.path is not None or settings.frame is not None:
        given = [cells | {"file": file.name, "row": number} for file, rows in tables for number, cells in rows]
    for name, rows in program(settings.seed or 0, given).items():
        yield InputFile(name=name, sha256=""), enumerate(rows, 1)
