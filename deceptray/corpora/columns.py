"""Match the columns that are wanted with the headers that a table has."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from deceptray.errors import InputError


@dataclass(frozen=True)
class Column:
    """A column that a reader looks for. `setting` is what a user changes to name another."""

    names: tuple[str, ...]  # the first that the table has is used
    setting: str
    required: bool = False

    @cached_property
    def headers(self) -> set[str]:
        """The `plain` headers that may be this column, or hold it."""
        return {plain(header) for name in self.names for header in (name, root_of(name))}


Wanted = Mapping[str, Column]


def plain(header: Any) -> str:
    """A header without regard to letter case, underscores or spacing."""
    return " ".join(unicodedata.normalize("NFKC", str(header or "")).replace("_", " ").split()).casefold()


def root_of(name: str) -> str:
    """The column that a path into nested records, such as `scores.match.value`, begins with."""
    return name.partition(".")[0]


def header_score(cells: Sequence[Any], wanted: Wanted) -> int:
    """How many wanted columns a row names; 0 unless it names all that are required."""
    names = {plain(cell) for cell in cells}
    found = {role for role, column in wanted.items() if names & column.headers}
    return len(found) if all(role in found for role, column in wanted.items() if column.required) else 0


def locate(headers: Sequence[Any], wanted: Wanted, where: str) -> dict[str, int]:
    """The index of each wanted column that is there, by its role."""
    places, spelt = {}, list(map(plain, headers))
    for role, column in wanted.items():
        for name in column.names:
            sought = plain(name)
            matches = [index for index, header in enumerate(spelt) if header == sought]
            if len(matches) > 1:
                matches = [index for index in matches if headers[index] == name] or matches
            if len(matches) > 1:
                raise InputError(f"{where}: {len(matches)} columns are called `{name}`. Rename all but one.")
            if matches:
                places[role] = matches[0]
                break
    return places
