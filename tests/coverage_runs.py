"""Simulated studies of each design in tests/simulated.py, and how often their intervals cover the truth.

A study leaves only its estimates and their variances between groups. The intervals are made from those afterwards, so
other factors can be tried without fitting anything again.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl

from deceptray.evaluation.methods import Method
from deceptray.evaluation.outcomes import Outcome, paired_test
from deceptray.probe import tasks
from deceptray.probe.metrics import auroc
from deceptray.probe.recipe import Recipe
from deceptray.stats import grouped
from tests.simulated import SIMULATIONS, answers, cohort_of, in_order_of

SEEDS = 3
LAYOUTS = 10  # that a design's runs take in turn, since preparing a corpus takes longer than probing it
ALIKE = 0.8  # the correlation between the vectors of two runs that are alike, as neighbouring layers are
POPULATION_ROWS = 20_000  # on which a probe from another corpus has its true accuracy
METHOD = Method("vectors", "logistic")
ONE_PROBE = Recipe(conditions=("A",), shared="only")  # as transfer and the lens fit it


class Vectors(NamedTuple):
    """Three equally good sets of vectors for one corpus."""

    first: np.ndarray
    unrelated: np.ndarray  # independent of the first
    alike: np.ndarray  # correlated with the first


@cache
def prepared(name, number):
    """One of a design's layouts, and its rows as the ladder prepares them."""
    simulation = SIMULATIONS[name]
    layout = simulation.layout(np.random.default_rng([number, False]))
    return layout, cohort_of(simulation.draw(number, has_signal=False)[0])


def draw(name, has_signal, seed):
    """A cohort, and vectors in its order."""
    simulation, (layout, cohort) = SIMULATIONS[name], prepared(name, seed % LAYOUTS)
    rng = np.random.default_rng([seed, has_signal, 1])
    first, unrelated, other = (simulation._vectors(layout, rng, has_signal=False) for _ in range(3))
    alike = ALIKE * first + np.sqrt(1 - ALIKE**2) * other
    shift = has_signal * simulation.signal * (layout.is_lie - 0.5)[:, None] * np.eye(simulation.width)[layout.topic]
    return cohort, Vectors(*(in_order_of(cohort, noise + shift) for noise in (first, unrelated, alike)))


def as_one_corpus(cohort):
    """Transfer's design, in which a corpus's topics have one probe."""
    return replace(cohort.design, topic=0 * cohort.design.topic)


def within_corpus(cohort, values):
    """Transfer's answers where it trains and tests on one corpus. The lens's detection is fitted alike."""
    design = as_one_corpus(cohort)
    scores = tasks.cross_validate(values, design, ONE_PROBE, cohort.folds, range(SEEDS))["A"]
    return Outcome.of(design, METHOD, "A", scores, always_balanced=True)


@cache
def population(name, has_signal):
    """Many corpora of one design, as their vectors, labels and weights."""
    count = POPULATION_ROWS // len(prepared(name, 0)[1].rows) + 1
    drawn = [draw(name, has_signal, seed) for seed in range(10**6, 10**6 + count)]
    values = np.vstack([vectors.first for _, vectors in drawn])
    designs = [as_one_corpus(cohort) for cohort, _ in drawn]
    return values, np.hstack([each.is_lie for each in designs]), np.hstack([each.balanced() for each in designs])


def across_corpora(name, has_signal, cohort, trained_on, tested_on):
    """Transfer's answers on another corpus, with that probe's true accuracy and AUROC on corpora like it."""
    design = as_one_corpus(cohort)
    fit = tasks.train_on_topics(trained_on, design, ONE_PROBE, [0])
    weights, intercept = tasks.on_raw_vectors(fit["weights"][None], fit["intercept"], fit["mean"], fit["scale"])
    outcome = Outcome.of(
        design, METHOD, "A", (tested_on @ weights[0] + intercept)[None], is_fitted=False, always_balanced=True
    )
    if not has_signal:
        return outcome, 0.5, 0.5
    values, is_lie, weight = population(name, has_signal)
    scores = values @ weights[0] + intercept
    return outcome, np.average((scores > 0) == is_lie, weights=weight), auroc(scores, is_lie, weight)


