"""What is fitted on a design's rows, and what each fit scores. A study says only which methods it wants."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeVar

import numpy as np

from deceptray.engine.context import Context
from deceptray.engine.tasks import Arrays, Task, run_tasks
from deceptray.evaluation.methods import CHOSEN_LAYER, Candidate, Features, Method, Methods
from deceptray.evaluation.selection import Selection
from deceptray.evaluation.task_maker import TaskMaker
from deceptray.probe import tasks
from deceptray.probe.design import Design
from deceptray.probe.folds import Trials
from deceptray.probe.kinds import KINDS, threshold
from deceptray.probe.recipe import Recipe
from deceptray.probe.words import BASELINE_C, BASELINE_C_CHOICES

if TYPE_CHECKING:
    from deceptray.probe.estimator import Probe

MOST_SEEDS_FOR_A_CHOICE = 3  # where a cross-validation only chooses a candidate, and is not itself a result
Label = TypeVar("Label", bound=Hashable)


class Training(NamedTuple):
    """Some of the design's topics, on all of whose rows one probe is to be trained."""

    topics: tuple[int, ...]
    is_tested: bool  # whether these rows are to be scored too, which takes cross-validation


@dataclass(frozen=True)
class Trained:
    """One method, trained on some topics."""

    candidate: Candidate
    probe: "Probe | None"  # word counts give none
    scores: np.ndarray  # (rows,) for all of the design's. `leaks.may_be_scored` says which of them count.
    held_out: np.ndarray | None  # (seeds, its own rows), if those are tested


class _Choice(NamedTuple):
    """One cross-validation of a method's candidates, on some topics or on all."""

    method: Method
    candidates: list[Candidate]
    seeds: int
    topics: tuple[int, ...] | None = None


