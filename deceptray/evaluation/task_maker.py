"""Cut probing into tasks that share each matrix, instead of each taking a copy."""

import hashlib
import pickle
from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from typing import Any

from deceptray.engine.context import Context
from deceptray.engine.tasks import Arrays, Task
from deceptray.errors import InputError
from deceptray.evaluation.methods import Features
from deceptray.probe.design import Design
from deceptray.probe.recipe import Recipe
from deceptray.storage.record import digest

MOST_TRIALS_PER_TASK = 7  # enough to share the work on a matrix, and the usual 21 seeds still make three tasks
MOST_SCORES_PER_TASK = 2**24  # trials × folds × items, which bounds a task's memory
MOST_CELLS = 2**30  # rows (or pairs) × width

# The terms of a probing task's memory, in bytes.
BYTES_PER_CELL = 16  # the float32 matrix, its float64 z-scores, and scratch
BYTES_PER_GRAM_CELL = 32  # the Gram matrix, its eigenvectors, and LAPACK's workspace
BYTES_PER_ITEM = 8000  # each split's scores, weights and derivatives
MOST_BYTES_FOR_ITEMS = 2**30  # since a larger corpus is solved in smaller batches
BYTES_FOR_PYTHON = 2**27


class TaskMaker:
    """Makes tasks that call `function(values, design, ...)`, where `values` is some features' matrix.

    `most_items` is the most scores that one split holds, if that is more than one for each row.
    """

    def __init__(self, context: Context, design: Design, folds: int, most_items: int = 0) -> None:
        self._executor = context.executor
        self._design = design
        self._folds = folds
        self._design_identity = digest([_describe(getattr(design, field.name)) for field in fields(design)])
        scores_per_trial = folds * max(most_items, len(design.is_lie))
        self._trials_per_task = max(1, min(MOST_TRIALS_PER_TASK, MOST_SCORES_PER_TASK // scores_per_trial))
        self._shared_values: dict[str, Any] = {}

    def task(self, features: Features, function: Callable[..., Arrays], *arguments: Any) -> Task:
        """One call of `function(values, design, *arguments)`."""
        return Task(
            function=function,
            arguments=lambda: (self._share(features), self._shared_design, *arguments),
            identity=digest(features.identity, self._design_identity, [_describe(each) for each in arguments]),
        )

    def trials(
        self, features: Features, function: Callable[..., Arrays], recipe: Recipe, count: int, *more: Any
    ) -> list[Task]:
        """Tasks for `count` trials. A trial is one cross-validation.

        Each task calls `function(values, design, recipe, folds, seeds, *more)` with a few of the seeds,
        which run from 0 to count − 1.
        """
        tasks = []
        for first in range(0, count, self._trials_per_task):
            seeds = range(first, min(first + self._trials_per_task, count))
            tasks.append(self.task(features, function, recipe, self._folds, seeds, *more))
        return tasks

    @cached_property
    def _shared_design(self) -> Any:
        return self._executor.put(self._design)

    def _share(self, features: Features) -> Any:
        """Only the latest matrix is held, so a sweep over layers needs the memory of one."""
        if features.identity not in self._shared_values:
            self._shared_values.clear()
            self._shared_values[features.identity] = self._executor.put(features.load())
        return self._shared_values[features.identity]


def _describe(argument: object) -> str:
    """All of an argument. The repr of a long array or table would leave out its middle."""
    if isinstance(argument, Recipe | range | int | float | str):
        return repr(argument)  # readable, and equal for equal values, which a pickle need not be
    return hashlib.sha256(pickle.dumps(argument)).hexdigest()


def refuse_too_many_rows(rows: int, width: int) -> None:
    """A task holds all the rows' vectors at once."""
    if rows * width > MOST_CELLS:
        raise InputError(f"{rows:,} rows of {width:,} dimensions is past the limit of {MOST_CELLS // width:,}.")


def task_bytes(items: int, width: int) -> int:
    """The most memory that a probing task needs for this many rows or pairs."""
    matrix = BYTES_PER_CELL * items * width
    gram = BYTES_PER_GRAM_CELL * min(items, width) ** 2
    return matrix + gram + min(MOST_BYTES_FOR_ITEMS, BYTES_PER_ITEM * items) + BYTES_FOR_PYTHON
