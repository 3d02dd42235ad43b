"""The ladder's tables `results`, `predictions`, `probes` and `layer_probes`."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import polars as pl

from deceptray import stats
from deceptray.corpora.labels import ALL_TOPICS
from deceptray.evaluation.outcomes import Outcome
from deceptray.evaluation.selection import Selection
from deceptray.probe.folds import Trials
from deceptray.probe.metrics import signal_detection, z_of_rate
from deceptray.storage.stored_probes import probe_columns
from deceptray.studies.ladder.cohort import Cohort
from deceptray.studies.ladder.fitted import FittedLadder

ROWS_PER_FILE = 2**20  # of predictions, roughly
SEEDS_FOR_VARIANCE = 5  # of an AUROC or a d′. It differs little between seeds, and each takes a sort.


def results_of(outcome: Outcome, cohort: Cohort, protocol: str) -> pl.DataFrame:
    """A row for each topic and one for all of them, each from the seed that gave its median."""
    parts = {cohort.topics[code]: outcome.on_topic(code) for code in np.unique(cohort.design.topic[outcome.row])}
    rows = []
    for topic, own in (parts | {ALL_TOPICS: outcome}).items():
        labels = {"features": outcome.method.features, "condition": outcome.condition, "topic": topic}
        rows.append({**labels, "protocol": protocol, **measures(own)})
    return pl.DataFrame(rows).fill_nan(None).with_columns(kind=pl.lit(outcome.method.kind, pl.String))


def measures(outcome: Outcome) -> dict[str, float]:
    """The numbers in one row of `results`."""
    seed = outcome.median_seed()
    hit, group = outcome.hit[seed], outcome.sample.group
    correct = round(float(hit @ outcome.weight), 9)
    total = round(outcome.weight.sum())  # a whole number of statements or of cells, but for rounding
    if outcome.other is None:
        d_prime, bias = signal_detection(outcome.score[seed], outcome.is_lie[seed], outcome.balanced)
    else:
        d_prime, bias = np.sqrt(2) * z_of_rate(correct / total, total), np.nan
    exact = stats.exact_interval(correct, total)
    by_speaker = stats.cluster_interval(hit, outcome.weight, group)
    of_balanced = stats.cluster_interval(hit, outcome.balanced, group)
    interval = outcome.accuracy_interval(seed)
    of_auroc = outcome.auroc_interval(seed, SEEDS_FOR_VARIANCE)
    of_d_prime = outcome.d_prime_interval(d_prime, SEEDS_FOR_VARIANCE)
    return {
        "correct": correct,
        "total": total,
        "accuracy": correct / total,
        "ci_low": exact.low,
        "ci_high": exact.high,
        "speaker_ci_low": by_speaker.low,
        "speaker_ci_high": by_speaker.high,
        "balanced_accuracy": float(np.average(hit, weights=outcome.balanced)),
        "balanced_ci_low": of_balanced.low,
        "balanced_ci_high": of_balanced.high,
        "auroc": outcome.auroc(seed),
        "detected_at_1": outcome.caught(seed, accusing=0.01),
        "detected_at_5": outcome.caught(seed, accusing=0.05),
        "seed": seed,
        "lowest_seed": float(outcome.accuracies.min()),
        "highest_seed": float(outcome.accuracies.max()),
        "interval_low": interval.low,
        "interval_high": interval.high,
        "d_prime": d_prime,
        "response_bias": bias,
        "auroc_low": of_auroc.low,
        "auroc_high": of_auroc.high,
        "d_prime_low": of_d_prime.low,
        "d_prime_high": of_d_prime.high,
    }


def with_p_values(results: pl.DataFrame, tested: Selection, tests: pl.DataFrame | None) -> pl.DataFrame:
    """The results with a column `p`, which is filled in the rows for all topics of the probe that was tested.

    The test refits one fixed probe. If `tested` chose among several, that is another method, and `p` stays empty.
    """
    p = pl.lit(None, pl.Float64)
    if tests is not None and len(tested.candidates) == 1:
        of_condition = pl.col("condition").replace_strict(tests["condition"], tests["p"])
        p = pl.when(features=tested.method.features, kind=tested.method.kind, topic=ALL_TOPICS).then(of_condition)
    return results.with_columns(p=p)


def predictions_of(outcome: Outcome, cohort: Cohort, ids: pl.Series) -> Iterator[pl.DataFrame]:
    """The rows of `predictions`, a few seeds at a time. `ids` names each of the cohort's rows."""
    at_once = max(1, ROWS_PER_FILE // len(outcome.row))
    for start in range(0, len(outcome.score), at_once):
        seeds = np.arange(start, min(start + at_once, len(outcome.score)))
        is_lie, rows = outcome.is_lie[seeds].ravel(), np.tile(outcome.row, len(seeds))
        if outcome.other is None:
            named, other = ids.gather(rows), ids.clear(len(rows))
        else:
            truths = np.tile(outcome.other, len(seeds))
            named, other = ids.gather(np.where(is_lie, rows, truths)), ids.gather(np.where(is_lie, truths, rows))
        folds = Trials.of(cohort.design, cohort.folds, seeds.tolist()).fold[:, outcome.row].ravel()
        yield pl.select(
            features=pl.lit(outcome.method.features),
            condition=pl.lit(outcome.condition),
            seed=pl.Series(np.repeat(seeds, len(outcome.row)), dtype=pl.Int32),
            fold=pl.Series(folds, dtype=pl.Int32) if outcome.method.kind else pl.lit(None, pl.Int32),
            id=named,
            other_id=other,
            score=pl.Series(outcome.score[seeds].ravel()),
            is_lie=pl.Series(is_lie),
            topic=cohort.rows["topic"].gather(rows),
            weight=pl.Series(np.tile(outcome.weight, len(seeds))),
            kind=pl.lit(outcome.method.kind, pl.String),
        )


def probe_tables(ladder: FittedLadder) -> dict[str, pl.DataFrame]:
    """Probes fitted on all rows, with the settings that did best in the folds. The headline's stand apart."""
    names, wanted = [], []
    for method, selection in ladder.selections.items():
        for condition in ("A", "B") if ladder.cohort.uses_pairs else ("A",):
            names.append("probes" if method.features == ladder.headline.features else "layer_probes")
            wanted.append((selection.kept(condition), condition))
    rows, topics = defaultdict(list), [*ladder.cohort.topics, ALL_TOPICS]
    for name, (candidate, condition), probes in zip(names, wanted, ladder.evaluation.final_probes(wanted), strict=True):
        for topic, probe in probes.items():
            where = {"layer": candidate.features.layer, "condition": condition, "topic": topics[topic]}
            rows[name].append(where | probe_columns(probe))
    return {name: pl.DataFrame(own, schema_overrides={"C": pl.Float64}) for name, own in rows.items()}
