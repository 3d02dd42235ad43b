"""How a study declares one pass of a model over some rows. A `Stage` gives the pass its shards and resumes it."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow as pa

from deceptray.cluster.resources import Pool

if TYPE_CHECKING:
    from deceptray.model.tokens import Encoded

SHARD_ROWS = 256
Tables = Mapping[str, pa.Table]  # by folder


@dataclass(frozen=True)
class Tokenised:
    """One shard as its worker gets it.

    `columns` has a value for each row that is to be stored, and `id` is one of them. There is a text for each row,
    unless several rows branch off one text.
    """

    texts: list["Encoded"]
    columns: dict[str, list[Any]]
    too_long: list[tuple[str, int]] = field(default_factory=list)  # the id and row of each text that was cut or skipped
    # By folder, the names of another stage's shards of the same rows, whose tables are to be computed too.
    other_shards: Mapping[str, str] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        """How many rows each of the shard's tables has."""
        return len(self.columns["id"])

    @property
    def tokens(self) -> int:
        """How many tokens the model reads. A further branch of a text costs only its last token."""
        return sum(len(text.tokens) for text in self.texts) + self.rows - len(self.texts)


@dataclass(frozen=True, kw_only=True)
class ModelPass:
    """Some rows, how they become tokens, what a model makes of those, and what that depends on."""

    name: str  # of the stage in run.json
    title: str  # of the progress bar
    unit: str  # what the progress bar counts

    # Given the number of rows per shard, yields each shard's source (such as a file's name) and its rows.
    cut: Callable[[int], Iterator[tuple[str, pl.DataFrame]]]
    # Asked only if neither the settings nor the stored shards give a shard's size.
    usual_rows: Callable[[], int] = lambda: SHARD_ROWS
    # Runs on the driver, so that it can refuse a row before any model loads.
    tokenise: Callable[[pl.DataFrame], Tokenised]
    # Runs in the workers, on two threads of each, so it must be picklable and keep to its own shard.
    compute: Callable[[Any, Tokenised], Tables]
    # `compute` is given a `Model`, unless this loads another kind, which then has `take_seconds()` and `notices` too.
    load: Callable[[Pool], Any] | None = None

    folders: Sequence[str]  # each shard has one table in each
    row_bytes: int  # about how much is stored for one row
    layers: Sequence[int]  # a model that needs no head is loaded only as far as the deepest of them
    lens_bytes: int = 0  # the memory that a tuned lens takes beside the model

    # What decides a shard's values, besides the model: some columns of its rows, and some settings by name.
    content: Sequence[str]
    depends: Mapping[str, Any]
    # Names whose stored value made no difference, such as extract.too_long when no text was too long.
    may_differ: Collection[str] = ()
    replaceable: bool = False  # whether a change recomputes the stage without overwrite=true

    # The version of the code that turns rows and settings into values. Raise it with a fix that changes them.
    code_version: int = 1  # stored as `recipe`
    # Given an earlier version, says how its shards differ from today's, or None if for this model they do not.
    change_since: Callable[[int], str | None] = lambda version: "an earlier release computed its shards differently"
