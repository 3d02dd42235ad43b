"""Corpora and vectors with a known structure."""

import numpy as np
import polars as pl
import pyarrow as pa

import deceptray
from deceptray.probe.design import Design
from deceptray.storage.store import vector_column


def design(speakers=40, topics=2, each=1):
    speaker, topic, is_lie, _ = np.indices((speakers, topics, 2, each)).reshape(4, -1)
    return Design(is_lie.astype(bool), topic, speaker, speaker, np.arange(len(speaker)))


def vectors(d, width=32, seed=0, signal=0.0, speaker=0.0, person=0.0):
    """Noise, plus a lie direction for each topic, the speaker's own offset, and who is described (as in MU3D)."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(len(d.is_lie), width))
    directions = np.linalg.qr(rng.normal(size=(width, d.topics)))[0].T
    values += signal * (d.is_lie - 0.5)[:, None] * directions[d.topic]
    values += speaker * rng.normal(size=(d.speaker.max() + 1, width))[d.speaker]
    values += person * rng.normal(size=(d.speaker.max() + 1, 2, width))[d.speaker, (d.topic + d.is_lie) % 2]
    return values.astype(np.float32)


def corpus(d, seed=0):
    rng = np.random.default_rng(seed)
    words = ["we", "went", "to", "the", "lake", "and", "my", "friend", "was", "there", "all", "day"]
    return pl.DataFrame(
        {
            "id": [f"r{row:05d}" for row in range(len(d.is_lie))],
            "text": [" ".join(rng.choice(words, rng.integers(6, 12))) for _ in d.is_lie],
            "label": np.where(d.is_lie, "lie", "truth"),
            "speaker": [f"s{each:03d}" for each in d.speaker],
            "topic": [f"t{each}" for each in d.topic],
        }
    )


def ladder(settings, frame, values, *more):
    """The whole ladder on given vectors, in place of the tiny model's. `values` is an array, or one for each layer."""
    by_layer = values if isinstance(values, dict) else {2: values}
    given = (settings, {"corpus": frame, "extract.layers": list(by_layer)}, *more)
    run = deceptray.extract(*given)
    place = {name: row for row, name in enumerate(frame["id"])}
    for file in run.store.sizes("activations"):
        table = run.store.read_table(file, ["id", "n_tokens"])
        rows = [place[name] for name in table["id"].to_pylist()]
        columns = {f"layer_{layer}": vector_column(found[rows]) for layer, found in by_layer.items()}
        run.store.write_table(file, pa.table({name: table[name] for name in table.column_names} | columns))
    return deceptray.ladder(*given)


def overall(results, features="layer_2", column="accuracy"):
    return dict(results.filter(features=features, topic="all").select("condition", column).iter_rows())


def ragged(seed, speakers=24, topics=3):
    """Several statements in some cells, and one class or none in others."""
    full = design(speakers, topics, each=2)
    kept = np.random.default_rng(seed).random(len(full.is_lie)) < 0.7
    kept[:: 4 * topics] = True  # every speaker says something
    return full.only(np.flatnonzero(kept))
