"""Do the probes of another run (`audits.transfer_from`) work on this corpus?"""

from collections.abc import Iterator

import numpy as np
import polars as pl

from deceptray.corpora.labels import ALL_TOPICS
from deceptray.engine.run import Run
from deceptray.errors import InputError, redact, some
from deceptray.evaluation.leaks import are_same_names, may_be_scored
from deceptray.evaluation.methods import (
    Method,
)
from deceptray.evaluation.outcomes import Outcome
from deceptray.storage.record import StageRecord
from deceptray.storage.results import Result
from deceptray.storage.store import Store
from deceptray.storage.stored_probes import (
    StoredProbe,
    origin_of,
    require_same_model,
    require_same_vectors,
    stored_probes,
)
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.tables import results_of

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
        require_same_model(source, stage.model, KEY)
        for stored in _probes(source, run.settings.probe.kind[0]):
            layer = stored.origin.layer
            require_same_vectors(source, stored.origin, origin_of(stage, layer), KEY, cure="Make both runs alike.")
            if layer not in stage.layers:
                raise InputError(f"{KEY}: {url}'s probes read layer {layer}; add it to extract.layers.")


def require_answer_about_names(run: Run, rows: pl.DataFrame) -> None:
    """Refuse a source that has speakers or holdout values of the same names, until the user says who they are."""
    for url in _sources(run):
        source = run.read_run(url, KEY)
        for stored in _probes(source, run.settings.probe.kind[0]):
            _same_named(run, rows, source, stored.rows_behind(source))


def _same_named(run: Run, rows: pl.DataFrame, source: Result, trained: pl.DataFrame) -> pl.DataFrame:
    """Those of the source's `trained` rows whose names mean what they do in this run's `rows`."""
    settings, answer = source.about.settings, run.settings.transfer.same_speakers
    if isinstance(answer, list):
        raise InputError(f"transfer.same_speakers: with {KEY} it should be `all` or `none`.")
    if "tested_as" in trained.columns:
        parts = [(settings["corpora"][name]["name"], own) for (name,), own in trained.group_by("corpus")]
    else:
        parts = [(settings["corpus"]["name"], trained)]
    both = "this corpus", redact(source.output)
    same = [own for name, own in parts if are_same_names(both, (run.settings.corpus.name, name), (rows, own), answer)]
    return pl.concat([trained.clear(), *same])


def _probes(source: Result, kind: str) -> list[StoredProbe]:
    """The source's probes of this kind if it has any, and else those of its own headline."""
    probes = stored_probes(source, kind if kind in source["probes"]["kind"] else None)
    topics = {each.trained_on for each in probes}
    if len(topics) == 2 and ALL_TOPICS in topics:  # the only topic's probe is also the one for all topics
        return [each for each in probes if each.trained_on == ALL_TOPICS]
    return probes


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """Results as in results.parquet, for each source and each topic that its probes were trained on."""
    run = ladder.run
    tables = [table for url in _sources(run) for table in _tables(ladder, run.read_run(url, KEY), redact(url))]
    return pl.concat(tables) if tables else pl.DataFrame()


def _tables(ladder: FittedLadder, source: Result, name: str) -> Iterator[pl.DataFrame]:
    cohort = ladder.cohort
    probes = [each for each in _probes(source, ladder.audited.recipe.kind) if each.condition in cohort.conditions]
    fair: dict[str, np.ndarray] = {}  # by training set
    for layer in dict.fromkeys(each.origin.layer for each in probes):
        own = [each for each in probes if each.origin.layer == layer]
        method = Method(f"layer_{layer}", own[0].probe.kind)
        if method != ladder.headline:
            ladder.run.notice(
                f"The probes from {name} are {method.kind} probes on layer {layer}, so transfer is measured with those "
                f"and not with this run's {ladder.headline.kind} probe on {ladder.headline.features}."
            )
        all_scores = ladder.evaluation.apply([each.probe for each in own], ladder.features.layer(layer))
        for stored, scores in zip(own, all_scores, strict=True):
            trained = stored.rows_behind(source)
            if (key := str(stored.corpora)) not in fair:
                fair[key] = may_be_scored(cohort.rows, trained, _same_named(ladder.run, cohort.rows, source, trained))
            is_new = fair[key]
            _notice_overlap(ladder, trained, name, was_trained_on=~is_new)
            scores = np.where(is_new, scores, np.nan)[None]
            if stored.condition == "B":
                scores = cohort.design.margins(scores)
            # Leaving out the source's own texts can unbalance a balanced corpus.
            outcome = Outcome.of(cohort.design, method, stored.condition, scores, is_fitted=False, always_balanced=True)
            if len(outcome.row) == 0:
                continue
            results = results_of(outcome, cohort, protocol="").drop("protocol", "seed", "lowest_seed", "highest_seed")
            if len(cohort.topics) == 1:
                results = results.filter(topic=ALL_TOPICS)
            yield results.select(pl.lit(name).alias("source"), pl.lit(stored.trained_on).alias("train_topic"), pl.all())


def _notice_overlap(ladder: FittedLadder, trained: pl.DataFrame, name: str, was_trained_on: np.ndarray) -> None:
    run, cohort = ladder.run, ladder.cohort
    if was_trained_on.any():
        run.notice(
            f"Transfer from {name} leaves out {was_trained_on.sum():,} texts, because its probes were trained on them "
            "or on their near-copies, speakers or holdout values. `deceptray transfer` can score such rows in folds."
        )
        measured = set(cohort.design.topic[cohort.design.balanced(~was_trained_on) > 0])
        if lost := [topic for code, topic in enumerate(cohort.topics) if code not in measured]:
            run.notice(f"That leaves no lie or no truth on {some(lost)}, so transfer is not measured there.")
    if "fingerprint" not in trained.columns:
        run.notice(
            f"{name} is too old to tell which texts are near-copies of its own. Run its command again first; the "
            "activations are reused."
        )


AUDIT = Audit(name="run_transfer", check=check, table=table, is_optional=False)
