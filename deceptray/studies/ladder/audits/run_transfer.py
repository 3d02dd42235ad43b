"""Do the probes of another run (`audits.transfer_from`) work on this corpus?"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from deceptray.corpora.labels import ALL_TOPICS
from deceptray.engine.probing import Method
from deceptray.engine.run import Run
from deceptray.engine.stored_probes import has_text_in, on_raw_vectors, require_same_model, rows_behind, stored_probes
from deceptray.engine.tasks import run_tasks
from deceptray.errors import InputError, redact, some
from deceptray.probe import tasks
from deceptray.storage.record import StageRecord
from deceptray.storage.results import Result
from deceptray.storage.store import Store
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.outcomes import Outcome

KEY = "audits.transfer_from"


def _sources(run: Run) -> list[str]:
    """A run's own output is passed over: its probes have seen every text."""
    return [url for url in run.settings.audits.transfer_from if Store(url).url != run.store.url]


def check(run: Run, stage: StageRecord) -> None:
    """Refuse a source whose vectors do not mean what this run's do."""
    if len(_sources(run)) < len(run.settings.audits.transfer_from):
        run.notice("audits.transfer_from names this run's own output, which is passed over.")
    for url in _sources(run):
        source = run.read_run(url, KEY)
        if "probes" not in source:
            raise InputError(f"audits.transfer_from: {url} holds no probes. Run `deceptray ladder` on it first.")
        require_same_model(source, stage.model, "audits.transfer_from")
        theirs = source.about.stages["activations"]
        for key in ("extract.pooling", "model.fix_mistral_regex"):
            if theirs.depends[key] != stage.depends[key]:
                raise InputError(f"audits.transfer_from: {url} has {key}={theirs.depends[key]}, unlike this run.")
        for layer in _probes(source, run.settings.probe.kind[0])["layer"]:
            if layer not in stage.layers:
                raise InputError(f"audits.transfer_from: {url}'s probes read layer {layer}; add it to extract.layers.")


def _probes(source: Result, kind: str) -> pl.DataFrame:
    """The source's probes of this kind if it has any, and else those of its own headline."""
    has_kind = kind in source["probes"]["kind"]
    probes = stored_probes(source, kind if has_kind else None)
    if (
        probes["topic"].n_unique() == 2 and ALL_TOPICS in probes["topic"]
    ):  # the only topic's probe is also the one for all topics
        return probes.filter(topic=ALL_TOPICS)
    return probes


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """Results as in results.parquet, for each source and each topic that its probes were trained on."""
    run = ladder.run
    tables = [table for url in _sources(run) for table in _tables(ladder, run.read_run(url, KEY), redact(url))]
    return pl.concat(tables) if tables else pl.DataFrame()


def _tables(ladder: FittedLadder, source: Result, name: str) -> Iterator[pl.DataFrame]:
    cohort = replace(ladder.cohort, is_unbalanced=True)  # so that the interval is that of balanced accuracy
    probes = _probes(source, ladder.recipe.kind).filter(pl.col("condition").is_in(cohort.conditions))
    for (layer, kind), own in probes.group_by("layer", "kind", maintain_order=True):
        method = Method(f"layer_{layer}", kind)
        if method != ladder.headline:
            ladder.run.notice(
                f"The probes from {name} are {kind} probes on layer {layer}, so transfer is measured with those and "
                f"not with this run's {ladder.headline.kind} probe on {ladder.headline.features}."
            )
        all_scores = _score(ladder, layer, own)
        for probe, scores in zip(own.iter_rows(named=True), all_scores, strict=True):
            condition, topic, trained = probe["condition"], probe["topic"], rows_behind(source, probe)
            was_trained_on = has_text_in(cohort.rows, trained)
            _notice_overlap(ladder, trained, name, was_trained_on)
            scores = np.where(was_trained_on, np.nan, scores)
            if condition == "B":
                pairs = cohort.design.pairs()
                scores = scores[pairs.first] - scores[pairs.second]
            outcome = replace(Outcome.of(cohort, method, condition, scores[None]), is_fitted=False)
            if len(outcome.row) == 0:
                continue
            results = outcome.results(protocol="").drop("protocol", "seed", "lowest_seed", "highest_seed")
            if len(cohort.topics) == 1:
                results = results.filter(topic=ALL_TOPICS)
            yield results.select(pl.lit(name).alias("source"), pl.lit(topic).alias("train_topic"), pl.all())


def _score(ladder: FittedLadder, layer: int, probes: pl.DataFrame) -> np.ndarray:
    """(probes, rows) scores. It is run here, and not among the audits' tasks, because each source has its own."""
    task = ladder.maker.task(ladder.features.layer(layer), tasks.apply_probes, *on_raw_vectors(probes))
    found = dict(run_tasks(ladder.run, "Transferring", {"applied": [task]}, ladder.cohort.task_bytes))
    return found["applied"]["scores"]


def _notice_overlap(ladder: FittedLadder, trained: pl.DataFrame, name: str, was_trained_on: np.ndarray) -> None:
    run, cohort = ladder.run, ladder.cohort
    if was_trained_on.any():
        run.notice(f"Transfer from {name} leaves out {was_trained_on.sum():,} texts that its probes were trained on.")
        measured = set(cohort.design.topic[cohort.design.balanced(~was_trained_on) > 0])
        if lost := [topic for code, topic in enumerate(cohort.topics) if code not in measured]:
            run.notice(f"That leaves no lie or no truth on {some(lost)}, so transfer is not measured there.")
    shared = set(cohort.rows["speaker"].drop_nulls()) & set(trained["speaker"].drop_nulls())
    if shared:
        run.notice(
            f"{len(shared):,} speaker names are also in {name}. If they are the same people, transfer is flattered."
        )


AUDIT = Audit(name="run_transfer", check=check, table=table, is_optional=False)
