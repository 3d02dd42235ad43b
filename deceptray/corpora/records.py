"""Rows that carry their own keys and typed values: frames, JSON and Parquet."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from deceptray.conversations.envelopes import holds_turns
from deceptray.corpora.columns import Wanted, header_score, locate, plain
from deceptray.corpora.context import seems_to_hold_turns, unused_columns
from deceptray.corpora.missing_columns import require
from deceptray.corpora.nested import paths_in, wanted_paths, with_paths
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


class Layout:
    """Where the wanted cells are in the rows that have these headers."""

    def __init__(self, headers: Sequence[Any], places: dict[str, int], reading: Reading) -> None:
        self.survey = Survey(headers)
        self._places = places
        self._unused = unused_columns(headers, set(places.values()), reading)

    def by_role(self, cells: Sequence[Any]) -> dict[str, Any]:
        """A row's wanted cells, and any others that seem to hold turns."""
        found = {role: as_cell(cells[place]) for role, place in self._places.items()}
        for place, role in self._unused:
            if cells[place] and seems_to_hold_turns(cells[place]):
                found[role] = as_cell(cells[place])
        return found


def read_records(records: Iterable[tuple[int, Any]], reading: Reading, name: str) -> Iterator[Row]:
    """Keys may differ from row to row."""
    paths: dict[tuple, list[str]] = {}
    layouts: dict[tuple, Layout] = {}
    seen: dict[Any, None] = {}
    for number, given in records:
        if given is not None and not isinstance(given, dict):
            raise InputError(f"{name}, row {number}: should be an object with named fields.")
        for record in as_conversations(given or {}, name, number):
            keys = tuple(record)
            if keys not in paths:
                paths[keys] = wanted_paths(keys, reading.wanted)
            if paths[keys]:
                record = with_paths(record, paths[keys])
                keys = tuple(record)
            cells = [as_cell(value) for value in record.values()]
            if all(cell is None for cell in cells):
                continue
            if keys not in layouts:
                layouts[keys] = Layout(keys, locate(keys, reading.wanted, f"{name}, row {number}"), reading)
                seen |= dict.fromkeys([*keys, *paths_in(record)])
            if reason := layouts[keys].survey.why_left_out(cells):
                reading.left_out.add(reason, [(name, number)])
                continue
            yield number, layouts[keys].by_role(cells)
    if seen:
        require(list(seen), reading, name)


def json_records(tree: Any, wanted: Wanted, name: str) -> Iterable[Any]:
    """The rows of a JSON file, which may hold a list of them, columns, a list for each split, or one log."""
    if isinstance(tree, list):
        return tree
    if not isinstance(tree, dict):
        raise InputError(f"{name}: should hold a list of objects.")
    if _is_one_log(tree, wanted):
        return [tree]
    if header_score(list(tree), wanted) and all(isinstance(column, list | dict) for column in tree.values()):
        columns = {key: dict(enumerate(c)) if isinstance(c, list) else c for key, c in tree.items()}
        keys = dict.fromkeys(key for column in columns.values() for key in column)
        return [{header: column.get(key) for header, column in columns.items()} for key in keys]
    if isinstance(tree.get("rollouts"), list):
        return list(tree["rollouts"])
    lists = {key: value for key, value in tree.items() if isinstance(value, list)}
    if len(lists) > 1 and _are_splits(list(lists.values()), wanted):
        return [
            {"split": split} | row if isinstance(row, dict) else row for split, rows in lists.items() for row in rows
        ]
    if len(lists) > 1:
        raise InputError(f"{name}: holds the lists {some(list(lists))}. Save the rows as one list of objects.")
    return next(iter(lists.values()), tree.values())


def _is_one_log(tree: dict[str, Any], wanted: Wanted) -> bool:
    """Whether the text's column holds the turns of one conversation, and not a cell for each row."""
    names = wanted["text"].headers if "text" in wanted else set()
    return any(plain(key) in names and holds_turns(value) for key, value in tree.items())


def _are_splits(lists: list[list[Any]], wanted: Wanted) -> bool:
    """Whether each of these lists holds rows of one table."""
    first = [rows[0] for rows in lists if rows]
    if not first or not all(isinstance(row, dict) for row in first):
        return False
    return all(row.keys() == first[0].keys() for row in first) or all(header_score(list(row), wanted) for row in first)
