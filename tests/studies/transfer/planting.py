"""Transfer runs on given vectors, in place of the tiny model's."""

import numpy as np
import polars as pl
import pyarrow as pa

import deceptray
from deceptray.storage.store import vector_column
from tests import planted

WIDTH = 32


def corpus(seed, direction, speakers=40, topics=2, signal=3.0):
    """A table and its vectors, whose lies lie further along one axis; or less far, for a `signal` below 0."""
    d = planted.design(speakers, topics)
    frame = planted.corpus(d, seed).with_columns(speaker=pl.lit(f"c{seed}") + pl.col("speaker"))
    values = np.random.default_rng(seed).normal(size=(len(frame), WIDTH))
    values[:, direction] += signal * (d.is_lie - 0.5)
    return frame, values


def control(count, shift=0.0):
    frame = pl.DataFrame({"id": [f"c{n}" for n in range(count)], "text": [f"hello {n}" for n in range(count)]})
    return frame, np.random.default_rng(99).normal(size=(count, WIDTH)) + shift


def transfer(settings, monkeypatch, corpora, *more):
    """`corpora` holds each one's table and its vectors, which are an array or one for each layer."""
    by_layer = {name: values if isinstance(values, dict) else {2: values} for name, (_, values) in corpora.items()}
    place = {(name, row_id): row for name, (frame, _) in corpora.items() for row, row_id in enumerate(frame["id"])}

    def activation_table(keys, texts, vectors):
        rows = list(zip(keys["corpus"].to_pylist(), keys["id"].to_pylist(), strict=True))
        found = {layer: np.array([by_layer[key[0]][layer][place[key]] for key in rows]) for layer in vectors}
        return pa.table(keys | {f"layer_{layer}": vector_column(values) for layer, values in found.items()})

    monkeypatch.setattr("deceptray.engine.extraction.activation_table", activation_table)
    layers = list(next(iter(by_layer.values())))
    tables = {name: frame for name, (frame, _) in corpora.items()}
    return deceptray.transfer(settings, {"corpora": tables, "extract.layers": layers}, *more)


def cell(run, train, test, features="layer_2", kind="logistic"):
    return run.transfer.filter(train=train, test=test, features=features, kind=kind).row(0, named=True)


def scores(run, train, test, features="layer_2", kind="logistic"):
    """In the order of the ids, which is that of the tables here."""
    return run.scores.filter(train=train, test=test, features=features, kind=kind).sort("id")["score"].to_numpy()


def is_lie(frame):
    return (frame["label"] == "lie").to_numpy()
