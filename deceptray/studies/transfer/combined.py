"""All the corpora's rows in one table and one design, so that one matrix serves every probe."""

from dataclasses import dataclass, fields, replace
from itertools import combinations
from typing import cast

import numpy as np
import polars as pl

from deceptray.config import schema
from deceptray.corpora.corpus import Corpus
from deceptray.corpora.statements import POLARITY
from deceptray.errors import InputError
from deceptray.evaluation.designs import arrange, codes_of, natural_order
from deceptray.evaluation.leaks import (
    FAMILY,
    KEPT_APART,
    NAMES,
    OWN_WORDS,
    are_same_names,
    fingerprint_column,
    keys_of,
    texts_to_compare,
    with_words_hash,
)
from deceptray.probe.copies import find_families
from deceptray.probe.design import Design

STORED = ["corpus", "tested_as", "id", "text_hash", "words_hash", "is_lie", "speaker", "topic", "holdout", POLARITY]
STORED += ["file", "row", "words", "characters"]
ONE_LABEL = "its topic has only lies or only truths"


@dataclass(frozen=True, kw_only=True)
class Combined:
    """`rows`, `design` and `keys` have the same order.

    A row's `tested_as` is its corpus, or `CORPUS/TOPIC` where topics stand as corpora. In the design each of those is a
    topic, with its place in `names` as its code. The control comes after them, and its rows count as truths there.
    """

    rows: pl.DataFrame
    design: Design
    names: list[str]  # of the labelled corpora
    control: str | None
    keys: np.ndarray  # (rows, keys): as `Design.apart`, but across corpora too

    def rows_of(self, *names: str) -> np.ndarray:
        """The places of these corpora's rows."""
        return np.flatnonzero(self.rows["tested_as"].is_in(names).to_numpy())

    def codes(self, names: tuple[str, ...]) -> tuple[int, ...]:
        """These labelled corpora as topics of the design."""
        return tuple(map(self.names.index, names))

    def stored_rows(self) -> pl.DataFrame:
        """The table `rows`."""
        return self.rows.select(STORED).with_columns(fingerprint_column(self.rows))


def combine(settings: schema.Transfer, corpora: Corpus, every_row: pl.DataFrame) -> Combined:
    """Join those of the corpora's rows that have a label or are the control's."""
    control, by_topic = settings.control, settings.by_topic
    tables, designs, texts = [], [], []
    for name in (name for name in corpora.parts if name != control):
        rows = _tested_rows(every_row.filter(corpus=name), corpora, name, name in by_topic)
        arranged = arrange(rows, texts_to_compare(corpora.parts[name], rows))
        tables.append(arranged.rows)
        designs.append(arranged.design)
    names = [name for rows in tables for name in sorted(rows["tested_as"].unique(), key=natural_order)]
    if control is not None:
        rows = every_row.filter(corpus=control)
        if rows.is_empty():
            raise InputError(f"corpora.{control}: every text is too long. Set extract.too_long=truncate.")
        tables.append(rows.with_columns(tested_as=pl.lit(control)))
        designs.append(_design_without_labels(len(rows)))
    for rows in tables:
        texts += texts_to_compare(corpora.parts[rows["corpus"][0]], rows)

    columns = [name for name in STORED if name != "words_hash"]
    rows = with_words_hash(pl.concat(table.select(columns) for table in tables), texts)
    design = _joined(designs)
    every_name = [*names, control] if control else names
    design = replace(
        design,
        topic=rows["tested_as"].replace_strict(every_name, range(len(every_name))).to_numpy(),
        subtopic=design.topic,
        # A pair is one speaker's on one of the corpus's own topics.
        speaker=np.unique(design.speaker * design.topics + design.topic, return_inverse=True)[1],
        # Rows with one text share one vector, which would not be the text's own across plain texts and conversations.
        text=codes_of(rows["corpus"] + rows["text_hash"]),
    )
    found = find_families(texts, rows.select("corpus", "topic").rows())
    rows = rows.with_columns(pl.Series(FAMILY, found.family), pl.Series(OWN_WORDS, found.own_words))
    owner = pl.col("corpus").replace_strict(_owners_of_names(corpora, rows, settings.same_speakers))
    named = rows.with_columns(pl.concat_str(owner, name, separator="\n").alias(name) for name in NAMES)
    keys = np.column_stack([cast(np.ndarray, design.family), keys_of(named, KEPT_APART)])
    return Combined(rows=rows, design=design, names=names, control=control, keys=keys)


def _owners_of_names(corpora: Corpus, rows: pl.DataFrame, answer: str | list[str] | None) -> dict[str, str]:
    """For each corpus, a name that it has in common with those whose speakers and holdout values are its own."""
    owners = {name: name for name in corpora.parts}
    data_set = {name: cast(schema.Corpus, part.settings).name for name, part in corpora.parts.items()}
    for first, second in combinations(corpora.parts, 2):
        both = rows.filter(corpus=first), rows.filter(corpus=second)
        if are_same_names((first, second), (data_set[first], data_set[second]), both, answer):
            owners = {name: owners[first] if owner == owners[second] else owner for name, owner in owners.items()}
    return owners


def _tested_rows(rows: pl.DataFrame, corpora: Corpus, name: str, is_by_topic: bool) -> pl.DataFrame:
    """A corpus's labelled rows, with `tested_as`."""
    rows = rows.drop_nulls("is_lie")
    if is_by_topic and rows["topic"].n_unique() < 2:
        raise InputError(f"transfer.by_topic: {name} has only one topic. Set corpora.{name}.columns.topic.")
    rows = rows.with_columns(tested_as=f"{name}/" + pl.col("topic") if is_by_topic else pl.lit(name))
    if is_by_topic and f"{name}/others" in rows["tested_as"]:
        raise InputError(f"transfer.by_topic: {name} has a topic called `others`, a name that is reserved. Rename it.")
    has_both = pl.col("is_lie").n_unique().over("tested_as") == 2
    if not rows.select(has_both.any()).item():
        raise InputError(f"corpora.{name}: {'no topic has' if is_by_topic else 'it needs'} both lies and truths.")
    corpora.left_out.add(ONE_LABEL, rows.filter(~has_both).select("file", "row").iter_rows())
    return rows.filter(has_both)


def _design_without_labels(count: int) -> Design:
    each, none = np.arange(count), np.zeros(count, np.int64)
    apart = np.tile(each[:, None], len(KEPT_APART))
    return Design(np.zeros(count, bool), none, each, each, each, family=each, polarity=none, apart=apart, person=each)


def _joined(designs: list[Design]) -> Design:
    """One design after another. No code of one is a code of another."""
    columns = {}
    for field in fields(Design):
        parts = [getattr(design, field.name) for design in designs]
        if parts[0] is None:
            continue
        if field.name not in ("is_lie", "polarity"):
            firsts = np.cumsum([0, *(int(codes.max()) + 1 for codes in parts[:-1])])
            parts = [codes.astype(np.int64) + first for codes, first in zip(parts, firsts, strict=True)]
        columns[field.name] = np.concatenate(parts)
    return Design(**columns)
