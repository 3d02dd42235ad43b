"""Columns that are paths into nested records, such as `scores.match.value`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from deceptray.conversations.reading import unsaved
from deceptray.corpora.columns import Wanted, plain, root_of
from deceptray.errors import InputError

ABSENT = object()
DEEPEST_SUGGESTED = 4  # steps in a path


def wanted_paths(headers: Iterable[Any], wanted: Wanted) -> list[str]:
    """The wanted names that are not among the headers, but lead into one of those columns."""
    present = set(map(plain, headers))
    names = dict.fromkeys(name for column in wanted.values() for name in column.names if "." in name)
    return [name for name in names if plain(name) not in present and plain(root_of(name)) in present]


def with_paths(record: dict[str, Any], paths: Sequence[str]) -> dict[str, Any]:
    """The record with a field for each of these paths that it has."""
    found = {path: _follow(record, path.split(".")) for path in paths}
    return record | {path: value for path, value in found.items() if value is not ABSENT}


def paths_in(record: Mapping[Any, Any], above: tuple[str, ...] = ()) -> Iterator[str]:
    """The paths to the single values in a record's nested objects, for a message that offers columns."""
    for key, value in record.items():
        path = (*above, str(key))
        if isinstance(value, dict) and len(path) < DEEPEST_SUGGESTED:
            yield from paths_in(value, path)
        elif above and not isinstance(value, list | dict):
            yield ".".join(path)


def _follow(value: Any, steps: Sequence[str]) -> Any:
    if not steps:
        return value
    value = _as_nested(value)
    if isinstance(value, list):
        is_index = steps[0].removeprefix("-").isdecimal() and -len(value) <= int(steps[0]) < len(value)
        return _follow(value[int(steps[0])], steps[1:]) if is_index else ABSENT
    if not isinstance(value, dict):
        return ABSENT
    for count in range(1, len(steps) + 1):  # a key may have dots in it
        name = ".".join(steps[:count])
        keys = [name] if name in value else [key for key in value if plain(key) == plain(name)]
        if len(keys) == 1 and (found := _follow(value[keys[0]], steps[count:])) is not ABSENT:
            return found
    return ABSENT


def _as_nested(cell: Any) -> Any:
    """A list or an object, even if it was saved as text or is held by numpy."""
    if hasattr(cell, "tolist"):
        return cell.tolist()
    if not isinstance(cell, str) or not cell.lstrip().startswith(("{", "[")):
        return cell
    try:
        return unsaved(cell.strip(), "")
    except InputError:
        return cell
