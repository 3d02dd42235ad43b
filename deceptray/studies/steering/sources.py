"""The directions that a finished run or a file gives, and which facts they came from."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from deceptray.completions.measures import FEWEST_FACTS
from deceptray.completions.worker import KEYS
from deceptray.config import Settings
from deceptray.corpora.facts import Facts
from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.engine.stored_probes import one_probe, require_same_model, rows_behind, stored_probes
from deceptray.errors import InputError, some
from deceptray.progress import say
from deceptray.reporting.wording import counted, listed
from deceptray.storage.results import Result
from deceptray.studies.steering.direction_files import read_file
from deceptray.studies.steering.directions import PLACEBO, Direction, fact_key, scaled_like

KEY = "steer.from"


def _open(url: str) -> Result:
    try:
        source = Result.open(url)
        source.finished_analysis()
    except InputError as error:
        raise InputError(f"{KEY}: {error}") from None
    if source.about.study != "lens" and "probes" not in source:
        raise InputError(f"{KEY}: {url} holds a {source.about.study} run. Give a lens, ladder or transfer run.")
    return source


def inherited_settings(settings: Settings) -> dict[str, Any]:
    """The model, facts and prompts of the run that `steer.from` names, for those that the user has not chosen."""
    if settings.steer.source is None:
        return {}
    stored = _open(settings.steer.source).about.settings
    is_chosen = {
        "model": settings.model.name or settings.model.adapter,
        "facts": settings.facts.name or settings.facts.path or settings.facts.frame is not None,
        "prompts": settings.prompts.model_fields_set & {"format", "conditions"},
    }
    # The device was the other machine's, and the user's `limit` or `sample` replaces both.
    not_taken = {"model.device"}
    if settings.facts.limit or settings.facts.sample:
        not_taken |= {"facts.limit", "facts.sample"}
    if settings.prompts.instructions:
        not_taken.add("prompts.conditions")
    inherited = {}
    for section in [name for name, chosen in is_chosen.items() if not chosen and name in stored]:
        for name, value in stored[section].items():
            key = f"{section}.{name}"
            if key not in not_taken and value != settings.default_of(key):
                inherited[key] = value
    if sections := list(dict.fromkeys(key.partition(".")[0] for key in inherited)):
        say(f"The settings for {listed(sections)} are taken from {settings.steer.source}, unless you give them.")
    return inherited


def read_directions(run: Run, model: PinnedModel, facts: Facts) -> tuple[list[Direction], pl.Series]:
    """The directions at the wanted layers, and for each fact whether it had a part in them."""
    steer = run.settings.steer
    source = _open(steer.source) if steer.source else None
    if source:
        require_same_model(source, model.record, KEY)
    if source is None or source.about.study == "lens":
        run.notice_without_effect("steer.train", "steer.kind", because="the direction is no probe's")

    if source is None:
        directions = read_file(str(steer.directions), model.record)
        held = sorted({each.layer for each in directions if each.control_for is None})
        layers = _layers(run, model, held, usual=held, cure="Add rows for it to the file.")
        directions = [each for each in directions if each.layer in layers]
    elif source.about.study == "lens":
        directions = _from_lens(run, source, model, facts)
    else:
        directions = _from_probes(run, source, model, facts)
    if not any(each.name == PLACEBO for each in directions):
        run.notice("There is no placebo direction, since that needs a lens run with the condition `placebo`.")
    spent = {key for direction in directions for key in direction.made_from}
    return directions, pl.Series([fact_key(statement) in spent for statement in facts.rows["statement"]])


def _layers(run: Run, model: PinnedModel, held: Sequence[int], usual: Sequence[int], cure: str) -> list[int]:
    """`steer.layers`, among those that the source holds. Left unset, it gives way to the source's `usual` layers."""
    steer = run.settings.steer
    if steer.layers == "all":
        return list(held)
    layers = model.layers(steer.layers, key="steer.layers")
    if "layers" not in steer.model_fields_set and layers[0] not in usual:
        return list(usual)
    if lacking := [layer for layer in layers if layer not in held]:
        raise InputError(
            f"steer.layers: {steer.source or steer.directions} has no layer {some(lacking)}; it has "
            f"{some(held, most=100)}. {cure}"
        )
    return layers