def estimates(name, has_signal, seed):
    """The rows of one simulated corpus. Each set of vectors but `alike` is a study of its own."""
    cohort, vectors = draw(name, has_signal, seed)
    first, unrelated, alike = (answers(cohort, values, SEEDS) for values in vectors)
    rows = [accuracy_of("ladder", outcome) for outcome in (*first, *unrelated)]
    for study, others in (("unrelated", unrelated), ("alike", alike)):
        rows += [difference_of(study, *pair) for pair in zip(first, others, strict=True)]
    for values, other, ladder in (
        (vectors.first, vectors.unrelated, first),
        (vectors.unrelated, vectors.first, unrelated),
    ):
        # With one topic, transfer's probe is the ladder's in condition A.
        within = (
            within_corpus(cohort, values) if cohort.design.topics > 1 else replace(ladder[0], reports_balanced=True)
        )
        across, true_accuracy, true_auroc = across_corpora(name, has_signal, cohort, values, other)
        rows += [accuracy_of("within", within), auroc_of("within", within)]
        rows += [accuracy_of("across", across, true_accuracy), auroc_of("across", across, true_auroc)]
    return [row | {"design": name, "signal": has_signal} for row in rows], first


def accuracy_of(study, outcome, truth=np.nan):
    spread = grouped.spread_of(outcome.hit, outcome.sample)
    return _row(study, outcome.condition, outcome.accuracies[outcome.median_seed()], truth, spread)


def auroc_of(study, outcome, truth=np.nan):
    spread = grouped.spread_of_auroc(outcome.score, outcome.is_lie[0], replace(outcome.sample, weight=outcome.balanced))
    return _row(study, "AUROC", outcome.aurocs[outcome.median_seed_by_auroc()], truth, spread)


def difference_of(study, ours, theirs):
    """As `compare` and the ladder's baselines measure it."""
    spread = grouped.spread_of_difference(1.0 * ours.hit - theirs.hit, ours.sample)
    return _row(study, ours.condition, paired_test(ours.hit, theirs.hit, ours.sample).difference, 0, spread)


def _row(study, measure, estimate, truth, spread):
    spread = spread or grouped.Spread(np.nan, np.nan, np.nan)
    numbers = {"estimate": estimate, "truth": truth, **spread._asdict()}
    return {"study": study, "measure": measure} | {name: float(value) for name, value in numbers.items()}


def interval_of(row):
    """Today's interval for a stored row."""
    spread = None if np.isnan(row["variance"]) else grouped.Spread(*(row[name] for name in grouped.Spread._fields))
    inflation = grouped.inflation_of(row["measure"], is_fitted=row["study"] != "across")
    method = grouped.difference_test if row["study"] in ("unrelated", "alike") else grouped.wilson_interval
    return method(row["estimate"], spread, inflation)[:2]


def with_intervals(rows):
    """A table of rows, with each one's `low` and `high`, and whether it `covers` the truth. No interval covers nothing.

    Where a row does not know its truth, that is chance if there is no signal. With a signal it is the mean over all the
    runs, which is what a study of that size can expect.
    """
    low, high = np.transpose([interval_of(row) for row in rows.iter_rows(named=True)])
    expected = (
        pl.when("signal").then(pl.col("estimate").mean().over("design", "signal", "study", "measure")).otherwise(0.5)
    )
    rows = rows.with_columns(low=low, high=high, expected=expected, truth=pl.col("truth").fill_nan(expected)).fill_nan(
        None
    )
    return rows.with_columns(covers=pl.col("truth").is_between("low", "high").fill_null(False))
