"""Several corpora, each under its own name, as one input."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import polars as pl

from deceptray.config import schema
from deceptray.conversations.turns import Span
from deceptray.corpora.labels import labelled_rows
from deceptray.corpora.missing_columns import MissingColumns
from deceptray.corpora.problems import LeftOut
from deceptray.corpora.statements import Statements
from deceptray.errors import InputError

_CORPUS_SETTING = re.compile(rf"(?<![\w/.-])corpus\.(?=(?:{'|'.join(schema.Corpus.model_fields)})\b)")
IF_UNLABELLED = "If this corpus has no labels and is the control, set transfer.control={name}."


class Corpora:
    """Corpora that have been read. Ids are unique only within a corpus, so rows also have the column `corpus`.

    A file is known as `CORPUS/FILE`. `labelled` has the rows of each corpus but the control, as `labelled_rows` does.
    """

    section = "corpora"

    def __init__(self, settings: Mapping[str, schema.Corpus], control: str | None, span: Span) -> None:
        self.span = span
        self.by_name: dict[str, Statements] = {}
        self.labelled: dict[str, pl.DataFrame] = {}
        self.notices: list[str] = []
        self.left_out = LeftOut()
        for name, own in settings.items():
            with _in_terms_of(name):
                corpus = Statements(own, labelled=name != control, span=span, polarity=True)
                if name != control:
                    self.labelled[name] = _marked(labelled_rows(corpus), name)
            self.by_name[name] = corpus
            self.notices += [f"{name}: {_reworded(notice, name)}" for notice in corpus.notices]
            self.left_out.include(corpus.left_out, prefix=f"{name}/")

        read = self.by_name.items()
        # As they took effect, but not with the place where a named data set was found.
        self.settings = {name: each.settings.model_copy(update={"path": settings[name].path}) for name, each in read}
        self.files = [
            file.model_copy(update={"name": f"{name}/{file.name}"}) for name, each in read for file in each.files
        ]
        self.credit = " ".join(f"{name}: {each.credit}" for name, each in read if each.credit) or None
        self.has_conversations = any(each.has_conversations for _, each in read)

    def rows(self, name: str) -> pl.DataFrame:
        """One corpus's rows without their texts, as they were read."""
        return pl.concat(_marked(batch.drop("text", "messages"), name) for batch in self.by_name[name].batches())

    def shards(self, rows: int) -> Iterator[tuple[str, pl.DataFrame]]:
        """Runs of `rows` rows. None spans two corpora, so a new corpus changes no other's shards."""
        for name, corpus in self.by_name.items():
            for file, shard in corpus.shards(rows):
                yield f"{name}/{file}", _marked(shard, name)


def _marked(rows: pl.DataFrame, name: str) -> pl.DataFrame:
    return rows.with_columns(corpus=pl.lit(name), file=pl.lit(f"{name}/") + pl.col("file"))


def _reworded(message: str, name: str) -> str:
    """A message about one corpus, with its settings called as they are under `corpora`."""
    return _CORPUS_SETTING.sub(f"corpora.{name}.", message)


@contextmanager
def _in_terms_of(name: str) -> Iterator[None]:
    """Have a refusal name the corpus that it is about."""
    try:
        yield
    except InputError as error:
        message = _reworded(str(error), name)
        if f"corpora.{name}." not in message:
            message = f"corpora.{name}: {message}"
        if "no column `label`" in message or message.endswith("The labels are none."):
            message += " " + IF_UNLABELLED.format(name=name)
        if isinstance(error, MissingColumns):
            raise MissingColumns(message, [_reworded(setting, name) for setting in error.settings]) from None
        raise InputError(message) from None
