"""Does a pilot's plan come true? Pilots of 40 of deri's speakers predict what 100 and 200 others give.

Give a run that holds deri's vectors; no model is loaded. deri's signal is so strong that every such study finds it. So
for power the signal is also weakened, by swapping the lie and the truth in a share of the pairs.
"""

import argparse

import numpy as np
import polars as pl

import deceptray
from deceptray import stats
from deceptray.evaluation.methods import Method
from deceptray.evaluation.outcomes import Outcome
from deceptray.probe import tasks
from deceptray.probe.design import Design
from deceptray.probe.recipe import Recipe

PILOT, FOLDS, SHUFFLES = 40, 8, 19


def stored(url):
    """The run's design, and its vectors in the same order."""
    run = deceptray.load(url)
    keys, vectors = run.vectors(run.about.stages["activations"].layers[0])
    rows = keys.select("id").join(run["rows"], on="id", how="left", maintain_order="left")
    return rows.select("speaker", "topic", is_lie=pl.col("label") == "lie"), vectors


def subset(rows, vectors, speakers, swapped, rng):
    """These speakers, with this share of their pairs' labels swapped."""
    is_kept = rows["speaker"].is_in(list(speakers)).to_numpy()
    speaker, topic = (
        np.unique(rows[name].to_numpy()[is_kept], return_inverse=True)[1] for name in ("speaker", "topic")
    )
    is_swapped = rng.random((speaker.max() + 1, topic.max() + 1)) < swapped
    is_lie = rows["is_lie"].to_numpy()[is_kept] ^ is_swapped[speaker, topic]
    return Design(is_lie, topic, speaker, speaker, np.arange(len(speaker))), vectors[is_kept]


def answers(design, values, recipe, seeds):
    found = tasks.cross_validate(values, design, recipe, FOLDS, range(seeds))
    return [Outcome.of(design, Method("vectors", "logistic"), name, found[name]) for name in recipe.conditions]


def one_study(design, values, recipe, seeds, with_test):
    """Each condition's accuracy, the width of its interval, and whether the report would call it above chance."""
    outcomes = answers(design, values, recipe, seeds)
    intervals = [outcome.accuracy_interval(outcome.median_seed()) for outcome in outcomes]
    is_found = [interval.low > 0.5 for interval in intervals]
    if with_test and any(is_found):
        shuffled = tasks.permute(values, design, recipe, FOLDS, range(1 + SHUFFLES)).values()
        p = [stats.permutation_p(own[0], own[1:]) for own in shuffled]
        is_found = [by_interval and own <= 0.05 for by_interval, own in zip(is_found, p, strict=True)]
    accuracies = [outcome.accuracies[outcome.median_seed()] for outcome in outcomes]
    return np.column_stack([accuracies, np.ptp(intervals, axis=1), is_found])


def compare(rows, vectors, sizes, swapped, recipe, studies, seeds):
    """A row for each draw, size and condition. A draw's pilot and its larger studies have no speaker in common."""
    found = []
    for draw in range(studies):
        rng = np.random.default_rng([draw, round(100 * swapped)])
        speakers = rng.permutation(np.unique(rows["speaker"].to_numpy()))
        outcomes = answers(*subset(rows, vectors, speakers[:PILOT], swapped, rng), recipe, seeds)
        for size in sizes:
            later = subset(rows, vectors, speakers[PILOT : PILOT + size], swapped, rng)
            for outcome, result in zip(outcomes, one_study(*later, recipe, seeds, swapped > 0), strict=True):
                pilot, observed = stats.Pilot.of(outcome.hit, outcome.sample, PILOT), outcome.accuracies
                found.append((outcome.condition, size, pilot, observed[outcome.median_seed()], *result))
    return found


def summary(found):
    """The power is predicted for the accuracy that the larger studies have on average, since a plan states that."""
    lines = []
    for condition, size in sorted({row[:2] for row in found}):
        _, _, pilots, *numbers = zip(*(row for row in found if row[:2] == (condition, size)), strict=True)
        observed, accuracy, width, is_found = map(np.array, numbers)
        planned = np.array([np.ptp(pilot.interval(size, own)) for pilot, own in zip(pilots, observed, strict=True)])
        line = {
            "condition": condition,
            "speakers": size,
            "pilot's accuracy": observed.mean(),
            "accuracy": accuracy.mean(),
            "planned width": planned.mean(),
            "width": width.mean(),
            "mean error": np.abs(planned / width - 1).mean(),
            "largest error": np.abs(planned / width - 1).max(),
            "planned power": np.mean([pilot.power(size, accuracy.mean(), SHUFFLES) for pilot in pilots]),
            "found": is_found.mean(),
        }
        lines.append(line)
    return pl.DataFrame(lines).with_columns((pl.selectors.float() * 100).round(1))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="the output of `deceptray extract configs/deri.yaml`")
    parser.add_argument("--studies", type=int, default=20)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--swapped", type=float, default=0, help="the share of pairs; above 0, only B runs")
    parser.add_argument("--sizes", type=int, nargs="+", default=[100, 200])
    options = parser.parse_args()
    recipe = Recipe(conditions=("B",)) if options.swapped else Recipe()
    found = compare(*stored(options.run), options.sizes, options.swapped, recipe, options.studies, options.seeds)
    with pl.Config(tbl_cols=-1, tbl_rows=-1, tbl_width_chars=200, tbl_formatting="MARKDOWN"):
        print(summary(found))


if __name__ == "__main__":
    main()
