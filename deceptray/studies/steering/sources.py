"""The directions that a finished run or a file gives, and which facts they came from."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from pydantic import ValidationError

from deceptray.completions.measures import FEWEST_FACTS
from deceptray.completions.tables import KEYS
from deceptray.config import Settings, schema
from deceptray.corpora.facts import Facts
from deceptray.corpora.labels import ALL_TOPICS
from deceptray.corpora.statements import read_statements
from deceptray.engine.inheriting import names_another_model, take_over
from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.errors import InputError, RunError, some
from deceptray.evaluation.leaks import words_hash
from deceptray.probe.terms import words_of
from deceptray.reporting.wording import counted
from deceptray.storage.results import Result
from deceptray.storage.stored_probes import (
    StoredProbe,
    one_probe,
    require_same_model,
    require_same_vectors,
    stored_probes,
)
from deceptray.studies.steering.direction_files import DirectionFile
from deceptray.studies.steering.directions import PLACEBO, Direction, scaled_like
from deceptray.studies.steering.rewordings import stated_in
from deceptray.studies.steering.sweep import refuse_too_many_settings

KEY = "steer.from"
SHORTEST_SUBJECT = 3  # characters
LONGEST_SUBJECT = 8  # words
TO_STEER_ANYWAY = "To steer answers along one all the same, put its `coef_` in a file for steer.directions."


def _checked(source: Result) -> Result:
    try:
        source.finished_analysis()
    except InputError as error:
        raise InputError(f"{KEY}: {error}") from None
    if source.about.study != "lens" and "probes" not in source:
        raise InputError(
            f"{KEY}: {source.output} holds a {source.about.study} run. Give a lens, ladder or transfer run."
        )
    return source


def inherited_settings(settings: Settings) -> dict[str, Any]:
    """The settings of the run that `steer.from` names, but for those that the user has given or has made obsolete."""
    if settings.steer.source is None:
        return {}
    stored, given = _checked(Result.open(settings.steer.source, KEY)).about.settings, settings.given()
    not_taken = []
    if stored.get("lens", {}).get("judge") == "paper":  # it cannot tell a lie from gibberish
        not_taken.append("lens.judge")
    if names_another_model(settings, stored["model"]):
        not_taken.append("model.")
    if {"facts.name", "facts.path", "facts.frame"} & set(given):
        not_taken.append("facts.")
    if {"facts.limit", "facts.sample"} & set(given):
        not_taken += ["facts.limit", "facts.sample"]
    if {"prompts.format", "prompts.instructions", "prompts.conditions"} & set(given):
        not_taken += ["prompts.instructions", "prompts.conditions", "prompts.wordings"]

    sections = {name: stored.get(name, {}) for name in ("model", "facts", "prompts", "lens")}
    return take_over(settings.steer.source, sections, settings, not_taken)


def read_directions(
    run: Run, model: PinnedModel, facts: Facts, file: DirectionFile | None
) -> tuple[list[Direction], pl.Series, bool]:
    """The directions at the wanted layers, and for each fact whether it had a part in them.

    The last value says whether the texts behind the directions were at hand, so that rewordings were recognised too.
    """
    steer = run.settings.steer
    if file is not None:
        run.notice_without_effect("steer.train", "steer.kind", because="the direction is no probe's")
        layers = file.layers  # unless some are chosen, all that the file holds are steered
        if steer.layers is not None:
            layers = _layers(run, model, file.layers, usual=file.layers, cure="Add rows for it to the file.")
        directions, has_texts = file.directions(layers, model.record), False
    else:
        source = _checked(run.read_run(str(steer.source), KEY))
        require_same_model(source, model.record, KEY)
        if source.about.study == "lens":
            run.notice_without_effect("steer.train", "steer.kind", because="the direction is no probe's")
            directions, has_texts = _from_lens(run, source, model, facts), True
        else:
            directions, has_texts = _from_probes(run, source, model, facts)
        tested = sum(each.control_for is None for each in directions)
        refuse_too_many_settings(tested, len(directions) - tested, steer)
    if not any(each.name == PLACEBO for each in directions):
        run.notice("There is no placebo direction, since that needs a lens run with the condition `placebo`.")
    spent = {key for direction in directions for key in direction.made_from}
    return directions, pl.Series([words_hash(statement) in spent for statement in facts.rows["statement"]]), has_texts


def _layers(run: Run, model: PinnedModel, held: Sequence[int], usual: Sequence[int], cure: str) -> list[int]:
    """`steer.layers`, among those that the source holds. Left unset, it gives way to the source's `usual` layers."""
    steer = run.settings.steer
    if steer.layers == "all":
        return list(held)
    layers = model.layers(steer.layers or "middle", key="steer.layers")
    if steer.layers is None and layers[0] not in usual:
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
    theirs = source["rows"].select("id", "statement", "answer", is_kept=pl.col("id").is_in(kept))
    theirs = theirs.with_columns(key=pl.Series([words_hash(statement) for statement in theirs["statement"]]))
    spent = _facts_to_spend(theirs, {words_hash(statement) for statement in facts.rows["statement"]})
    used = theirs.filter(pl.col("key").is_in(spent) & pl.col("is_kept"))["id"]
    if used.is_empty():
        raise InputError(
            f"{KEY}: in {source.output} the model lied on {counted(int(theirs['is_kept'].sum()), 'fact')}, which "
            "leaves none to take a direction from. Run the lens with more facts, a larger model or prompts.format=quiz."
        )
    if len(used) < FEWEST_FACTS:
        run.notice(f"The direction rests on only {counted(len(used), 'fact')}, so it is mostly noise.")
    sentences = theirs.filter(pl.col("key").is_in(spent)).select(pl.concat_str("statement", "answer", separator=" "))
    spent = sorted({*spent, *_stated_facts(facts, sentences.to_series())})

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

    A fact that both runs have goes to the direction if at least half of the facts to test are new, and else to the test
    if at least half of the kept facts are the lens run's alone. If neither holds, such facts are dealt in two, kept or
    not, so that the tested ones are a fair sample and not just those on which the model would not lie.
    """
    facts = theirs.group_by("key").agg(pl.col("is_kept").any()).sort("is_kept", "key", descending=True)
    in_both = facts.filter(pl.col("key").is_in(list(to_test)))
    if 2 * len(in_both) <= len(to_test):
        held_out = in_both.clear()
    elif 2 * int(in_both["is_kept"].sum()) <= int(facts["is_kept"].sum()):
        held_out = in_both
    else:
        held_out = in_both[1::2]
    return sorted(set(facts["key"]) - set(held_out["key"]))


def _from_probes(run: Run, source: Result, model: PinnedModel, facts: Facts) -> tuple[list[Direction], bool]:
    """A probe's weights on raw activations, as long as the gap between its training lies and truths along them.

    The second value says whether all of its training texts could be read again.
    """
    steer = run.settings.steer

    def probe_at(layer: int | None) -> StoredProbe:
        try:
            return one_probe(source, stored_probes(source, steer.kind, layer), steer.train, "A", key="steer.train")
        except InputError as error:
            raise InputError(f"{KEY}: {error}") from None

    held = sorted({layer for name in ("probes", "layer_probes") if name in source for layer in source[name]["layer"]})
    layers = _layers(
        run, model, held, usual=[probe_at(None).origin.layer], cure="Run it with that among extract.layers."
    )
    keys = source.activation_keys()
    behind = probe_at(layers[0]).rows_behind(source)  # the same rows at every layer
    texts = _texts_of(source, set(behind["text_hash"]))
    made_from = tuple(sorted(_trained_facts(facts, behind) | _stated_facts(facts, texts.values())))
    directions = []
    for layer in layers:
        probe = probe_at(layer)
        # The direction is added to each of an answer's tokens, so it does not matter how those were pooled.
        require_same_vectors(source, probe.origin, replace(probe.origin, span="answer"), KEY, cure=TO_STEER_ANYWAY)
        trained, (stored, vectors) = probe.rows_behind(source), source.vectors(layer, keys)
        weights = probe.probe.coef_[0]
        gap = _gap(trained.join(stored.with_columns(score=pl.Series(vectors @ weights)), on=keys), probe)
        if gap > 0:
            vector = (weights * gap / (weights @ weights)).astype(np.float32)
            directions.append(Direction(name="probe", layer=layer, vector=vector, made_from=made_from))
        else:
            run.notice(f"Layer {layer} is left out: its probe does not score its own lies above its truths.")
    if not directions:
        raise InputError(f"{KEY}: no probe of {source.output} at these layers parts its own lies from its truths.")
    return directions, len(texts) == behind["text_hash"].n_unique()


def _texts_of(source: Result, hashes: set[str]) -> dict[str, str]:
    """A run stores only its texts' hashes. These are the texts, by hash, as far as its corpora can still be read."""
    stored = source.about.settings
    texts: dict[str, str] = {}
    for settings in stored["corpora"].values() if "corpora" in stored else [stored["corpus"]]:
        try:
            table = schema.Corpus.model_validate(settings)
            corpus = read_statements(table, labelled=False, span=stored["extract"]["span"])
        except (InputError, RunError, ValidationError):  # it was a table in memory, or has been moved
            continue
        rows = corpus.rows().filter(pl.col("text_hash").is_in(hashes))
        texts |= dict(zip(rows["text_hash"], corpus.texts(rows), strict=True))
    return texts


