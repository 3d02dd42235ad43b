"""Does one topic's probe work on another, and do their weights point alike?"""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from deceptray.probe import tasks
from deceptray.probe.design import Design, Pairs
from deceptray.probe.metrics import auroc, weighted_accuracy
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found, has_several_topics
from deceptray.studies.ladder.fitted import FittedLadder


def fits(ladder: FittedLadder) -> Batches:
    """Each topic's own probe: cross-validated for the scores, and on all rows for its direction."""
    recipe = replace(ladder.recipe, shared="no")
    return {
        "across": ladder.maker.trials(ladder.vectors, tasks.across_topics, recipe, ladder.few_seeds),
        "final": [ladder.maker.task(ladder.vectors, tasks.final_probes, recipe, False)],
    }


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """A row for each two topics, with medians over the seeds."""
    cohort, design = ladder.cohort, ladder.cohort.design
    weights = found["final"]["weights"]
    directions = weights / np.maximum(np.linalg.norm(weights, axis=1, keepdims=True), 1e-300)
    balanced = design.balanced()
    pairs = design.pairs() if cohort.uses_pairs else None
    rows = []
    for train, test in product(range(design.topics), repeat=2):
        scores = found["across"]["scores"][:, train]  # (seeds, rows)
        own = design.topic == test
        is_lie = design.is_lie[own]
        row = {
            "train_topic": cohort.topics[train],
            "test_topic": cohort.topics[test],
            "balanced_accuracy": np.median(weighted_accuracy(scores[:, own], 2.0 * is_lie - 1, balanced[own])),
            "auroc": np.median([auroc(of_seed, is_lie) for of_seed in scores[:, own]]),
            "pair_accuracy": _pair_accuracy(scores, design, pairs, own) if pairs else np.nan,
            "cosine": directions[train] @ directions[test],
        }
        rows.append(row)
    return pl.DataFrame(rows).fill_nan(None)


def _pair_accuracy(scores: np.ndarray, design: Design, pairs: Pairs, is_tested: np.ndarray) -> float:
    items = is_tested[pairs.first]
    if not items.any():
        return np.nan
    lie, truth = pairs.first[items], pairs.second[items]
    margins = np.where(design.text[lie] == design.text[truth], 0, scores[:, lie] - scores[:, truth])
    return float(np.median(weighted_accuracy(margins, pairs.sign[0, items], pairs.weight[0, items])))


AUDIT = Audit(name="topic_transfer", tasks=fits, table=table, applies=has_several_topics)
