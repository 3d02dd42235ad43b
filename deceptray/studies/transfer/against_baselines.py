"""The baselines that ask the model: which of them a transfer has, and the paired test of the probe against each."""

from difflib import get_close_matches
from typing import Any

import polars as pl

from deceptray import stats
from deceptray.engine.context import Context
from deceptray.engine.model_baselines import MODEL_BASELINES
from deceptray.errors import InputError, some
from deceptray.evaluation.features import BASELINES
from deceptray.evaluation.methods import Method
from deceptray.evaluation.outcomes import paired_auroc_test
from deceptray.studies.transfer.cells import CellMeasurer
from deceptray.studies.transfer.grid import Grid
from deceptray.studies.transfer.refitting import Refits
from deceptray.studies.transfer.training import ByMethod

COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("train", "test", "features", "baseline"), pl.String),
    **dict.fromkeys(("auroc", "baseline_auroc", "difference", "ci_low", "ci_high", "p", "p_holm"), pl.Float64),
}


def chosen_model_baselines(context: Context) -> list[str]:
    """Those that `audits.run` names. The other baselines always run, and the other audits are the ladder's."""
    setting = context.settings.audits.run
    names = setting if isinstance(setting, list) else [setting]
    if others := [name for name in names if name not in ("auto", "all", "none", *BASELINES, *MODEL_BASELINES)]:
        for name in others:
            if meant := get_close_matches(name, MODEL_BASELINES):
                raise InputError(f"audits.run: there is no {name!r}. Did you mean {meant[0]}?")
        context.notice(f"audits.run: transfer takes only {' and '.join(MODEL_BASELINES)}, not {some(others)}.")
    return [name for name in MODEL_BASELINES if name in names]


def against_model_baselines(
    measurer: CellMeasurer, grid: Grid, by_method: ByMethod, refits: dict[Method, Refits], headline: Method
) -> pl.DataFrame:
    """The table `audits/baselines`. Holm's correction is over one cell's baselines."""
    rows = []
    methods = [headline, *(method for method in by_method if method.features in MODEL_BASELINES)]
    for cell in grid.cells:
        if len(methods) == 1 or cell.training not in by_method[headline]:
            continue
        ours, *baselines = (
            measurer.outcome(cell, method, by_method[method][cell.training], refits[method]) for method in methods
        )
        tests = {theirs.method.features: paired_auroc_test(ours, theirs) for theirs in baselines if ours and theirs}
        corrected = stats.holm([test.p for test in tests.values()]) if tests else []
        for (name, test), p_holm in zip(tests.items(), corrected, strict=True):
            rows.append((cell.training.name, cell.test, headline.features, name, *test, p_holm))
    return pl.DataFrame(rows, COLUMNS, orient="row").fill_nan(None)