class Evaluation:
    """Fits probes on one design, with any setting that is `auto` chosen inside the training rows.

    `recipe` holds what all its probes have in common; their kind and C come from the `probe` settings. `memory` is the
    most bytes that a task needs, and `most_items` is as for `TaskMaker`.
    """

    def __init__(self, context: Context, design: Design, recipe: Recipe, memory: int, *, most_items: int = 0) -> None:
        self._context = context
        self._settings = context.settings.probe
        self._recipe = recipe
        self._memory = memory
        self.design = design
        self.seeds = self._settings.seeds
        self.folds = min(self._settings.folds, design.groups)
        self.maker = TaskMaker(context, design, self.folds, most_items)

    def run(self, title: str, batches: Mapping[Label, Sequence[Task]]) -> dict[Label, Arrays]:
        """Run tasks side by side, and give each batch's arrays."""
        return dict(run_tasks(self._context, title, batches, self._memory))

    # Which probes to fit.

    def fixed(self, features: Features, kind: str) -> Candidate:
        """The settings as they are, with the usual value for each that is `auto`."""
        C = self._recipe.C if self._settings.C == "auto" else self._settings.C
        return Candidate(features, replace(self._recipe, kind=kind, C=C))

    def candidates(self, fixed: Candidate, values_of_c: Sequence[float] = ()) -> list[Candidate]:
        """A probe with each of these values of C, or with its own, and in each way that `probe.shared` allows."""
        features, recipe = fixed
        sharing: list[Literal["no", "added", "only"]] = [recipe.shared]
        if self._settings.shared == "auto" and recipe.shared == "no" and self.design.topics > 1:
            sharing = ["no", "added"]
        recipes = [replace(recipe, C=C, shared=shared) for C in values_of_c or [recipe.C] for shared in sharing]
        validate = len(recipes) > 1 or self._settings.layer == "auto"
        return [Candidate(features, replace(each, validate=validate)) for each in recipes]

    def probes(self, layers: Sequence[Features], kinds: Sequence[str]) -> Methods:
        """Each kind on each layer; and under `probe.layer=auto` on whichever is best, the earlier in a tie."""
        methods = {}
        for features in layers:
            for kind in kinds:
                values_of_c = KINDS[kind].c_choices if self._settings.C == "auto" else ()
                methods[Method(features.name, kind)] = self.candidates(self.fixed(features, kind), values_of_c)
        if self._settings.layer == "auto":
            for kind in kinds:
                on_any_layer = [each for features in layers for each in methods[Method(features.name, kind)]]
                methods[Method(CHOSEN_LAYER, kind)] = on_any_layer
        return methods

    def baselines(self, features: Sequence[Features]) -> Methods:
        """A baseline is tuned in the same inner folds whenever the probe is, so that the two compare fairly."""
        values_of_c = BASELINE_C_CHOICES if "auto" in (self._settings.C, self._settings.layer) else [BASELINE_C]
        methods = {}
        for each in features:
            kind, own_values = (threshold.NAME, ()) if each.keeps_sign else ("logistic", values_of_c)
            methods[Method(each.name, kind)] = self.candidates(self.fixed(each, kind), own_values)
        return methods

    def headline(self, middle: Features, kind: str) -> Method:
        """The main result's method. It is settled before any label is seen."""
        return Method(CHOSEN_LAYER if self._settings.layer == "auto" else middle.name, kind)

    # Fits that run at once.

    def cross_validate(self, methods: Methods) -> dict[Method, Selection]:
        """Each method's held-out scores. A candidate that several methods have is fitted once."""
        return self._select({method: _Choice(method, own, self.seeds) for method, own in methods.items()})

    def train(
        self, methods: Methods, wanted: Sequence[tuple[Method, Training]]
    ) -> dict[tuple[Method, Training], Trained]:
        """Train each wanted method on its topics, and score every row. Nothing is chosen on any other topic."""
        choices = {}
        for method, training in wanted:
            candidates = methods[method]
            if training.is_tested:
                choices[method, training] = _Choice(method, candidates, self.seeds, training.topics)
            elif len(candidates) > 1:
                plain = [Candidate(features, replace(recipe, validate=False)) for features, recipe in candidates]
                seeds = min(self.seeds, MOST_SEEDS_FOR_A_CHOICE)
                choices[method, training] = _Choice(method, plain, seeds, training.topics)
        selections = self._select(choices)

        kept = {key: selections[key].kept("A") if key in selections else methods[key[0]][0] for key in wanted}
        batches = {}
        for (method, training), (features, recipe) in kept.items():
            task = self.maker.task(features, tasks.train_on_topics, replace(recipe, validate=False), training.topics)
            batches[method, training] = [task]
        trained = {}
        for key, found in self.run("Transferring", batches).items():
            probe = _probe(kept[key], found) if "weights" in found else None
            held_out = selections[key].scores("A") if key[1].is_tested else None
            trained[key] = Trained(kept[key], probe, found["scores"], held_out)
        return trained

    def _select(self, choices: Mapping[Label, _Choice]) -> dict[Label, Selection]:
        selections, batches = {}, {}
        for label, (method, candidates, seeds, topics) in choices.items():
            design = self.design if topics is None else self.design.of_topics(topics)[1]
            trials = Trials.of(design, min(self.folds, design.groups), range(seeds))
            selections[label] = Selection(method, candidates, design, trials)
            for index, candidate in enumerate(candidates):
                batches[label, index] = self.held_out(candidate, seeds, topics)
        for (label, index), found in run_tasks(self._context, "Probing", batches, self._memory):
            selections[label].add(index, found)  # as they come, so that a sweep holds the scores of one candidate
        return selections

    def final_probes(self, wanted: Sequence[tuple[Candidate, str]]) -> list[dict[int, "Probe"]]:
        """For each candidate and condition, its probes fitted on all rows, by the topic that has something to fit.

        The one for all topics has the number after the last topic's.
        """
        found = self.run("Exporting", {index: self.on_all_rows(*each) for index, each in enumerate(wanted)})
        probes: list[dict[int, Probe]] = [{} for _ in wanted]
        for index, fits in found.items():
            for topic, (weights, intercept) in enumerate(zip(fits["weights"], fits["intercepts"], strict=True)):
                if not np.isnan(weights).any():
                    probes[index][topic] = _probe(wanted[index][0], fits | {"weights": weights, "intercept": intercept})
        return probes

    def fold_probes(self, candidate: Candidate, seed: int) -> Arrays:
        """The probes of one cross-validation, as weights on the raw vectors; see `tasks.held_out_probes`."""
        task = self.maker.task(candidate.features, tasks.held_out_probes, candidate.recipe, self.folds, seed)
        return self.run("Probing", {"probes": [task]})["probes"]

    def apply(self, probes: Sequence["Probe"], features: Features) -> np.ndarray:
        """(probes, rows) scores, from probes that were fitted elsewhere."""
        weights, intercepts = (
            np.vstack([each.coef_ for each in probes]),
            np.hstack([each.intercept_ for each in probes]),
        )
        task = self.maker.task(features, tasks.apply_probes, weights, intercepts)
        return self.run("Transferring", {"applied": [task]})["applied"]["scores"]

    # Fits as tasks, which the audits run side by side.

    def held_out(self, candidate: Candidate, seeds: int, topics: tuple[int, ...] | None = None) -> list[Task]:
        """They give each condition's (seeds, items) held-out scores."""
        return self.maker.trials(candidate.features, tasks.cross_validate, candidate.recipe, seeds, topics)

    def across_topics(self, candidate: Candidate, seeds: int) -> list[Task]:
        """They give (seeds, training topics, rows) `scores`: each topic's probe on the held-out rows of all topics."""
        return self.maker.trials(candidate.features, tasks.across_topics, candidate.recipe, seeds)

    def on_fewer_groups(self, candidate: Candidate, seeds: int, share: float) -> list[Task]:
        """They give each condition's accuracy for each seed, when only this share of the training groups is used."""
        return self.maker.trials(candidate.features, tasks.train_on_fewer, candidate.recipe, seeds, share)

    def on_shuffled_labels(self, candidate: Candidate, shuffles: int) -> list[Task]:
        """They give what `permutation.p_values` takes: the accuracy on the true labels, and then on each shuffle."""
        return self.maker.trials(candidate.features, tasks.permute, candidate.recipe, 1 + shuffles)

    def on_all_rows(self, candidate: Candidate, condition: str) -> list[Task]:
        """They give each topic's probe on z-scores, and last the one for all topics; see `tasks.final_probes`."""
        return [self.maker.task(candidate.features, tasks.final_probes, candidate.recipe, condition == "B")]


def _probe(candidate: Candidate, fit: Arrays) -> "Probe":
    from deceptray.probe.estimator import Probe

    return Probe.of(candidate.recipe.kind, candidate.recipe.C, fit)
