"""Probes fitted on all rows: the headline's in probes.parquet, and each layer's in layer_probes.parquet."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from deceptray.corpora.labels import ALL_TOPICS
from deceptray.engine.probing import Candidate
from deceptray.engine.stored_probes import probe_columns
from deceptray.engine.tasks import run_tasks
from deceptray.probe import tasks
from deceptray.studies.ladder.fitted import FittedLadder


def _to_export(ladder: FittedLadder) -> Iterator[tuple[str, str, Candidate]]:
    """Each table's name, with a condition and the settings that its splits chose most often."""
    conditions = ("A", "B") if ladder.cohort.uses_pairs else ("A",)
    for method, selection in ladder.selections.items():
        table = "probes" if method.features == ladder.headline.features else "layer_probes"
        for condition in conditions:
            yield table, condition, selection.most_chosen(condition)


def final_probes(ladder: FittedLadder) -> dict[str, pl.DataFrame]:
    """The tables by name, with a row for each layer, kind, condition and topic that has something to fit."""
    batches = {}
    for table, condition, candidate in _to_export(ladder):
        task = ladder.maker.task(candidate.features, tasks.final_probes, candidate.recipe, condition == "B")
        batches[table, condition, candidate] = [task]
    found = dict(run_tasks(ladder.run, "Exporting", batches, ladder.cohort.task_bytes))

    rows = defaultdict(list)
    for table, condition, candidate in batches:
        probes = found[table, condition, candidate]
        for index, topic in enumerate([*ladder.cohort.topics, ALL_TOPICS]):
            if not np.isnan(probes["weights"][index]).any():
                probe = probes | {"weights": probes["weights"][index], "intercept": probes["intercepts"][index]}
                where = {"layer": candidate.features.layer, "condition": condition, "topic": topic}
                rows[table].append(where | probe_columns(probe, candidate.recipe))
    return {table: pl.DataFrame(own, schema_overrides={"C": pl.Float64}) for table, own in rows.items()}
