"""Train each method on each of the grid's training sets."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from deceptray.engine.context import Context
from deceptray.evaluation.evaluation import Evaluation, Trained, Training
from deceptray.evaluation.features import RowFeatures, baselines_for
from deceptray.evaluation.methods import Method
from deceptray.evaluation.task_maker import task_bytes
from deceptray.probe.recipe import Recipe
from deceptray.storage.stored_probes import probe_columns
from deceptray.studies.transfer.combined import Combined
from deceptray.studies.transfer.grid import Grid, TrainingSet

ByMethod = dict[Method, dict[TrainingSet, Trained]]


def evaluation_of(context: Context, combined: Combined, width: int) -> Evaluation:
    """A training set gets one probe for single statements, however many corpora it holds."""
    recipe, memory = Recipe(conditions=("A",), shared="only"), task_bytes(len(combined.rows), width)
    return Evaluation(context, combined.design, recipe, memory)


def train(
    evaluation: Evaluation,
    features: RowFeatures,
    combined: Combined,
    grid: Grid,
    layers: Sequence[int],
    asked: Sequence[str],
) -> ByMethod:
    """The probes in the order of the layers and kinds, then the baselines, and last those `asked` of the model."""
    corpus = features.corpus
    probes = evaluation.probes([features.layer(layer) for layer in layers], grid.kinds)
    names = [*baselines_for(corpus.has_conversations), *asked]
    baselines = evaluation.baselines([features.baseline(name) for name in names])
    tested_within = {cell.training for cell in grid.cells if cell.is_within}
    wanted = {}
    for method in probes | baselines:
        for each, kinds in grid.kinds_of.items():
            sources = combined.rows["corpus"].gather(combined.rows_of(*each.corpora)).unique()
            applying = [*baselines_for(any(corpus.parts[name].has_conversations for name in sources)), *asked]
            if method.features in applying if method in baselines else method.kind in kinds:
                wanted[method, each] = method, Training(combined.codes(each.corpora), is_tested=each in tested_within)
    trained = evaluation.train(probes | baselines, list(wanted.values()))
    by_method: ByMethod = {}
    for (method, each), key in wanted.items():
        by_method.setdefault(method, {})[each] = trained[key]
    return by_method


def probe_tables(by_method: ByMethod, headline: str) -> dict[str, pl.DataFrame]:
    """As in the ladder, the headline's probes stand apart from the other layers'. A baseline's are not stored."""
    rows: dict[str, list[dict[str, Any]]] = {"probes": [], "layer_probes": []}
    for method, own in by_method.items():
        for training, trained in own.items():
            layer = trained.candidate.features.layer
            if layer is not None and trained.probe is not None:
                where = {"train": training.name, "without": training.without, "corpora": list(training.corpora)}
                name = "probes" if method.features == headline else "layer_probes"
                rows[name].append({**where, "layer": layer, **probe_columns(trained.probe)})
    types = {"C": pl.Float64, "without": pl.String}
    return {name: pl.DataFrame(own, schema_overrides=types) for name, own in rows.items() if own}
