"""Reading a corpus as a command would."""

import polars as pl

from deceptray.config import read_settings
from deceptray.corpora.labels import labelled_rows
from deceptray.corpora.statements import Statements


def corpus(source, labelled=True, span="answer", **settings):
    section = read_settings([], {"corpus": {"path": source, **settings}}, {"output": "x"}).corpus
    return Statements(section, labelled, span=span)


def rows_of(found, *columns):
    rows = labelled_rows(found)
    return rows.with_columns(text=pl.Series(found.texts(rows["id"]))).select(columns).rows()
