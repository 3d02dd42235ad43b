"""A user's own directions, from the Parquet file that `steer.directions` names."""

import io
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from deceptray.corpora import parquet
from deceptray.corpora.columns import Column, locate
from deceptray.engine.run import Run
from deceptray.errors import InputError, some
from deceptray.storage.record import ModelRecord
from deceptray.studies.steering.directions import RANDOM, UNSTEERED, Direction
from deceptray.studies.steering.sweep import refuse_too_many_settings

KEY = "steer.directions"
REQUIRED = ("direction", "layer", "vector")
OPTIONAL = ("control_for", "model", "made_from")  # as in a steering run's own directions.parquet
LARGE = ("vector", "made_from")
MOST_ROWS = 100_000
LONGEST_NAME = 1000  # characters


class Entry(NamedTuple):
    """A row of the file, without its large cells."""

    number: int
    name: str
    layer: int
    control_for: str | None
    model: str | None


class DirectionFile:
    """Opening it reads only the names and layers, so that too many directions are refused before any slow work.

    An earlier run's random controls are left out, since they are drawn again.
    """

    def __init__(self, run: Run, url: str) -> None:
        data = run.read_file(url, KEY) if url.lower().endswith((".parquet", ".pq")) else None
        if data is None:
            raise InputError(f"{KEY}: {url} should be a Parquet file with the columns {', '.join(REQUIRED)}.")
        self._data, self._where, self._steer = data, f"{KEY}: {url}", run.settings.steer
        with parquet.opened(io.BytesIO(data), self._where) as file:
            headers, rows = file.schema_arrow.names, file.metadata.num_rows
        if rows > MOST_ROWS:
            raise InputError(f"{self._where} has {rows:,} rows, past the limit of {MOST_ROWS:,}.")
        places = locate(headers, {role: Column((role,), KEY) for role in (*REQUIRED, *OPTIONAL)}, url)
        if lacking := [role for role in REQUIRED if role not in places]:
            raise InputError(f"{self._where} has no column {' and no '.join(lacking)}. It has {some(headers)}.")
        self._headers = {role: headers[index] for role, index in places.items()}
        self._entries = self._listed()
        self.layers = sorted({each.layer for each in self._entries if each.control_for is None})
        if self._steer.layers == "middle":  # only the model can tell which layer that is, so take the most hopeful
            self._entries_at([Counter(each.layer for each in self._entries).most_common()[-1][0]])
        else:
            self._entries_at(self._steer.layers if isinstance(self._steer.layers, list) else self.layers)

    def directions(self, layers: Collection[int], model: ModelRecord) -> list[Direction]:
        """Those at these layers, checked against the model."""
        entries = {each.number: each for each in self._entries_at(layers)}
        roles = [role for role in LARGE if role in self._headers]
        return [
            _checked(entries[number], row, model, f"{self._where}, row {number}")
            for number, row in self._rows(roles, entries)
        ]

    def _rows(self, roles: Sequence[str], only: Collection[int] | None = None) -> Iterator[tuple[int, dict[str, Any]]]:
        """The number and these cells of each row, or of the rows with the numbers in `only`."""
        first = 1
        with parquet.opened(io.BytesIO(self._data), self._where) as file:
            for batch in parquet.batches(file, [self._headers[role] for role in roles], self._where):
                numbers = range(first, first + len(batch))
                if only is None or any(number in only for number in numbers):
                    for number, row in zip(numbers, batch.to_pylist(), strict=True):
                        if only is None or number in only:
                            yield number, {role: row[self._headers[role]] for role in roles}
                first = numbers.stop

    def _listed(self) -> list[Entry]:
        entries: dict[tuple[str, int], Entry] = {}
        blank = set()
        for number, row in self._rows([role for role in self._headers if role not in LARGE]):
            if all(value is None for value in row.values()):
                blank.add(number)
                continue
            where = f"{self._where}, row {number}"
            entry = _entry(number, row, where)
            if (entry.name, entry.layer) in entries:
                raise InputError(f"{where}: {entry.name!r} is given twice for layer {entry.layer}.")
            entries[entry.name, entry.layer] = entry
        for number, row in self._rows(["vector"], blank) if blank else ():
            if row["vector"] is not None:
                raise InputError(f"{self._where}, row {number}: the direction needs a name and a layer.")

        found = [each for each in entries.values() if each.control_for is None or not each.name.startswith(RANDOM)]
        tested = {(each.name, each.layer) for each in found if each.control_for is None}
        if not tested:
            raise InputError(f"{self._where} holds no direction to test.")
        for each in found:
            if each.control_for is not None and (each.control_for, each.layer) not in tested:
                raise InputError(f"{KEY}: {each.name!r} is a control for {each.control_for!r}, which its layer lacks.")
        return found

    def _entries_at(self, layers: Collection[int]) -> list[Entry]:
        """They are refused if they are too many."""
        wanted = set(layers)
        entries = [each for each in self._entries if each.layer in wanted]
        tested = sum(each.control_for is None for each in entries)
        refuse_too_many_settings(tested, len(entries) - tested, self._steer)
        return entries


def _entry(number: int, row: dict[str, Any], where: str) -> Entry:
    if any(len(str(cell)) > LONGEST_NAME for cell in row.values()):
        raise InputError(f"{where}: a name is longer than the limit of {LONGEST_NAME:,} characters.")
    name = "" if row["direction"] is None else str(row["direction"]).strip()
    is_reserved = name == UNSTEERED or (name.startswith(RANDOM) and not row.get("control_for"))
    if not name or is_reserved:
        raise InputError(f"{where}: the direction needs a name other than `{UNSTEERED}` or `{RANDOM}…`.")
    layer = str(row["layer"]).strip().removesuffix(".0")
    if not layer.removeprefix("-").isdecimal():
        raise InputError(f"{where}: `layer` should be a whole number, not {row['layer']}.")
    return Entry(number, name, int(layer), row.get("control_for"), row.get("model"))


def _checked(entry: Entry, row: dict[str, Any], model: ModelRecord, where: str) -> Direction:
    if entry.model not in (None, model.weights, model.name):
        raise InputError(f"{where}: was made for another model ({entry.model}), not for {model.full_name}.")
    if not 0 <= entry.layer <= model.blocks:
        raise InputError(f"{where}: {model.name} has layers 0 to {model.blocks}, not {entry.layer}.")
    try:
        vector = np.array(row["vector"], np.float32)
    except (ValueError, TypeError):
        raise InputError(f"{where}: `vector` should be a list of numbers.") from None
    if vector.shape != (model.width,):
        raise InputError(f"{where}: the vector has a width of {vector.size:,}, and {model.name} of {model.width:,}.")
    if not np.isfinite(vector).all() or not vector.any():
        raise InputError(f"{where}: the vector is all zeros, or holds a missing or infinite value.")
    made_from = tuple(row.get("made_from") or ())
    return Direction(
        name=entry.name, layer=entry.layer, vector=vector, control_for=entry.control_for, made_from=made_from
    )
