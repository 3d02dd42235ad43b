"""Several corpora, each under its own name, as one `Corpus`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import cast

import polars as pl

from deceptray.config import schema
from deceptray.conversations.turns import Span
from deceptray.corpora.corpus import Corpus
from deceptray.corpora.missing_columns import WITHOUT_LABELS, MissingColumns
from deceptray.corpora.problems import LeftOut
from deceptray.corpora.statements import read_statements
from deceptray.errors import InputError

_CORPUS_SETTING = re.compile(rf"(?<![\w/.-])corpus\.(?=(?:{'|'.join(schema.Corpus.model_fields)})\b)")
IF_UNLABELLED = "If this corpus has no labels and is the control, set transfer.control={name}."


def read_corpora(settings: Mapping[str, schema.Corpus], control: str | None, span: Span) -> Corpus:
    """Read each corpus, and join them. The control's labels are not read, so its `is_lie` is null."""
    parts: dict[str, Corpus] = {}
    in_effect, notices, left_out = {}, [], LeftOut()
    for name, own in settings.items():
        with _in_terms_of(name):
            part = parts[name] = read_statements(own, labelled=name != control, span=span, polarity=True)
        # As they took effect, but not with the place where a named data set was found.
        in_effect[name] = cast(schema.Corpus, part.settings).model_copy(update={"path": own.path})
        notices += [f"{name}: {_reworded(notice, name)}" for notice in part.notices]
        left_out.include(part.left_out, prefix=f"{name}/")

    named = parts.items()
    return Corpus(
        batches=lambda: (_marked(batch, name) for name, part in named for batch in part.batches()),
        labelled=pl.concat([_marked(part.rows(), name) for name, part in named], how="diagonal_relaxed"),
        span=span,
        has_conversations=any(part.has_conversations for part in parts.values()),
        parts=parts,
        section="corpora",
        settings=in_effect,
        files=[file.model_copy(update={"name": f"{name}/{file.name}"}) for name, part in named for file in part.files],
        credit=_credit(parts),
        left_out=left_out,
        notices=notices,
    )


def _credit(parts: Mapping[str, Corpus]) -> str | None:
    """Each credit once, after the names of the corpora that it is for."""
    names: dict[str, list[str]] = {}
    for name, part in parts.items():
        if part.credit:
            names.setdefault(part.credit, []).append(name)
    return " ".join(f"{', '.join(own)}: {credit}" for credit, own in names.items()) or None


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
        if WITHOUT_LABELS in message or "no column `label`" in message:
            message += " " + IF_UNLABELLED.format(name=name)
        if isinstance(error, MissingColumns):
            raise MissingColumns(message, [_reworded(setting, name) for setting in error.settings]) from None
        raise InputError(message) from None
