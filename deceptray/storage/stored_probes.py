"""The tables `probes` and `layer_probes`, and the check that a stored probe fits the vectors that it is used on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from deceptray.errors import InputError, some
from deceptray.probe.kinds import KINDS
from deceptray.probe.kinds.logistic import USUAL_C
from deceptray.probe.origin import Origin
from deceptray.storage.record import ModelRecord, StageRecord
from deceptray.storage.results import Result

if TYPE_CHECKING:
    from deceptray.probe.estimator import Probe

FOR_ALL_TOPICS = "all"


@dataclass(frozen=True)
class StoredProbe:
    """A run's probe, and what it was trained on."""

    probe: "Probe"
    origin: Origin
    condition: str  # a transfer run's are all for A
    trained_on: str  # a ladder's topic, or the name of a transfer run's training set
    corpora: list[str] | None  # of that training set

    def rows_behind(self, result: Result) -> pl.DataFrame:
        """The run's rows that had a part in it. In the ladder all do, at least through the z-scores."""
        rows = result["rows"].drop_nulls("is_lie")
        return rows if self.corpora is None else rows.filter(pl.col("tested_as").is_in(self.corpora))


def probe_columns(probe: "Probe") -> dict[str, Any]:
    """What every stored probe has, besides the columns that say what it was trained on."""
    return {
        "C": probe.C if KINDS[probe.kind].c_choices else None,
        "intercept": probe.offset_,
        "weights": probe.weights_.tolist(),
        "mean": probe.mean_.tolist(),
        "scale": probe.scale_.tolist(),
        "kind": probe.kind,
    }


def stored_probes(result: Result, kind: str | None = None, layer: int | None = None) -> list[StoredProbe]:
    """A run's probes of one kind and layer; by default its headline's."""
    from deceptray.probe.estimator import Probe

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

    found = []
    for row in probes.filter(kind=kind or kinds[0]).iter_rows(named=True):
        origin = origin_of(result.about.stages["activations"], row["layer"])
        probe = Probe.of(row["kind"], row["C"] or USUAL_C, row, origin)
        found.append(StoredProbe(probe, origin, row["condition"], row["topic"], row.get("corpora")))
    return found


def one_probe(
    result: Result, probes: list[StoredProbe], trained_on: str | None, condition: str, key: str
) -> StoredProbe:
    """The probe for a ladder's topic, or for a transfer run's training set. `key` is how the user names one."""
    names = list(dict.fromkeys(each.trained_on for each in probes))
    trained_on = trained_on or FOR_ALL_TOPICS
    if trained_on == FOR_ALL_TOPICS and FOR_ALL_TOPICS not in names:
        if len(names) > 1:
            raise InputError(f"{result.output} has several probes. Set {key} to one of: {some(names, most=30)}.")
        trained_on = names[0]
    for each in probes:
        if (each.trained_on, each.condition) == (trained_on, condition):
            return each
    held = [f"{each.condition} on {each.trained_on}" for each in probes]
    raise InputError(f"{result.output} has probes for {some(held)}.")


def origin_of(stage: StageRecord, layer: int) -> Origin:
    """How a run makes one layer's pooled vectors."""
    has_span = stage.has_conversations and stage.depends["extract.pooling"] != "end_of_turn"
    return Origin(
        model=stage.model.full_name,
        revision=stage.model.weights,
        layer=layer,
        pooling=stage.depends["extract.pooling"],
        span=stage.depends["extract.span"] if has_span else "answer",
        fix_mistral_regex=stage.depends["model.fix_mistral_regex"],
    )


def require_same_model(source: Result, model: ModelRecord, key: str) -> None:
    """Refuse a run whose activations come from other weights. `key` is the setting that named it."""
    theirs = next(iter(source.about.stages.values())).model
    if theirs.weights != model.weights:
        raise InputError(
            f"{key}: {source.output} has vectors from a different model ({theirs.full_name} at {theirs.revision}); "
            "a direction in one model's activations means nothing in another's."
        )


def require_same_vectors(source: Result, fitted_on: Origin, used_on: Origin, key: str, cure: str) -> None:
    """Refuse a probe of the same model, if it is to be used on vectors that are made in another way than its own."""
    both = {
        "extract.pooling": (fitted_on.pooling, used_on.pooling),
        "extract.span": (fitted_on.span, used_on.span),
        "model.fix_mistral_regex": (fitted_on.fix_mistral_regex, used_on.fix_mistral_regex),
    }
    for setting, (theirs, ours) in both.items():
        if theirs != ours:
            raise InputError(
                f"{key}: the probes of {source.output} were fitted on vectors with {setting}={theirs}, and here they "
                f"would be used on ones with {setting}={ours}. {cure}"
            )
