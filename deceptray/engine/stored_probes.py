"""The probes that a ladder or transfer run exports, and what is needed to use them elsewhere."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from deceptray.corpora.labels import ALL_TOPICS
from deceptray.errors import InputError, some
from deceptray.probe import tasks
from deceptray.probe.kinds import KINDS
from deceptray.probe.recipe import Recipe
from deceptray.storage.record import ModelRecord
from deceptray.storage.results import Result

Probe = dict[str, Any]  # a row of the table `probes`


def probe_columns(probe: Mapping[str, np.ndarray], recipe: Recipe) -> Probe:
    """What every stored probe has, besides the columns that say what it was trained on."""
    return {
        "C": recipe.C if KINDS[recipe.kind].c_choices else None,
        "intercept": float(probe["intercept"].item()),
        **{name: probe[name].tolist() for name in ("weights", "mean", "scale")},
        "kind": recipe.kind,
    }


def stored_probes(result: Result, kind: str | None = None, layer: int | None = None) -> pl.DataFrame:
    """A run's probes of one kind and layer; by default its headline's.

    A transfer run's are all for condition A, and their `topic` is the name of their training set.
    """
    if "probes" not in result:
        raise InputError(f"{result.output} holds no probes. Run `deceptray ladder` or `transfer` on it first.")
    probes = result["probes"]
    kinds = probes["kind"].unique(maintain_order=True).to_list()
    if kind is not None and kind not in kinds:
        raise InputError(f"kind: {result.output} has probes of the kind {', '.join(kinds)}, not {kind!r}.")
    if layer is not None:
        others = result["layer_probes"] if "layer_probes" in result else probes.clear()
        layers = sorted({*probes["layer"], *others["layer"]})
        if layer not in layers:
            raise InputError(f"layer: {result.output} has probes for the layers {some(layers, most=100)}, not {layer}.")
        probes = (others if layer in others["layer"] else probes).filter(layer=layer)
    if "train" in probes.columns:
        name = pl.concat_str("train", "without", separator=" without ", ignore_nulls=True)
        probes = probes.with_columns(topic=name, condition=pl.lit("A"))
    return probes.filter(kind=kind or kinds[0])


def one_probe(result: Result, probes: pl.DataFrame, trained_on: str | None, condition: str, key: str) -> Probe:
    """The probe for a ladder's topic, or for a transfer run's training set. `key` is how the user names one."""
    names = probes["topic"].unique(maintain_order=True).to_list()
    if trained_on in (None, ALL_TOPICS) and ALL_TOPICS not in names:
        if len(names) > 1:
            raise InputError(f"{result.output} has several probes. Set {key} to one of: {some(names, most=30)}.")
        trained_on = names[0]
    found = probes.filter(topic=trained_on or ALL_TOPICS, condition=condition)
    if found.is_empty():
        held = [f"{row['condition']} on {row['topic']}" for row in probes.iter_rows(named=True)]
        raise InputError(f"{result.output} has probes for {some(held)}.")
    return found.row(0, named=True)


def on_raw_vectors(probes: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """(probes, width) weights and their intercepts, for activations as the model gives them."""
    weights, mean, scale = (np.array(probes[column].to_list()) for column in ("weights", "mean", "scale"))
    return tasks.on_raw_vectors(weights, probes["intercept"].to_numpy(), mean, scale)


def rows_behind(result: Result, probe: Probe) -> pl.DataFrame:
    """The stored rows that had a part in a probe. In the ladder all do, at least through the z-scores."""
    rows = result["rows"].drop_nulls("is_lie")
    return rows.filter(pl.col("tested_as").is_in(probe["corpora"])) if "corpora" in probe else rows


def has_text_in(rows: pl.DataFrame, trained: pl.DataFrame) -> np.ndarray:
    """For each row, whether its text is among those that were trained on, whatever its case and punctuation."""
    is_same_text = rows["text_hash"].is_in(trained["text_hash"].implode())
    return (is_same_text | rows["words_hash"].is_in(trained["words_hash"].implode())).to_numpy()


def require_same_model(source: Result, model: ModelRecord, key: str) -> None:
    """Refuse a run whose activations come from other weights. `key` is the setting that named it."""
    theirs = next(iter(source.about.stages.values())).model
    if theirs.weights != model.weights:
        raise InputError(
            f"{key}: {source.output} has vectors from a different model ({theirs.full_name} at {theirs.revision}); "
            "a direction in one model's activations means nothing in another's."
        )
