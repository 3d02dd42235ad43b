"""Does one topic's probe work on another, and do their weights point alike?"""

from dataclasses import replace

import numpy as np
import polars as pl

from deceptray.evaluation.methods import (
    Candidate,
    Method,
)
from deceptray.evaluation.outcomes import Outcome
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found, has_several_topics
from deceptray.studies.ladder.fitted import FittedLadder


def fits(ladder: FittedLadder) -> Batches:
    """Each topic's own probe: cross-validated for the scores, and on all rows for its direction."""
    own = Candidate(ladder.vectors, replace(ladder.audited.recipe, shared="no"))
    return {
        "across": ladder.evaluation.across_topics(own, ladder.few_seeds),
        "final": ladder.evaluation.on_all_rows(own, "A"),
    }


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """A row for each two topics, from the seed that gave its median accuracy, as in `results`."""
    cohort, design = ladder.cohort, ladder.cohort.design
    method = Method(ladder.vectors.name, ladder.audited.recipe.kind)
    weights = found["final"]["weights"]
    directions = weights / np.maximum(np.linalg.norm(weights, axis=1, keepdims=True), 1e-300)
    rows = []
    for train, train_topic in enumerate(cohort.topics):
        scores = found["across"]["scores"][:, train]  # (seeds, rows)
        singles = Outcome.of(design, method, "A", scores, always_balanced=True)
        pairs = Outcome.of(design, method, "B", design.margins(scores)) if cohort.uses_pairs else None
        for test, test_topic in enumerate(cohort.topics):
            own = singles.on_topic(test)
            area = low = high = np.nan
            if len(own.row):
                seed = own.median_seed()
                area, (low, high) = own.auroc(seed), own.auroc_interval(seed)
            row = {
                "train_topic": train_topic,
                "test_topic": test_topic,
                "balanced_accuracy": _median_accuracy(own),
                "auroc": area,
                "pair_accuracy": _median_accuracy(pairs.on_topic(test)) if pairs else np.nan,
                "cosine": directions[train] @ directions[test],
                "auroc_low": low,
                "auroc_high": high,
            }
            rows.append(row)
    return pl.DataFrame(rows).fill_nan(None)


def _median_accuracy(outcome: Outcome) -> float:
    return float(outcome.accuracies[outcome.median_seed()]) if len(outcome.row) else np.nan


AUDIT = Audit(name="topic_transfer", tasks=fits, table=table, applies=has_several_topics)
