"""Does one topic's probe work on another, and do their weights point alike?"""

from dataclasses import replace
from itertools import product

import numpy as np
import polars as pl

from deceptray.probe import tasks
from deceptray.probe.design import Design, Pairs
from deceptray.probe.metrics import auroc, weighted_accuracy
from deceptray.reporting.charts import Matrix, MatrixChart
from deceptray.reporting.page import Columns, Figure, Row, Section, tabulate
from deceptray.reporting.wording import decimal, percent, span
from deceptray.studies.ladder.audits.audit import Audit, Batches, Found, has_several_topics
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.report.view import LadderView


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


def section(run: LadderView, rows: list[Row]) -> Section:
    """Two matrices, by the topic trained on and the topic tested on."""
    cells = {(row["train_topic"], row["test_topic"]): row for row in rows}
    matrices = [
        Matrix("Balanced accuracy, %", {key: 100 * row["balanced_accuracy"] for key, row in cells.items()}, 0, 100),
        Matrix("Cosine of the directions", {key: row["cosine"] for key, row in cells.items()}, -1, 1),
    ]
    own = [row["balanced_accuracy"] for (train, test), row in cells.items() if train == test]
    across = [row["balanced_accuracy"] for (train, test), row in cells.items() if train != test]
    cautions = list(run.audited)
    if run.settings.probe.shared is not False:
        cautions.append(
            "These are the topics' own probes. The shared probe's score (probe.shared) is not added here, because "
            "that probe is trained on every topic."
        )
    columns: Columns = {
        "Trained on": "train_topic",
        "Tested on": "test_topic",
        "Balanced accuracy, %": lambda row: percent(row["balanced_accuracy"]),
        "AUROC": lambda row: decimal(row["auroc"], 3),
        "On pairs, %": lambda row: percent(row["pair_accuracy"]),
        "Cosine": lambda row: decimal(row["cosine"]),
    }
    chart = MatrixChart(matrices, run.topics, "Rows: trained on. Columns: tested on.")
    return Section(
        key="topic-transfer",
        title="Across topics",
        findings=[
            f"A probe's balanced accuracy is {span(min(own), max(own))}% on its own topic and "
            f"{span(min(across), max(across))}% on another (lowest to highest)."
        ],
        reading=f"Each topic's single-statement probe scores the held-out {run.held_out} of every topic; chance is "
        "50%. A cosine near 0 means unrelated lie directions, and a negative one opposed directions. The scores are "
        "medians over up to seven seeds, and the directions are fitted on all statements. Neither has an interval or a "
        "test. A pair is judged by the difference of its two statements' scores, whatever probe.pairs is.",
        figures=[Figure("topic_transfer", chart, "Blue is above chance or aligned; red is below chance or opposed.")],
        tables=[tabulate(rows, columns, labels=2, source="audits/topic_transfer")],
        cautions=cautions,
    )


AUDIT = Audit(
    name="topic_transfer", tasks=fits, table=table, section=section, applies=has_several_topics, is_minor=True
)