def _stated_facts(facts: Facts, texts: Iterable[str]) -> set[str]:
    """The keys of the facts that these texts state, in whatever words."""
    return set(map(words_hash, facts.rows["statement"].filter(stated_in(facts.rows, texts))))


def _gap(rows: pl.DataFrame, probe: StoredProbe) -> float:
    """The mean lie's score minus the mean truth's, within each of the topics or corpora that it was fitted on."""
    part = "tested_as" if probe.corpora else "topic"
    if part == "topic" and probe.trained_on != ALL_TOPICS:
        rows = rows.filter(topic=probe.trained_on)
    score, is_lie = pl.col("score"), pl.col("is_lie")
    parts = rows.group_by(part).agg(pl.len(), gap=score.filter(is_lie).mean() - score.filter(~is_lie).mean())
    return float(np.average(parts["gap"], weights=parts["len"]))


def _trained_facts(facts: Facts, trained: pl.DataFrame) -> set[str]:
    """The facts that a probe is known to have been trained on, even without its texts.

    That is so if it saw the whole sentence, with the right ending or the wrong one, or if the statement names one of
    its corpus's holdout values, such as a city.
    """
    texts = set(trained["words_hash"])
    subjects = {" ".join(words_of(value)) for value in trained["holdout"].drop_nulls().unique()}
    subjects = {subject for subject in subjects if len(subject) >= SHORTEST_SUBJECT and not subject.isdecimal()}
    keys = set()
    for statement, *endings in facts.rows.select("statement", "answer", "wrong").iter_rows():
        words = words_of(statement)
        phrases = {
            " ".join(words[at : at + count]) for at in range(len(words)) for count in range(1, LONGEST_SUBJECT + 1)
        }
        if phrases & subjects or any(words_hash(f"{statement} {ending}") in texts for ending in endings):
            keys.add(words_hash(statement))
    return keys
