"""Cross-validate methods on a cohort, with any setting that is `auto` chosen inside the training folds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from deceptray.engine.context import Context
from deceptray.engine.probing import Candidate, Features, Method, TaskMaker, supported_kinds
from deceptray.engine.tasks import run_tasks
from deceptray.errors import InputError
from deceptray.probe import tasks
from deceptray.probe.kinds import KINDS
from deceptray.probe.recipe import USUAL_C, Recipe
from deceptray.probe.words import BASELINE_C, BASELINE_C_CHOICES
from deceptray.studies.ladder.cohort import Cohort
from deceptray.studies.ladder.selection import Selection


class Prober:
    """Turns the `probe` settings into recipes, and runs those as tasks."""

    def __init__(self, context: Context, cohort: Cohort) -> None:
        self._context = context
        self._settings = context.settings.probe
        self.cohort = cohort
        self.maker = TaskMaker(context, cohort.design, cohort.folds, most_items=cohort.references)
        if len(cohort.topics) == 1:
            context.notice_without_effect("probe.shared", because="there is only one topic")
        if not cohort.uses_pairs:
            context.notice_without_effect("probe.pairs", because="only condition A is run")

    def fixed_recipe(self, kind: str) -> Recipe:
        """The settings as they are, with the usual value for each that is `auto`."""
        settings = self._settings
        return Recipe(
            kind=kind,
            C=USUAL_C if settings.C == "auto" else settings.C,
            strict=settings.protocol == "strict",
            conditions=self.cohort.conditions,
            pairs=settings.pairs,
            shared="added" if settings.shared is True and len(self.cohort.topics) > 1 else "no",
        )

    def candidates(self, features: Features, kind: str) -> list[Candidate]:
        """Every combination of the values that the `auto` settings stand for."""
        fixed = self.fixed_recipe(kind)
        values_of_c: Sequence[float] = [fixed.C]
        if self._settings.C == "auto" and KINDS[kind].c_choices:
            values_of_c = KINDS[kind].c_choices
        return self._combinations(features, fixed, values_of_c)

    def baseline_candidates(self, features: Features) -> list[Candidate]:
        """A baseline is tuned in the same inner folds whenever the probe is, so that the two compare fairly."""
        is_tuned = "auto" in (self._settings.C, self._settings.layer)
        values_of_c = BASELINE_C_CHOICES if is_tuned else [BASELINE_C]
        return self._combinations(features, self.fixed_recipe("logistic"), values_of_c)

    def _combinations(self, features: Features, fixed: Recipe, values_of_c: Sequence[float]) -> list[Candidate]:
        settings = self._settings
        sharing: list[Literal["no", "added", "only"]] = [fixed.shared]
        if settings.shared == "auto" and len(self.cohort.topics) > 1:
            sharing = ["no", "added"]
        validate = len(values_of_c) * len(sharing) > 1 or settings.layer == "auto"
        recipes = [replace(fixed, C=C, shared=shared, validate=validate) for C in values_of_c for shared in sharing]
        return [Candidate(features, recipe) for recipe in recipes]

    def cross_validate(self, methods: Mapping[Method, list[Candidate]]) -> dict[Method, Selection]:
        """Each method's held-out scores. A candidate that several methods have is fitted once."""
        seeds = self._settings.seeds
        batches = {}
        for method, candidates in methods.items():
            for index, each in enumerate(candidates):
                batches[method, index] = self.maker.trials(each.features, tasks.cross_validate, each.recipe, seeds)
        selections = {method: Selection(self.cohort, method, each, seeds) for method, each in methods.items()}
        for (method, index), found in run_tasks(self._context, "Probing", batches, self.cohort.task_bytes):
            selections[method].add(index, found)
        return selections

    def notice_ties(self, selection: Selection) -> None:
        """Say so if some single statements got a score of exactly 0."""
        scores = selection.scores.get("A")
        if scores is not None and (scores == 0).any():
            self._context.notice(
                f"{(scores == 0).mean():.1%} of A's answers are ties, counted as `truth`: in some folds a topic's "
                "training rows had one label only, or vectors that do not vary."
            )


def kinds_for(context: Context, cohort: Cohort, kinds: Sequence[str]) -> list[str]:
    """Those of these kinds that every topic supports. Refuses the run if that leaves none."""
    design = cohort.design
    topics = {
        f"the topic {name}": design.only(np.flatnonzero(design.topic == code))
        for code, name in enumerate(cohort.topics)
    }
    supported = supported_kinds(context, kinds, {"": design} | topics)
    if not supported:
        raise InputError(f"probe.kind: this corpus supports none of them. {context.notices[-1]}")
    return supported
