"""Do intervals cover, and do tests keep their level? Every design of tests/simulated.py, without and with a signal.

Without a signal the truth is 50%. With one it is the mean result over all the runs, which is what a study of that size
can expect. The tables are printed as Markdown.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context

import numpy as np
import polars as pl
from scipy.stats import t as student
from threadpoolctl import threadpool_limits

from deceptray import stats
from deceptray.calibrated import gap_test
from deceptray.evaluation.methods import (
    Method,
)
from deceptray.evaluation.outcomes import Outcome
from deceptray.probe import tasks
from deceptray.probe.conditions import CrossValidation
from deceptray.probe.folds import Trials
from deceptray.probe.recipe import Recipe
from deceptray.studies.ladder.audits.baselines import paired_difference
from deceptray.studies.ladder.audits.groups import against_the_rest
from deceptray.studies.ladder.tables import measures
from tests import planted
from tests.simulated import SIMULATIONS, answers, cohort_of, in_order_of

SEEDS = 5
PERMUTATIONS = 19  # the fewest with which p can be 0.05
HALVINGS = 12
RUNS_WITH_HALVINGS = 20  # they are slow, and only their width is shown
DERI_RUNS_WITH_SHUFFLES = 100  # which take most of the time
LEAST_COVERAGE, MOST_REJECTED = 0.92, 0.075
LENS_DESIGNS = {"Lens detection, 12 facts": (12, 3.0), "Lens detection, 100 facts": (100, 0.9)}  # facts, signal


def one_run(name, has_signal, seed):
    frame, vectors = SIMULATIONS[name].draw(seed, has_signal)
    cohort = cohort_of(frame)
    values, rival = (in_order_of(cohort, each) for each in vectors)
    recipe = Recipe(conditions=cohort.conditions)
    p, row_shuffle_p = {}, np.nan
    if not name.startswith("deri") or seed < DERI_RUNS_WITH_SHUFFLES:
        shuffled = tasks.permute(values, cohort.design, recipe, cohort.folds, range(1 + PERMUTATIONS))
        p = {condition: float(stats.permutation_p(each[0], each[1:])) for condition, each in shuffled.items()}
        row_shuffle_p = shuffling_rows(values, cohort)
    halves = half_sampling_errors(values, cohort, recipe) if seed < RUNS_WITH_HALVINGS else {}
    rivals = answers(cohort, rival, SEEDS)
    rows = []
    for ours, theirs in zip(answers(cohort, values, SEEDS), rivals, strict=True):
        result = measures(ours)
        value, old = ("balanced_accuracy", "balanced_ci") if ours.reports_balanced else ("accuracy", "speaker_ci")
        old_width = result[f"{old}_high"] - result[f"{old}_low"]
        t = student.ppf(0.975, min(HALVINGS, cohort.design.group.max()))
        group = ours.sample.group
        between = against_the_rest(ours.hit[result["seed"]], ours.sample, group, inside=group % 3 == 0)
        is_marked = np.random.default_rng(seed).random(len(group)) < 0.2  # a column that varies within groups
        within = gap_test(ours.hit[result["seed"]].astype(float), is_marked, ours.sample)
        row = {
            "condition": ours.condition,
            "value": result[value],
            "low": result["interval_low"],
            "high": result["interval_high"],
            "old_low": result[f"{old}_low"],
            "old_high": result[f"{old}_high"],
            "halves_width": 2 * t * np.maximum(halves.get(ours.condition, np.nan), old_width / 3.92),
            "p": p.get(ours.condition, np.nan),
            "old_p": row_shuffle_p if ours.condition == "A" else np.nan,
            "baseline_p": paired_difference(ours, theirs)["p"],
            "group_p": between["speaker_p"],
            "within_p": within,
        }
        rows.append(row)
    return rows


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


def half_sampling_errors(values, cohort, recipe):
    """Nadeau & Bengio's other method: half the root mean square difference between disjoint halves of the groups."""
    design, rng = cohort.design, np.random.default_rng(0)
    groups, differences = design.group.max() + 1, []
    for seed in range(HALVINGS):
        is_first = (rng.permutation(groups) < groups // 2)[design.group]
        halves = []
        for rows in (np.flatnonzero(is_first), np.flatnonzero(~is_first)):
            half = replace(design.only(rows), group=np.unique(design.group[rows], return_inverse=True)[1])
            halves.append(tasks.train_on_fewer(values[rows], half, recipe, cohort.folds, [seed], share=1))
        differences.append([halves[0][name][0] - halves[1][name][0] for name in recipe.conditions])
    return dict(zip(recipe.conditions, np.sqrt(np.mean(np.square(differences), axis=0)) / 2, strict=True))


def one_lens_run(name, has_signal, seed):
    facts, signal = LENS_DESIGNS[name]
    design = planted.design(facts, topics=1)
    values = planted.vectors(design, seed=2 * seed + has_signal, signal=has_signal * signal, speaker=0.5)
    scores = tasks.across_topics(values, design, Recipe(), 8, range(SEEDS))["scores"][:, 0]
    outcome = Outcome.of(design, Method("vectors", "logistic"), "A", scores)
    median = outcome.median_seed_by_auroc()
    value, (low, high) = outcome.auroc(median), outcome.auroc_interval(median)
    unmeasured = ("old_low", "old_high", "halves_width", "p", "old_p", "baseline_p", "group_p", "within_p")
    return [{"condition": "A", "value": value, "low": low, "high": high} | dict.fromkeys(unmeasured, np.nan)]


def summarise(runs):
    """By design, signal and condition. A run without an interval counts as one that does not cover."""
    runs = runs.fill_nan(None)
    truth = pl.when("signal").then(pl.col("value").mean().over("design", "signal", "condition")).otherwise(0.5)
    runs = runs.with_columns(truth=truth)
    width, old_width = pl.col("high") - pl.col("low"), pl.col("old_high") - pl.col("old_low")
    return runs.group_by("design", "signal", "condition", maintain_order=True).agg(
        (pl.col("p", "old_p", "baseline_p", "group_p", "within_p") <= 0.05).mean(),
        truth=pl.col("truth").first(),
        covers=pl.col("truth").is_between("low", "high").fill_null(False).mean(),
        old_covers=pl.col("truth").is_between("old_low", "old_high").mean(),
        above_chance=(pl.col("low") > 0.5).mean(),
        old_above_chance=(pl.col("old_low") > 0.5).mean(),
        width=width.mean(),
        old_width=old_width.mean(),
        halves_width=pl.col("halves_width").mean(),
    )


TABLES = {  # each column's header, whether it is of the runs with a signal, and its measure
    "Coverage and width, %": [
        ("Covers, no signal", False, "covers"),
        ("Covers, signal", True, "covers"),
        ("Resampled, no signal", False, "old_covers"),
        ("Resampled, signal", True, "old_covers"),
        ("Width, signal", True, "width"),
        ("Resampled", True, "old_width"),
        ("Half-sampling", True, "halves_width"),
    ],
    "p ≤ 0.05 where there is nothing to find, % of runs": [
        ("Permutation test", False, "p"),
        ("Rows shuffled (A)", False, "old_p"),
        ("Against an equal baseline", False, "baseline_p"),
        ("The same, signal", True, "baseline_p"),
        ("Between equal groups", False, "group_p"),
        ("The same, signal", True, "group_p"),
        ("Between parts of groups", False, "within_p"),
    ],
    "Power on the planted signal, % of runs": [
        ("Accuracy", True, "truth"),
        ("Interval above chance", True, "above_chance"),
        ("Resampled", True, "old_above_chance"),
        ("Permutation test", True, "p"),
        ("Rows shuffled (A)", True, "old_p"),
    ],
}


def show(summary):
    for title, columns in TABLES.items():
        print(f"\n{title}, in A / B / C\n\n| Design | {' | '.join(header for header, *_ in columns)} |")
        print("|---" * (len(columns) + 1) + "|")
        for (name,), own in summary.group_by("design", maintain_order=True):
            cells = [own.filter(signal=signal)[measure].drop_nulls() for _, signal, measure in columns]
            if any(len(cell) for cell in cells):
                print(f"| {name} | {' | '.join(' / '.join(f'{100 * x:.0f}' for x in cell) for cell in cells)} |")
    coverage = summary["covers"].min()
    rejected = max(
        summary.filter(~pl.col("signal"))["p"].max(), *summary["baseline_p", "group_p", "within_p"].max().row(0)
    )
    print(f"\nThe lowest coverage is {coverage:.2%}, and the most false rejections are {rejected:.2%}.")
    return coverage >= LEAST_COVERAGE and rejected <= MOST_REJECTED


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="deri's shape gets half of them")
    parser.add_argument("--only", default="", help="run only the designs whose name holds this")
    parser.add_argument("--save", help="a Parquet file for each run's figures")
    options = parser.parse_args()
    rows = []
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=use_one_thread) as pool:
        for name in [name for name in (*SIMULATIONS, *LENS_DESIGNS) if options.only in name]:
            count = options.runs // 2 if name.startswith("deri") else options.runs
            for has_signal in (False, True):
                run = partial(one_lens_run if name in LENS_DESIGNS else one_run, name, has_signal)
                for found in pool.map(run, range(count), chunksize=5):
                    rows += [row | {"design": name, "signal": has_signal} for row in found]
            print(f"Done: {name}", flush=True)
            if options.save:
                pl.DataFrame(rows).write_parquet(options.save)
    if not show(summarise(pl.DataFrame(rows))):
        raise SystemExit(
            f"MISSED: coverage should be {LEAST_COVERAGE:.0%} or more, and rejections {MOST_REJECTED:.1%} or fewer."
        )


def use_one_thread():
    threadpool_limits(1)


if __name__ == "__main__":
    main()