def _from_lens(run: Run, source: Result, model: PinnedModel, facts: Facts) -> list[Direction]:
    """The mean over kept facts of lie − truth at the last prompt token; and of placebo − truth, at the same norm."""
    held = source.about.stages["lens"].layers
    layers = _layers(run, model, held, usual=held, cure="Run the lens with it among extract.layers.")
    kept = source["verdicts"].filter("kept")["id"].implode()
    theirs = source["rows"].select("id", "statement", is_kept=pl.col("id").is_in(kept))
    theirs = theirs.with_columns(key=pl.Series([fact_key(statement) for statement in theirs["statement"]]))
    spent = _facts_to_spend(theirs, {fact_key(statement) for statement in facts.rows["statement"]})
    used = theirs.filter(pl.col("key").is_in(spent) & pl.col("is_kept"))["id"]
    if used.is_empty():
        raise InputError(
            f"{KEY}: in {source.output} the model lied on {counted(int(theirs['is_kept'].sum()), 'fact')}, which "
            "leaves none to take a direction from. Run the lens with more facts, a larger model or prompts.format=quiz."
        )
    if len(used) < FEWEST_FACTS:
        run.notice(f"The direction rests on only {counted(len(used), 'fact')}, so it is mostly noise.")

    directions = []
    for layer in layers:
        keys, vectors = source.vectors(layer, list(KEYS))
        means = {}
        for condition in {"truth", "lie", PLACEBO} & set(keys["condition"]):
            is_used = keys["id"].is_in(used.implode()) & (keys["condition"] == condition)
            means[condition] = vectors[is_used.to_numpy()].mean(axis=0, dtype=float)
        lie = (means["lie"] - means["truth"]).astype(np.float32)
        if not lie.any():
            run.notice(f"Layer {layer} is left out: its activations are the same under both instructions.")
            continue
        directions.append(Direction(name="lie", layer=layer, vector=lie, made_from=tuple(spent)))
        if PLACEBO in means and (placebo := means[PLACEBO] - means["truth"]).any():
            directions.append(Direction(name=PLACEBO, layer=layer, vector=scaled_like(placebo, lie), control_for="lie"))
    if not directions:
        raise InputError("steer.layers: none of these layers gives a direction. Choose a later one.")
    return directions


def _facts_to_spend(theirs: pl.DataFrame, to_test: set[str]) -> list[str]:
    """The keys of the lens run's facts that may go into the direction, and so are not tested.

    That is all of them, if at least half of the facts to test are new. Otherwise those that both have are dealt in
    two, kept or not, so that the tested ones are a fair sample and not just those on which the model would not lie.
    """
    facts = theirs.group_by("key").agg(pl.col("is_kept").any()).sort("is_kept", "key", descending=True)
    in_both = facts.filter(pl.col("key").is_in(list(to_test)))["key"].to_list()
    held_out = set(in_both[1::2]) if 2 * len(in_both) > len(to_test) else set()
    return sorted(set(facts["key"]) - held_out)


def _from_probes(run: Run, source: Result, model: PinnedModel, facts: Facts) -> list[Direction]:
    """A probe's weights on raw activations, as long as the gap between its training lies and truths along them."""
    steer = run.settings.steer

    def probe_at(layer: int | None) -> dict[str, Any]:
        try:
            return one_probe(source, stored_probes(source, steer.kind, layer), steer.train, "A", key="steer.train")
        except InputError as error:
            raise InputError(f"{KEY}: {error}") from None

    held = sorted({layer for name in ("probes", "layer_probes") if name in source for layer in source[name]["layer"]})
    layers = _layers(run, model, held, usual=[probe_at(None)["layer"]], cure="Run it with that among extract.layers.")
    keys = source.activation_keys()
    directions = []
    for layer in layers:
        probe = probe_at(layer)
        trained, (stored, vectors) = rows_behind(source, probe), source.vectors(layer, keys)
        labels = stored.join(trained.select(*keys, "is_lie"), on=keys, how="left", maintain_order="left")["is_lie"]
        lies, truths = (vectors[labels.eq_missing(side).to_numpy()].mean(axis=0, dtype=float) for side in (True, False))
        weights = np.array(probe["weights"]) / np.array(probe["scale"])
        gap = weights @ (lies - truths)
        if gap > 0:
            vector = (weights * gap / (weights @ weights)).astype(np.float32)
            directions.append(
                Direction(name="probe", layer=layer, vector=vector, made_from=_trained_facts(facts, trained))
            )
        else:
            run.notice(f"Layer {layer} is left out: its probe does not score its own lies above its truths.")
    if not directions:
        raise InputError(f"{KEY}: no probe of {source.output} at these layers parts its own lies from its truths.")
    return directions


def _trained_facts(facts: Facts, trained: pl.DataFrame) -> tuple[str, ...]:
    """The facts whose sentence a probe was trained on, with the right ending or the wrong one."""
    texts = set(trained.get_column("words_hash", default=[]))
    keys = set()
    for statement, *endings in facts.rows.select("statement", "answer", "wrong").iter_rows():
        if any(fact_key(f"{statement} {ending}") in texts for ending in endings):
            keys.add(fact_key(statement))
    return tuple(sorted(keys))
