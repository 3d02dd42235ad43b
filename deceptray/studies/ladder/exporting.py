"""probes.parquet: the headline's probes, fitted on all rows."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from deceptray.corpora.labels import ALL_TOPICS
from deceptray.engine.tasks import run_tasks
from deceptray.errors import InputError
from deceptray.probe import tasks
from deceptray.probe.kinds import KINDS
from deceptray.storage.results import Result
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.selection import Candidate


def _to_export(ladder: FittedLadder) -> Iterator[tuple[str, Candidate]]:
    """For each kind and condition, the settings that its splits chose most often."""
    conditions = ("A", "B") if ladder.cohort.uses_pairs else ("A",)
    for method, selection in ladder.selections.items():
        if method.features == ladder.headline.features:
            for condition in conditions:
                yield condition, selection.most_chosen(condition)


def final_probes(ladder: FittedLadder) -> pl.DataFrame:
    """A row for each kind, condition and topic that has something to fit."""
    batches = {}
    for condition, candidate in _to_export(ladder):
        task = ladder.maker.task(candidate.features, tasks.final_probes, candidate.recipe, condition == "B")
        batches[condition, candidate] = [task]
    found = dict(run_tasks(ladder.run, "Exporting", batches, ladder.cohort.task_bytes))

    rows = []
    for condition, candidate in batches:
        probes, recipe = found[condition, candidate], candidate.recipe
        for index, topic in enumerate([*ladder.cohort.topics, ALL_TOPICS]):
            if np.isnan(probes["weights"][index]).any():
                continue
            row = {
                "layer": candidate.features.layer,
                "condition": condition,
                "topic": topic,
                "C": recipe.C if KINDS[recipe.kind].c_choices else None,
                "intercept": float(probes["intercepts"][index]),
                "weights": probes["weights"][index].tolist(),
                "mean": probes["mean"].tolist(),
                "scale": probes["scale"].tolist(),
                "kind": recipe.kind,
            }
            rows.append(row)
    return pl.DataFrame(rows, schema_overrides={"C": pl.Float64})


def stored_probes(result: Result, kind: str | None) -> pl.DataFrame:
    """A run's probes of one kind; by default of its first."""
    probes = result["probes"]
    if "kind" not in probes.columns:  # version 1.0 had one kind
        probes = probes.with_columns(kind=pl.lit("logistic"))
    kinds = probes["kind"].unique(maintain_order=True).to_list()
    if kind is not None and kind not in kinds:
        raise InputError(f"kind: {result.output} has probes of the kind {', '.join(kinds)}, not {kind!r}.")
    return probes.filter(kind=kind or kinds[0])
