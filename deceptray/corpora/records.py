"""Rows that carry their own keys and typed values: frames, JSON and Parquet."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from deceptray.corpora.columns import Wanted, header_score, locate
from deceptray.corpora.missing_columns import require
from deceptray.corpora.reading import Reading, Row
from deceptray.corpora.rollouts import as_conversations
from deceptray.corpora.surveys import Survey
from deceptray.errors import InputError, some

LARGEST_WHOLE_NUMBER = 1e19  # a larger float keeps its exponent


def as_cell(value: Any) -> Any:
    """A typed value as a CSV file would give it: text, or None if it is empty. Lists and dicts stay."""
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float):
        if math.isnan(value):
            return None
        is_whole = value.is_integer() and abs(value) < LARGEST_WHOLE_NUMBER
        return str(int(value)) if is_whole else str(value)
    if hasattr(value, "tolist"):  # from numpy, which is how pandas holds a list that it read from Parquet
        return as_cell(without_padding(value.tolist()))
    return value if value is None or isinstance(value, list | dict) else str(value)


def without_padding(value: Any) -> Any:
    """Arrow gives each nested object every key that any row has, as null. This takes those keys away again."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list):
        return [without_padding(item) for item in value]
    if isinstance(value, dict):
        return {key: without_padding(item) for key, item in value.items() if item is not None}
    return value


def arrow_records(records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Rows that were held by Arrow, as they were before."""
    for record in records:
        yield {key: without_padding(cell) if isinstance(cell, list | dict) else cell for key, cell in record.items()}


def frame_records(frame: Any) -> Iterable[dict[str, Any]]:
    """The rows of a polars or pandas frame. A pandas frame's named index counts as columns."""
    if hasattr(frame, "iter_rows"):
        return arrow_records(frame.iter_rows(named=True))
    if not hasattr(frame, "notna"):
        raise InputError(
            f"A table in memory should be a polars or pandas DataFrame or a Dataset, not {type(frame).__name__}."
        )
    if frame.columns.has_duplicates:
        raise InputError(f"frame: several columns are called `{frame.columns[frame.columns.duplicated()][0]}`.")
    if levels := [name for name in frame.index.names if name and name not in frame.columns]:
        frame = frame.reset_index(levels)
    return iter(frame.astype(object).where(frame.notna(), None).to_dict("records"))


def read_records(records: Iterable[tuple[int, Any]], reading: Reading, name: str) -> Iterator[Row]:
    """Keys may differ from row to row."""
    places: dict[tuple, dict[str, int]] = {}
    surveys: dict[tuple, Survey] = {}
    seen: dict[Any, None] = {}
    for number, given in records:
        if given is not None and not isinstance(given, dict):
            raise InputError(f"{name}, row {number}: should be an object with named fields.")
        for record in as_conversations(given or {}, name, number):
            cells = [as_cell(value) for value in record.values()]
            if all(cell is None for cell in cells):
                continue
            keys = tuple(record)
            if keys not in places:
                places[keys] = locate(keys, reading.wanted, f"{name}, row {number}")
                surveys[keys] = Survey(keys)
                seen |= dict.fromkeys(keys)
            if reason := surveys[keys].why_left_out(cells):
                reading.left_out.add(reason, [(name, number)])
                continue
            yield number, {role: cells[index] for role, index in places[keys].items()}
    if seen:
        require(list(seen), reading, name)


def json_records(tree: Any, wanted: Wanted, name: str) -> Iterable[Any]:
    """The rows of a JSON file, which may hold a list of them, columns, or one list under some key."""
    if isinstance(tree, list):
        return tree
    if not isinstance(tree, dict):
        raise InputError(f"{name}: should hold a list of objects.")
    if header_score(list(tree), wanted) and all(isinstance(column, list | dict) for column in tree.values()):
        columns = {key: dict(enumerate(c)) if isinstance(c, list) else c for key, c in tree.items()}
        keys = dict.fromkeys(key for column in columns.values() for key in column)
        return [{header: column.get(key) for header, column in columns.items()} for key in keys]
    if isinstance(tree.get("rollouts"), list):
        return list(tree["rollouts"])
    lists = {key: value for key, value in tree.items() if isinstance(value, list)}
    if len(lists) > 1:
        raise InputError(f"{name}: holds the lists {some(list(lists))}. Save the rows as one list of objects.")
    return next(iter(lists.values()), tree.values())
