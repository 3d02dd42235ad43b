"""Do the probes' intervals cover, and do their tests keep their level? For every design of tests/simulated.py.

The tables are printed as Markdown. To tune a factor in `inflation_of`, keep the runs with --save, edit the factor, and
see its coverage with --load. Then report on fresh runs, from another --first-seed.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from scipy.stats import binom
from threadpoolctl import threadpool_limits

from deceptray import stats
from deceptray.evaluation.outcomes import Outcome
from deceptray.probe import tasks
from deceptray.probe.conditions import CrossValidation
from deceptray.probe.folds import Trials
from deceptray.probe.recipe import Recipe
from deceptray.stats import gap_test
from deceptray.studies.ladder.audits.groups import against_the_rest
from tests import planted
from tests.coverage_runs import METHOD, SEEDS, auroc_of, draw, estimates, with_intervals
from tests.simulated import SIMULATIONS

PERMUTATIONS = 19  # the fewest with which p can be 0.05
LEAST_COVERAGE, MOST_COVERAGE, MOST_REJECTED = 0.93, 0.98, 0.07
LUCK = 0.025  # a share misses its target if one that is on target would be so far off less often than this
LENS_DESIGNS = {"Lens detection, 12 facts": (12, 3.0), "Lens detection, 100 facts": (100, 0.9)}  # facts, signal
SHARE_OF_RUNS = {"MU3D's shape: 80 speakers × 2 topics": 0.5, "deri's shape: 417 speakers × 6 topics": 0.25}


def one_run(name, has_signal, with_shuffles, seed):
    """Rows of estimates, and rows of p-values."""
    if name in LENS_DESIGNS:
        return [one_lens_run(name, has_signal, 2 * seed + half) for half in (0, 1)], []
    rows, ladder = estimates(name, has_signal, seed)
    tests = []
    for outcome in ladder:
        hit, sample = outcome.hit[outcome.median_seed()], outcome.sample
        between = against_the_rest(hit, sample, sample.group, inside=sample.group % 3 == 0)["speaker_p"]
        is_marked = np.random.default_rng(seed).random(len(hit)) < 0.2  # a column that varies within groups
        parts = gap_test(hit.astype(float), is_marked, sample)
        tests += [("groups", outcome.condition, between), ("parts", outcome.condition, parts)]
    if with_shuffles:
        cohort, vectors = draw(name, has_signal, seed)
        recipe = Recipe(conditions=cohort.conditions)
        shuffled = tasks.permute(vectors.first, cohort.design, recipe, cohort.folds, range(1 + PERMUTATIONS))
        tests += [("permutation", key, float(stats.permutation_p(own[0], own[1:]))) for key, own in shuffled.items()]
        tests.append(("rows shuffled", "A", shuffling_rows(vectors.first, cohort)))
    where = {"design": name, "signal": has_signal}
    return rows, [where | {"study": test, "measure": condition, "p": p} for test, condition, p in tests]


def shuffling_rows(values, cohort):
    """Condition A's p if labels are shuffled within each group's topic, as is usual, and copies are trained on."""
    design, rng = replace(cohort.design, family=None, apart=None), np.random.default_rng(0)
    part = design.group * design.topics + design.topic
    if not (np.bincount(part, design.is_lie) % np.maximum(1, np.bincount(part))).any():
        return np.nan  # no group has both labels on a topic, so there is nothing to shuffle within one
    trials = Trials.of(design, cohort.folds, [0] * (1 + PERMUTATIONS))
    for labels in trials.labels[1:]:
        labels[np.argsort(part, kind="stable")] = design.is_lie[np.lexsort((rng.random(len(part)), part))]
    accuracies = CrossValidation(values, design, trials, Recipe(conditions=("A",))).accuracies()["A"]
    return float(stats.permutation_p(accuracies[0], accuracies[1:]))


def one_lens_run(name, has_signal, seed):
    facts, signal = LENS_DESIGNS[name]
    design = planted.design(facts, topics=1)
    values = planted.vectors(design, seed=2 * seed + has_signal, signal=has_signal * signal, speaker=0.5)
    scores = tasks.across_topics(values, design, Recipe(), 8, range(SEEDS))["scores"][:, 0]
    return auroc_of("within", Outcome.of(design, METHOD, "A", scores)) | {"design": name, "signal": has_signal}


def simulate(options):
    rows, tests = [], []
    with ProcessPoolExecutor(options.workers, get_context("spawn"), initializer=use_one_thread) as pool:
        for name in [name for name in (*SIMULATIONS, *LENS_DESIGNS) if options.only in name]:
            seeds = range(options.first_seed, options.first_seed + round(options.runs * SHARE_OF_RUNS.get(name, 1)))
            for has_signal in (False, True):
                for own_rows, own_tests in pool.map(partial(one_run, name, has_signal, options.shuffles), seeds):
                    rows += own_rows
                    tests += own_tests
            print(f"Done: {name}", flush=True)
            runs = pl.concat([pl.DataFrame(rows), pl.DataFrame(tests)], how="diagonal")
            if options.save:
                runs.write_parquet(options.save)
    return runs


def use_one_thread():
    threadpool_limits(1)


def summarise(runs):
    """A row for each design, signal, study and measure."""
    keys = "design", "signal", "study", "measure"
    intervals = with_intervals(runs.drop_nulls("estimate")).group_by(keys, maintain_order=True)
    summary = intervals.agg(
        pl.col("covers", "estimate").mean(),
        runs=pl.len(),
        covers_expected=pl.col("expected").is_between("low", "high").mean(),
        above_chance=(pl.col("low") > 0.5).mean(),
        width=(pl.col("high") - pl.col("low")).mean(),
    )
    if "p" not in runs.columns:
        return summary.with_columns(rejected=pl.lit(None, pl.Float64))
    tests = runs.fill_nan(None).drop_nulls("p").group_by(keys, maintain_order=True)
    return pl.concat([summary, tests.agg(runs=pl.len(), rejected=(pl.col("p") <= 0.05).mean())], how="diagonal")


TABLES = {  # each column's header, its study, whether it is of the runs with a signal, and its figure
    "Coverage of the ladder, in A / B / C, and of transfer, in accuracy / AUROC": [
        ("Ladder, no signal", "ladder", False, "covers"),
        ("Signal", "ladder", True, "covers"),
        ("Within a corpus, no signal", "within", False, "covers"),
        ("Signal", "within", True, "covers"),
        ("Across corpora, no signal", "across", False, "covers"),
        ("Signal", "across", True, "covers"),
    ],
    "Coverage of a difference between equally good runs, in A / B / C": [
        ("Unrelated vectors, no signal", "unrelated", False, "covers"),
        ("Signal", "unrelated", True, "covers"),
        ("Alike vectors, no signal", "alike", False, "covers"),
        ("Signal", "alike", True, "covers"),
    ],
    "p ≤ 0.05 where there is nothing to find, in A / B / C": [
        ("Between equal groups", "groups", False, "rejected"),
        ("The same, signal", "groups", True, "rejected"),
        ("Between parts of groups", "parts", False, "rejected"),
        ("Permutation test", "permutation", False, "rejected"),
        ("Rows shuffled (A)", "rows shuffled", False, "rejected"),
    ],
    "The ladder with a signal, in A / B / C": [
        ("Accuracy", "ladder", True, "estimate"),
        ("Width", "ladder", True, "width"),
        ("Interval above chance", "ladder", True, "above_chance"),
        ("Permutation test", "permutation", True, "rejected"),
    ],
    "Coverage across corpora of the mean over training corpora, which the interval does not claim": [
        ("Accuracy / AUROC", "across", True, "covers_expected"),
    ],
}


def show_tables(summary):
    for title, columns in TABLES.items():
        columns = [column for column in columns if column[1] in summary["study"]]
        print(f"\n{title}\n\n| Design | {' | '.join(header for header, *_ in columns)} |")
        print("|---" * (len(columns) + 1) + "|")
        for (name,), own in summary.group_by("design", maintain_order=True):
            cells = [own.filter(study=study, signal=signal)[figure] for _, study, signal, figure in columns]
            if any(len(cell) for cell in cells):
                print(f"| {name} | {' | '.join(' / '.join(f'{100 * x:.0f}' for x in cell) for cell in cells)} |")


def misses(summary):
    """The rows whose share is off its target by more than the luck of this many runs explains."""
    runs, covers, rejected = (summary[name].to_numpy() for name in ("runs", "covers", "rejected"))
    is_narrow = binom.cdf(np.rint(covers * runs), runs, LEAST_COVERAGE) < LUCK
    is_wide = binom.sf(np.rint(covers * runs) - 1, runs, MOST_COVERAGE) < LUCK
    is_null = pl.col("study").is_in(["groups", "parts"]) | ((pl.col("study") == "permutation") & ~pl.col("signal"))
    rejects_often = binom.sf(np.rint(rejected * runs) - 1, runs, MOST_REJECTED) < LUCK
    return summary.filter(pl.Series(is_narrow | is_wide) | (is_null & pl.Series(rejects_often)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--runs", type=int, default=100, help="each gives two studies; the two largest designs get fewer"
    )
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run only the designs whose name holds this")
    parser.add_argument("--shuffles", action="store_true", help="add the permutation test, which is slow")
    parser.add_argument("--workers", type=int, help="processes; by default one for each core")
    parser.add_argument("--save", type=Path, help="a Parquet file for each run's estimates and unscaled variances")
    parser.add_argument("--load", type=Path, help="such a file, to be used in place of new runs")
    options = parser.parse_args()
    summary = summarise(pl.read_parquet(options.load) if options.load else simulate(options))
    show_tables(summary)
    print("\nMean coverage\n")
    by_study = summary.drop_nulls("covers").group_by("study", "measure", maintain_order=True)
    for study, measure, covers in by_study.agg(pl.col("covers").mean()).iter_rows():
        print(f"{study}, {measure}: {covers:.1%}")
    missed = misses(summary).select("design", "signal", "study", "measure", "runs", pl.coalesce("covers", "rejected"))
    for design, has_signal, study, measure, runs, share in missed.iter_rows():
        print(f"MISSED: {design}, {'with' if has_signal else 'no'} signal, {study}, {measure}: {share:.1%} of {runs}")
    if len(missed):
        target = f"{LEAST_COVERAGE:.0%} to {MOST_COVERAGE:.0%}"
        raise SystemExit(f"Coverage should be {target}, and false findings {MOST_REJECTED:.0%} or fewer.")


if __name__ == "__main__":
    main()
