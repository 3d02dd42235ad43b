"""The batched solver against a loop of scikit-learn's defaults: 21 seeds × 8 folds, on one thread."""

import argparse
import warnings
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measuring import interleaved, spread, verdict
from deceptray.probe.recipe import Recipe
from deceptray.probe.tasks import cross_validate
from tests import planted, reference

CASES = [  # rows in each topic, width, topics, strict, conditions, target
    (160, 4096, 1, False, "A", 25),
    (834, 2048, 1, False, "A", 8),
    (160, 4096, 2, True, "ABC", 5),
    (32, 16, 2, True, "ABC", 1),
    (834, 576, 1, True, "A", 1),
    (8000, 64, 1, True, "A", 1),
    (2400, 2048, 1, True, "A", 12),
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rows", type=int, nargs="+", help="only the cases with these numbers of rows")
parser.add_argument("--repeats", type=int, default=3)
options = parser.parse_args()


def activations(d, width):
    """A power-law spectrum, as a residual stream has, over noise, a speaker's offset and a weak signal."""
    rng, rank = np.random.default_rng(0), min(width, 512)
    common = rng.normal(size=(len(d.is_lie), rank)) / np.sqrt(np.arange(1, rank + 1)) @ rng.normal(size=(rank, width))
    return (common + planted.vectors(d, width, signal=0.15 * width**0.5, speaker=0.5)).astype(np.float32)


def loop(values, d, seeds, **options):
    return [reference.ladder(values, d, seed, **options) for seed in seeds]


def in_three_tasks(values, d, recipe):
    """Seven seeds each, as the product cuts them."""
    return [cross_validate(values, d, recipe, 8, range(first, first + 7)) for first in (0, 7, 14)]


warnings.simplefilter("ignore")
with threadpool_limits(1):
    for rows, width, topics, strict, conditions, target in CASES:
        if options.rows and rows not in options.rows:
            continue
        d = planted.design(rows // 2, topics)
        values, recipe = activations(d, width), Recipe(strict=strict, conditions=tuple(conditions))
        shared = {"strict": strict, "conditions": conditions}
        (exact,) = loop(values, d, [0], **shared)  # which also warms scikit-learn
        cross_validate(values, d, recipe, 8, [0])
        ours, plain = (
            partial(in_three_tasks, values, d, recipe),
            partial(loop, values, d, range(21), **shared, options={}),
        )
        seconds, results = interleaved({"ours": ours, "plain": plain}, options.repeats)
        error = max(np.abs(results["ours"][0][name][0] - exact[name]).max() for name in conditions)
        if not error < 1e-3:
            raise SystemExit(f"Scores differ from converged scikit-learn by {error:.1e}")
        name = f"{topics} × {rows} × {width}, {'strict' if strict else 'published'} {conditions}"
        print(f"{name}: {spread(seconds['ours'])} s against {spread(seconds['plain'])} s, error {error:.0e}")
        verdict(f"{name}, times as fast", seconds["plain"] / seconds["ours"], target)
