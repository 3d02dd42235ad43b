"""Reading a corpus as a command would."""

import polars as pl

from deceptray.config import read_settings
from deceptray.corpora.statements import read_statements


def corpus(source, labelled=True, span="answer", **settings):
    section = read_settings([], {"corpus": {"path": source, **settings}}, {"output": "x"}).corpus
    return read_statements(section, labelled, span=span)


def rows_of(found, *columns):
    rows = found.rows()
    return rows.with_columns(text=pl.Series(found.texts(rows["id"]))).select(columns).rows()
