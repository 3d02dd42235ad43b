"""Which probes are trained, and where each is tested."""

from dataclasses import dataclass

import numpy as np

from deceptray.config.schema import OTHERS
from deceptray.engine.context import Context
from deceptray.errors import InputError, some
from deceptray.evaluation.leaks import require_enough_to_train_on
from deceptray.evaluation.methods import supported_kinds
from deceptray.studies.transfer.combined import Combined


@dataclass(frozen=True)
class TrainingSet:
    """One or more corpora that a probe is fitted on."""

    name: str  # in the column `train`
    corpora: tuple[str, ...]
    without: str | None = None  # the corpus that a set of `others` leaves out, in order to be tested on it

    def __str__(self) -> str:
        return f"{self.name} without {self.without}" if self.without else self.name


@dataclass(frozen=True)
class Cell:
    """A training set and a test corpus."""

    training: TrainingSet
    test: str

    @property
    def is_within(self) -> bool:
        """Whether the two are one corpus, which then needs cross-validation."""
        return self.test in self.training.corpora


@dataclass(frozen=True, kw_only=True)
class Grid:
    """The cells, and the kinds of probe that each training set supports."""

    cells: list[Cell]
    kinds_of: dict[TrainingSet, list[str]]
    kinds: list[str]  # that any supports, in the order of `probe.kind`
    cautions: list[str]


def plan_grid(context: Context, combined: Combined, kinds: list[str]) -> Grid:
    """The cells that `transfer.train` asks for."""
    cells = [
        cell for name, corpora in _training_names(context, combined).items() for cell in _cells(name, corpora, combined)
    ]
    for cell in list(cells):
        if cell.is_within and not can_hold_out(combined, cell.training):
            context.notice(f"{cell.test} is not tested on itself: it lacks lies and truths from two groups each.")
            cells.remove(cell)
    if not cells:
        raise InputError("corpora: nothing can be tested. Add a second labelled corpus, or more speakers.")

    kinds_of = {}
    for training in dict.fromkeys(cell.training for cell in cells):
        chooses = "auto" in (context.settings.probe.C, context.settings.probe.layer)
        if chooses and not can_hold_out(combined, training):
            raise InputError(f"Nothing can be chosen on {training}, which lacks lies and truths from two groups each.")
        _, design = combined.design.of_topics(combined.codes(training.corpora))
        if chooses or any(cell.is_within and cell.training == training for cell in cells):
            names = sorted(training.corpora, key=combined.names.index)
            require_enough_to_train_on(design, context.settings.probe.folds, names, section="corpora.NAME")
        kinds_of[training] = supported_kinds(context, kinds, {str(training): design})
    supported = [kind for kind in kinds if any(kind in own for own in kinds_of.values())]
    if not supported:
        raise InputError(f"probe.kind: no training set supports any of them. {context.notices[-1]}")
    cautions = []
    if lacking := [str(training) for training, own in kinds_of.items() if supported[0] not in own]:
        cautions.append(f"The grid lacks {some(lacking)}, for which probe.kind={supported[0]} is skipped.")
    for caution in cautions:
        context.notice(caution)
    return Grid(cells=cells, kinds_of=kinds_of, kinds=supported, cautions=cautions)


def can_hold_out(combined: Combined, training: TrainingSet) -> bool:
    """Whether cross-validation always leaves some lies and some truths to train on."""
    _, design = combined.design.of_topics(combined.codes(training.corpora))
    return all(len(np.unique(design.group[side])) >= 2 for side in (design.is_lie, ~design.is_lie))


def _training_names(context: Context, combined: Combined) -> dict[str, list[str]]:
    """Each name that is trained on, with the corpora that it draws from."""
    topics_of = {
        name: [each for each in combined.names if each.startswith(f"{name}/")]
        for name in context.settings.transfer.by_topic
    }
    known = {name: [name] for name in combined.names}
    known |= {f"{name}/{OTHERS}": topics for name, topics in topics_of.items()}
    known[OTHERS] = combined.names
    wanted = context.settings.transfer.train
    if wanted is None:
        return {name: corpora for name, corpora in known.items() if _adds_something(name, corpora, combined)}

    names = []
    for name in wanted:
        if name in topics_of:
            names += [*topics_of[name], f"{name}/{OTHERS}"]
        elif name in known:
            names.append(name)
        elif name == combined.control:
            raise InputError(f"transfer.train: {name} is the control, which is never trained on.")
        else:
            raise InputError(f"transfer.train: should be some of {some(list(known), most=30)} (got {name!r}).")
    return {name: known[name] for name in names}


def _adds_something(name: str, corpora: list[str], combined: Combined) -> bool:
    """Where one corpus's topics are all there is, its `others` are just `others`."""
    return not name.endswith(f"/{OTHERS}") or corpora != combined.names


def _cells(name: str, corpora: list[str], combined: Combined) -> list[Cell]:
    if name in combined.names:
        return [Cell(TrainingSet(name, (name,)), test) for test in combined.names]
    cells = []
    for test in combined.names:
        rest = tuple(each for each in corpora if each != test)
        if rest:
            cells.append(Cell(TrainingSet(name, rest, without=test if test in corpora else None), test))
    return cells


def repeated_cells(cells: list[Cell]) -> list[tuple[str, str]]:
    """The `train` and `test` of each cell that is an earlier one under another name, as `others` is for two corpora."""
    first: dict[tuple[tuple[str, ...], str], Cell] = {}
    for cell in cells:
        first.setdefault((cell.training.corpora, cell.test), cell)
    return [(cell.training.name, cell.test) for cell in cells if first[cell.training.corpora, cell.test] != cell]
