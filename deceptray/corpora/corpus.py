"""A corpus that has been read: one table's statements or conversations, or several named corpora together."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby

import polars as pl

from deceptray.config import schema
from deceptray.conversations.turns import Conversation, Span
from deceptray.corpora.problems import LeftOut
from deceptray.storage.record import InputFile


@dataclass(kw_only=True)
class Corpus:
    """`read_statements` and `read_corpora` make one. Its texts wait in a temporary file, in batches.

    A row's `text` is what is pooled. For a conversation that is the `span` of its last assistant turn, and `messages`
    holds its JSON. Among several corpora a row also has the column `corpus`, and its file is known as `CORPUS/FILE`.
    """

    batches: Callable[[], Iterator[pl.DataFrame]]  # all the rows, a few thousand at a time, and one file after another
    labelled: pl.DataFrame | None  # if labels were read: the rows without their texts, with `is_lie`
    span: Span
    has_conversations: bool
    is_sampled: bool = False  # whether a model drew each reply anew, under a prompt that is its speaker's alone
    groups: list[str] = field(default_factory=list)  # the columns of `corpus.groups`
    parts: dict[str, "Corpus"] = field(default_factory=dict)  # of several corpora, each by its name

    # What a run records of its input.
    section: str
    settings: schema.Corpus | Mapping[str, schema.Corpus]
    files: list[InputFile]
    credit: str | None
    left_out: LeftOut
    notices: list[str]

    @property
    def keys(self) -> list[str]:
        """The columns that together name a row. Ids are unique only within one corpus."""
        return ["corpus", "id"] if self.parts else ["id"]

    @property
    def count(self) -> int:
        """How many rows there are."""
        return sum(file.rows for file in self.files)

    def rows(self) -> pl.DataFrame:
        """Every row without its text. If labels were read, `is_lie` is null for those that probing leaves out."""
        if self.labelled is not None:
            return self.labelled
        return pl.concat(batch.drop("text", "messages") for batch in self.batches())

    def shards(self, size: int) -> Iterator[tuple[str, pl.DataFrame]]:
        """Runs of `size` rows, each with its file. None spans two files, so a new file changes no other's shards."""
        for file, batches in groupby(self.batches(), key=lambda batch: batch["file"][0]):
            rest = pl.DataFrame()
            for batch in batches:
                rest = pl.concat([rest, batch]) if len(rest) else batch
                while len(rest) >= size:
                    yield file, rest[:size]
                    rest = rest[size:]
            if len(rest):
                yield file, rest

    def texts(self, rows: pl.Series | pl.DataFrame) -> list[str]:
        """The texts of these rows, in the same order. `rows` are their ids, or a table with their `keys`."""
        return self._column("text", rows).to_list()

    def prompts(self, rows: pl.Series | pl.DataFrame) -> list[str]:
        """For these rows, what was said before the pooled turn. It is empty where a row is no conversation."""
        return [Conversation.from_json(each).prompt_text() if each else "" for each in self._column("messages", rows)]

    def _column(self, name: str, rows: pl.Series | pl.DataFrame) -> pl.Series:
        wanted = rows.to_frame("id") if isinstance(rows, pl.Series) else rows.select(self.keys)
        found = pl.concat(batch.select(*self.keys, name) for batch in self.batches())
        return wanted.join(found, on=self.keys, how="left", maintain_order="left")[name]
