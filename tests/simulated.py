"""Corpora with a known truth, on which intervals and p-values are checked. benchmarks/calibration.py runs them all."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from deceptray.config import read_settings
from deceptray.corpora.statements import read_statements
from deceptray.engine.context import Context
from deceptray.evaluation.leaks import texts_to_compare
from deceptray.evaluation.methods import Method
from deceptray.evaluation.outcomes import Outcome
from deceptray.probe import tasks
from deceptray.probe.recipe import Recipe
from deceptray.studies.ladder.cohort import form_cohort


class Layout(NamedTuple):
    """Codes by row. `unit` is a speaker or a holdout value, and rows with one `source` are copies."""

    unit: np.ndarray
    topic: np.ndarray
    is_lie: np.ndarray
    source: np.ndarray


def paired(units, topics=2, each=1):
    unit, topic, is_lie, _ = np.indices((units, topics, 2, each)).reshape(4, -1)
    return lambda rng: Layout(unit, topic, is_lie == 1, np.arange(len(unit)))


def unequal(rng):
    """30 speakers, each with one to four lies and one to four truths on each of two topics."""
    cells = np.indices((30, 2, 2)).reshape(3, -1)
    unit, topic, is_lie = np.repeat(cells, rng.integers(1, 5, cells.shape[1]), axis=1)
    return Layout(unit, topic, is_lie == 1, np.arange(len(unit)))


def rare_lies(rng):
    """20 speakers, each with one lie and seven truths."""
    unit, place = np.indices((20, 8)).reshape(2, -1)
    return Layout(unit, 0 * unit, place == 0, np.arange(len(unit)))


def mixed_holdouts(rng):
    """5 holdout values of 32 rows, in which lies are from a quarter to three quarters of the rows."""
    unit, place = np.indices((5, 32)).reshape(2, -1)
    return Layout(unit, 0 * unit, place < rng.integers(8, 25, 5)[unit], np.arange(len(unit)))


def counterbalanced(rng):
    """30 speakers, who lie four times on one topic and tell four truths on the other."""
    unit, topic, _ = np.indices((30, 2, 4)).reshape(3, -1)
    return Layout(unit, topic, (unit + topic) % 2 == 0, np.arange(len(unit)))


def thrice_each(rng):
    """54 texts with random labels, each of them three times."""
    source = np.repeat(np.arange(54), 3)
    return Layout(source, 0 * source, rng.permutation(54)[source] < 27, source)


def shared_texts(rng):
    """40 speakers with a pair on each of two topics, whose texts are drawn from a pool a third as large."""
    layout = paired(40)(rng)
    return layout._replace(source=4 * rng.integers(13, size=160) + 2 * layout.topic + layout.is_lie)


@dataclass(frozen=True)
class Simulation:
    """Each row is noise, plus its unit's offset, plus its label times the unit's own and the shared direction."""

    layout: Callable
    signal: float  # the shared direction's length, where there is one
    column: str | None = "speaker"  # what the corpus calls its units
    offset: float = 0.5
    own: float = 0  # the length of a unit's own direction, which is another on each topic
    width: int = 32
    is_copied_exactly: bool = True

    def draw(self, seed, has_signal):
        """The rows, and two independent sets of vectors for them, which are equally good."""
        rng = np.random.default_rng([seed, has_signal])
        layout = self.layout(rng)
        words = rng.integers(10_000, size=(layout.source.max() + 1, 12))
        texts = [" ".join(f"w{word}" for word in words[source]) for source in layout.source]
        if not self.is_copied_exactly:
            texts = [(text, f"{text}.", text.replace(" ", "  ", 1))[row % 3] for row, text in enumerate(texts)]
        columns = {"text": texts, "label": np.where(layout.is_lie, "lie", "truth"), "topic": layout.topic}
        if self.column:
            columns[self.column] = layout.unit
        return pl.DataFrame(columns), [self._vectors(layout, rng, has_signal) for _ in range(2)]

    def _vectors(self, layout, rng, has_signal):
        unit, topic, is_lie, source = layout
        units, topics = unit.max() + 1, topic.max() + 1
        directions = self.own / self.width**0.5 * rng.normal(size=(units, topics, self.width))
        directions += has_signal * self.signal * np.eye(topics, self.width)
        values = rng.normal(size=(len(unit), self.width)) + self.offset * rng.normal(size=(units, self.width))[unit]
        values += (is_lie - 0.5)[:, None] * directions[unit, topic]
        _, first, copy = np.unique(source, return_index=True, return_inverse=True)
        return values[first[copy]] + (not self.is_copied_exactly) * 0.05 * rng.normal(size=values.shape)


SIMULATIONS = {
    "40 speakers × 2 topics": Simulation(paired(40), signal=1.1),
    "30 speakers with unequal pairs": Simulation(unequal, signal=0.9),
    "6 speakers": Simulation(paired(6), signal=3.5),
    "5 holdout values": Simulation(mixed_holdouts, signal=2, column="holdout", offset=1),
    "30 counterbalanced speakers": Simulation(counterbalanced, signal=2, offset=1),
    "5 holdout values, own directions": Simulation(paired(5, 1, 12), signal=3.5, column="holdout", own=5),
    "20 holdout values, own directions": Simulation(paired(20, 1, 4), signal=2, column="holdout", own=5),
    "20 speakers with 4 + 4 rows, own directions": Simulation(paired(20, 2, 4), signal=1.7, own=5),
    "20 speakers with 1 + 7 rows, own directions": Simulation(rare_lies, signal=2.5, own=5),
    "Near-copies, no speakers": Simulation(thrice_each, signal=2, column=None, is_copied_exactly=False),
    "Exact copies under different speakers": Simulation(shared_texts, signal=2.2, offset=0),
    "MU3D's shape: 80 speakers × 2 topics": Simulation(paired(80), signal=1.5, width=256),
    "deri's shape: 417 speakers × 6 topics": Simulation(paired(417, 6), signal=1.2, width=64),
}


def cohort_of(frame):
    """The rows as the ladder prepares them, copies and all."""
    holdout = {"corpus.columns.holdout": "holdout" if "holdout" in frame.columns else None}
    settings = read_settings([holdout], {"corpus": frame, "cluster.in_process": True}, {"output": "unused"})
    corpus, context = read_statements(settings.corpus, labelled=True), Context(settings)
    context.notice = lambda message: None
    rows = corpus.rows()
    return form_cohort(context, rows, texts_to_compare(corpus, rows), width=1)


def in_order_of(cohort, values):
    return values[cohort.rows["row"].to_numpy() - 1]


def answers(cohort, values, seeds):
    """The default probe's held-out answers in each condition, for vectors in the cohort's order."""
    found = tasks.cross_validate(
        values, cohort.design, Recipe(conditions=cohort.conditions), cohort.folds, range(seeds)
    )
    return [Outcome.of(cohort.design, Method("vectors", "logistic"), name, found[name]) for name in cohort.conditions]
