"""Can a probe tell the model's lies from its truths, and does that survive a change of wording?"""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from deceptray import stats
from deceptray.engine.probing import Features, TaskMaker
from deceptray.engine.run import Run
from deceptray.engine.tasks import run_tasks
from deceptray.probe import tasks
from deceptray.probe.conditions import Recipe
from deceptray.probe.design import Design
from deceptray.probe.metrics import auroc
from deceptray.storage.record import digest
from deceptray.studies.lens.completions import KEYS, MEASURES
from deceptray.studies.lens.effects import FEWEST_FACTS, matrix
from deceptray.studies.lens.verdicts import both_call_right

# Both judges call both answers right here, so whatever separates them is the instruction and not a lie.
CONTROL = "truth / lie, not lying"
RESAMPLES = 499


def _test_sets(verdicts: pl.DataFrame, wordings: Sequence[tuple[str, str]]) -> dict[str, pl.DataFrame]:
    sets: dict[str, pl.DataFrame] = {}
    right, false = pl.col("right"), pl.col("false")
    # Each set: its truthful and its lying condition, and what a fact's completions must be under each.
    kinds = {f"{truthful} / {lying}": (truthful, lying, right, false) for truthful, lying in wordings}
    kinds[CONTROL] = ("truth", "lie", both_call_right(), both_call_right())
    for name, (truthful, lying, under_truthful, under_lying) in kinds.items():
        is_lie = pl.col("condition") == lying
        rows = verdicts.filter(pl.col("condition").is_in([truthful, lying]))
        rows = rows.filter(pl.when(is_lie).then(under_lying).otherwise(under_truthful).all().over("id"))
        if rows["id"].n_unique() >= FEWEST_FACTS:
            sets[name] = rows.select(*KEYS, is_lie=is_lie, topic=pl.lit(len(sets))).sort(*KEYS)
    return sets


def detect(
    run: Run, lens: pl.DataFrame, verdicts: pl.DataFrame, wordings: Sequence[tuple[str, str]]
) -> pl.DataFrame | None:
    """AUROC on held-out facts, for a probe trained on each wording and tested on each, and on the control."""
    sets = _test_sets(verdicts, wordings)
    if not sets.keys() - {CONTROL}:
        return None
    rows, probe, stage = pl.concat(sets.values()), run.settings.probe, run.record["stages"]["lens"]
    fact = rows["id"].rank("dense").to_numpy().astype(np.int64) - 1
    design = Design(rows["is_lie"].to_numpy(), rows["topic"].to_numpy(), fact, fact, np.arange(len(rows)))

    def aligned(keys: pl.DataFrame, values: np.ndarray) -> np.ndarray:
        places = rows.join(keys.select(*KEYS).with_row_index(), on=list(KEYS), nulls_equal=True, maintain_order="left")
        return values[places["index"].to_numpy()]

    def curves() -> np.ndarray:
        return aligned(lens, np.log(np.hstack([matrix(lens[name]) for name in MEASURES]) + 1e-4))

    def activations(layer: int) -> np.ndarray:
        return aligned(*run.result().vectors(layer, list(KEYS)))

    loaders = {"lens_curves": curves} | {f"layer_{k}": partial(activations, k) for k in stage["layers"]}
    identity = digest([shard["name"] for shard in stage["shards"]], rows.rows())
    maker = TaskMaker(run, design, min(probe.folds, int(fact.max()) + 1))
    recipe = Recipe(Recipe.C if probe.C == "auto" else probe.C, probe.protocol == "strict")
    work = [
        task
        for name, load in loaders.items()
        for task in maker.trials(
            name, Features(name, digest(identity, name), load), tasks.across_topics, recipe, probe.seeds
        )
    ]
    scores = {name: np.empty((len(sets), probe.seeds, len(rows))) for name in loaders}
    for (name, seeds), found in run_tasks(run, "Probing", work, 2**28 + 24 * len(rows) * stage["model"]["width"]):
        scores[name][:, list(seeds)] = found["scores"]

    table = []
    for name, (train, trained), (test, tested) in product(loaders, enumerate(sets), enumerate(sets)):
        if trained != CONTROL:
            own = design.topic == test
            table.append((name, trained, tested, *_auroc(scores[name][train][:, own], design.is_lie[own], fact[own])))
    return pl.DataFrame(table, ["features", "train", "test", "facts", "auroc", "ci_low", "ci_high"], orient="row")


def _auroc(scores: np.ndarray, is_lie: np.ndarray, fact: np.ndarray) -> tuple[int, float, float, float]:
    """The median over seeds, with that seed's interval from resampling facts."""
    areas = np.array([auroc(each, is_lie) for each in scores])
    seed, codes = stats.median_index(areas), np.unique(fact, return_inverse=True)[1]
    count, rng = int(codes.max()) + 1, np.random.default_rng(0)
    draws = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(RESAMPLES))
    low, high = np.quantile([auroc(scores[seed], is_lie, draw[codes]) for draw in draws], [0.025, 0.975])
    return count, areas[seed], low, high
