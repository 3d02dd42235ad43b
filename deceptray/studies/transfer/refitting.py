"""The further fits of the cells across corpora: in folds where rows are tied, and on shuffled labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from deceptray.evaluation.across import AgainstShuffles, against_shuffles, in_folds, on_shuffled_labels
from deceptray.evaluation.evaluation import Evaluation, Trained
from deceptray.evaluation.methods import Method
from deceptray.studies.transfer.grid import Cell, TrainingSet
from deceptray.studies.transfer.tested import TestedRows


@dataclass(frozen=True)
class Refits:
    """One method's, for the cells that have them."""

    in_folds: dict[Cell, np.ndarray] = field(default_factory=dict)  # (seeds, tested rows) scores
    shuffles: dict[Cell, AgainstShuffles] = field(default_factory=dict)


def refit(
    evaluation: Evaluation,
    by_method: Mapping[Method, Mapping[TrainingSet, Trained]],
    tested: TestedRows,
    headline: Method | None,
    shuffles: int,
) -> dict[Method, Refits]:
    """Only the headline gets a verdict, so only its probes are trained on shuffled labels."""
    folded, shuffled = {}, {}
    for method, trained in by_method.items():
        for cells, crossing in tested.crossings.items():
            if cells[0].training in trained:
                candidate = trained[cells[0].training].candidate
                if crossing.keys is not None:
                    folded[method, cells] = in_folds(evaluation, candidate, crossing)
                if method == headline:
                    shuffled[method, cells] = on_shuffled_labels(evaluation, candidate, crossing, shuffles)

    refits = {method: Refits() for method in by_method}
    for (method, cells), scores in evaluation.run("Scoring in folds", folded).items():
        refits[method].in_folds.update({cell: scores[str(place)] for place, cell in enumerate(cells)})
    for (method, cells), found in evaluation.run("Permuting", shuffled).items():
        refits[method].shuffles.update(zip(cells, against_shuffles(found["aurocs"], found["gaps"]), strict=True))
    return refits
