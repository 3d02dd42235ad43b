"""Which rows each cell tests, so that no probe is trained on a scored row's speaker, holdout value or near-copy."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from deceptray.engine.context import Context
from deceptray.errors import InputError, some
from deceptray.evaluation.across import MOST_SHARE_LEFT_OUT, is_tied, least_share_trained_on
from deceptray.evaluation.leaks import LEAST_SHARE_TRAINED_ON, is_new_text
from deceptray.probe.across import Crossing
from deceptray.studies.transfer.combined import Combined
from deceptray.studies.transfer.grid import Cell, Grid, TrainingSet


@dataclass(frozen=True, kw_only=True)
class TestedRows:
    """Rows are places in the combined table."""

    of_cell: dict[Cell, np.ndarray]
    of_control: dict[TrainingSet, np.ndarray]
    crossings: dict[tuple[Cell, ...], Crossing]  # each cell across corpora that can be measured is in one
    cautions: list[str]


def plan_tests(context: Context, combined: Combined, grid: Grid) -> TestedRows:
    """A text that was trained on is left out. So is any other tied row, unless so many are that folds are needed."""
    of_cell, of_control = {cell: combined.rows_of(cell.test) for cell in grid.cells}, {}
    alike: dict[tuple[TrainingSet, str | None], list[Cell]] = defaultdict(list)  # that can be scored by the same fits
    for training in grid.kinds_of:
        trained = combined.rows_of(*training.corpora)
        is_new = is_new_text(combined.rows, combined.rows[trained])
        is_free = is_new & ~is_tied(combined.keys, np.arange(len(is_new)), trained)
        if combined.control:
            rows = combined.rows_of(combined.control)
            of_control[training] = rows[is_free[rows]]
        for cell in (cell for cell in grid.cells if cell.training == training):
            rows = of_cell[cell]
            if not cell.is_within:
                needs_folds = is_free[rows].sum() < (1 - MOST_SHARE_LEFT_OUT) * is_new[rows].sum()
                of_cell[cell] = tested = rows[(is_new if needs_folds else is_free)[rows]]
                if len(set(combined.design.is_lie[tested])) == 2:
                    alike[training, combined.rows["corpus"][int(rows[0])] if needs_folds else None].append(cell)
                else:
                    of_cell[cell] = rows[is_free[rows]]

    crossings = {}
    for (training, folded_corpus), cells in alike.items():
        keys = None if folded_corpus is None else combined.keys
        crossings[tuple(cells)] = Crossing(
            combined.codes(training.corpora), tuple(map(of_cell.__getitem__, cells)), keys
        )
    in_folds = {cells: crossing for cells, crossing in crossings.items() if crossing.keys is not None}
    for folded, crossing in in_folds.items():
        _require_enough(context, combined, folded, crossing)

    left_out = [(cell.training, cell.test, rows) for cell, rows in of_cell.items()]
    left_out += [(training, str(combined.control), rows) for training, rows in of_control.items()]
    cautions = _about_left_out(combined, left_out)
    if named := [f"{cell.test} under {cell.training.name}" for cells in in_folds for cell in cells]:
        cautions.append(
            "Where a corpus has speakers, holdout values or near-copies in common with the training set, it is scored "
            f"in folds, each by a probe that was trained without that fold's: {some(named, most=6)}."
        )
    for caution in cautions:
        context.notice(caution)
    return TestedRows(of_cell=of_cell, of_control=of_control, crossings=crossings, cautions=cautions)


def _require_enough(context: Context, combined: Combined, cells: tuple[Cell, ...], crossing: Crossing) -> None:
    share = least_share_trained_on(combined.design, crossing, context.settings.probe.folds)
    if share < LEAST_SHARE_TRAINED_ON:
        raise InputError(
            f"Too little of {cells[0].training} is left to train on when {some([cell.test for cell in cells])} is "
            "scored: they have a few speakers, holdout values or texts in common, which a probe may only be "
            f"recognising. Without those, {share:.0%} of the lies or of the truths remain. Leave it out of "
            "transfer.train, or raise probe.folds so that fewer are held out at once."
        )


def _about_left_out(combined: Combined, tested: list[tuple[TrainingSet, str, np.ndarray]]) -> list[str]:
    counts = [(training, test, len(combined.rows_of(test)) - len(rows)) for training, test, rows in tested]
    named = [f"{count:,} of {test} under {training.name}" for training, test, count in counts if count]
    if not named:
        return []
    return [f"Rows whose text, near-copy, speaker or holdout value was trained on are left out: {some(named, most=6)}."]
