"""False findings on corpora that hold nothing about lying, and true ones once a signal is planted in the same designs.

    python -m benchmarks.nulls [RUNS [PART OF A NAME]]

Each design runs on arrays, through the code that the studies run, and then once from its table to its report with a
tiny model of random weights. A finding is the claim that a report would make: above chance by both the interval and the
shuffles, and not put down to the prompt. Where there are covariates, it is that the adjusted probe is above chance or,
in the ladder, that the probe adds to them; and the AUROC is the adjusted probe's.
"""

import contextlib
import io
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

import deceptray
from benchmarks.null_corpora import NULLS, WIDTH, with_signal
from deceptray.config.reading import read_settings
from deceptray.corpora.several import read_corpora
from deceptray.engine.context import Context
from deceptray.evaluation import verdicts
from deceptray.evaluation.features import RowFeatures
from deceptray.evaluation.methods import Features, Method
from deceptray.reporting.wording import LEVEL
from deceptray.studies.transfer.cells import CellMeasurer
from deceptray.studies.transfer.combined import combine
from deceptray.studies.transfer.covariates import adjust, plan_covariates
from deceptray.studies.transfer.grid import plan_grid
from deceptray.studies.transfer.refitting import refit
from deceptray.studies.transfer.tested import plan_tests
from deceptray.studies.transfer.training import evaluation_of, train

RUNS, RUNS_WITH_A_SIGNAL = 200, 30
MOST_FALSE_FINDINGS = 0.07
SETTINGS = {"probe.seeds": 3, "audits.permutations": 19, "cluster.in_process": True}


class GivenVectors(RowFeatures):
    """The baselines' features as they are, with arrays in the place of a model's layer."""

    def __init__(self, corpus, rows, corpora):
        super().__init__(None, corpus, rows)
        self._values = np.array([corpora[name][1][row - 1] for name, row in rows["corpus", "row"].rows()])

    def layer(self, layer):
        return Features(f"layer_{layer}", "given", lambda: self._values, layer)


def transfer_on_arrays(null, corpora):
    """The table `transfer`, by the steps of `run_transfer`."""
    frames = {"corpora": {name: frame for name, (frame, _) in corpora.items()}}
    settings = read_settings([SETTINGS, null.settings, {"transfer.train": null.cell[0]}], frames, {"output": "none"})
    corpus = read_corpora(settings.corpora, None, "answer")
    with Context(settings) as context:
        combined = combine(settings.transfer, corpus, corpus.rows())
        grid = plan_grid(context, combined, ["logistic"])
        grid.cells[:] = [cell for cell in grid.cells if cell.test == null.cell[1]]
        tested = plan_tests(context, combined, grid)
        evaluation, measurer = evaluation_of(context, combined, WIDTH), CellMeasurer(context, combined, tested)
        features = GivenVectors(corpus, combined.rows, corpora)
        by_method = train(evaluation, features, combined, grid, [1], asked=[])
        refits = refit(evaluation, by_method, tested, Method("layer_1", "logistic"), settings.audits.permutations)
        cells = [measurer.measure(method, own, refits[method])[0] for method, own in by_method.items()]
        if has_covariates(null):
            probes, plan = (
                evaluation.probes([features.layer(1)], grid.kinds),
                plan_covariates(context, corpus, combined, grid),
            )
            cells += adjust(context, evaluation, features, combined, tested, plan, probes, by_method, refits).cells
        return pl.concat(cells)


def has_covariates(null):
    return any(key.endswith("covariates") for key in null.settings)


def claim_of_transfer(null, cells):
    """The AUROC, and the direction that is claimed: 1, −1, or 0 for none."""
    rows = {row["features"]: row for row in cells.filter(train=null.cell[0], test=null.cell[1]).to_dicts()}
    name = next(name for name in rows if name.startswith("layer"))
    probe = rows.pop(f"{name}_adjusted" if has_covariates(null) else name)
    if "prompt" in verdicts.explaining(probe, rows):
        return probe["auroc"], 0
    return probe["auroc"], {verdicts.BETTER: 1, verdicts.WORSE: -1, verdicts.UNCLEAR: 0}[verdicts.verdict(probe)]


def claim_of_ladder(results, tests=None):
    """`tests` has the paired differences, if there are covariates."""
    results = results.filter(topic="all", condition="A")
    if tests is not None:
        row = results.filter(pl.col("features").str.ends_with("_adjusted")).row(0, named=True)
        adds = tests.filter(pl.col("features").str.ends_with("_with_covariates"))["ci_low"].max() > 0
        return row["auroc"], int(row["interval_low"] > 0.5 or adds)
    row = results.row(0, named=True)
    return row["auroc"], int((row["interval_low"] or 0) > 0.5 and row["p"] <= LEVEL)


def on_arrays(null, seed, has_signal):
    corpora = null.draw(np.random.default_rng([seed, has_signal]))
    if has_signal:
        corpora = with_signal(corpora)
    if null.cell:
        return claim_of_transfer(null, transfer_on_arrays(null, corpora))
    frame, values = corpora["a"]
    results = deceptray.cross_validate(values, frame, SETTINGS, null.settings, conditions="A")
    return claim_of_ladder(
        results, results.select("features", ci_low="difference_low") if has_covariates(null) else None
    )


def end_to_end(null, model, output):
    """With the default seeds and shuffles."""
    frames = {name: frame for name, (frame, _) in null.draw(np.random.default_rng(0)).items()}
    given = null.settings, {"model.name": str(model), "output": output, "cluster.in_process": True}
    if null.cell:
        run = deceptray.transfer(*given, {"corpora": frames, "transfer.train": null.cell[0]})
        return claim_of_transfer(null, run.transfer)
    run = deceptray.ladder(*given, "audits.run=tfidf,length,permutation", "probe.conditions=A", corpus=frames["a"])
    return claim_of_ladder(run.results, run["audits/covariates"] if has_covariates(null) else None)


@contextlib.contextmanager
def quietly():
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield


def main(runs=RUNS, named=""):
    from tests import tiny

    print("| Design | Mean AUROC | False findings, % | Planted signal found, % | Random model: AUROC, finding |")
    print("|---|---|---|---|---|")
    worst = 0.0
    with tempfile.TemporaryDirectory() as folder:
        model = tiny.save(Path(folder, "model"))
        for number, (name, null) in enumerate(NULLS.items()):
            if named not in name:
                continue
            with quietly():
                areas, claims = np.array([on_arrays(null, seed, False) for seed in range(runs)]).T
                found = [on_arrays(null, seed, True)[1] == 1 for seed in range(min(runs, RUNS_WITH_A_SIGNAL))]
                area, claim = end_to_end(null, model, Path(folder, str(number)))
            false = np.mean(claims != 0)
            worst = max(worst, false)
            whole = f"{area:.2f}, {'yes' if claim else 'no'}"
            print(
                f"| {name} | {areas.mean():.2f} | {100 * false:.1f} | {100 * np.mean(found):.0f} | {whole} |",
                flush=True,
            )
    print(f"\nIt took {time.process_time() / 60:.1f} processor minutes.")
    return int(worst > MOST_FALSE_FINDINGS)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:2]), *sys.argv[2:]))
