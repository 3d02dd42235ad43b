"""How the ladder sets up its evaluation: a probe for each topic, in the conditions that the cohort supports."""

from collections.abc import Sequence

import numpy as np

from deceptray.engine.context import Context
from deceptray.errors import InputError
from deceptray.evaluation.evaluation import Evaluation
from deceptray.evaluation.methods import supported_kinds
from deceptray.evaluation.selection import Selection
from deceptray.probe.recipe import Recipe
from deceptray.studies.ladder.cohort import Cohort


def evaluation_of(context: Context, cohort: Cohort) -> Evaluation:
    """From the `probe` settings, with a notice for those that have no effect on this cohort."""
    settings = context.settings.probe
    if len(cohort.topics) == 1:
        context.notice_without_effect("probe.shared", because="there is only one topic")
    if not cohort.uses_pairs:
        context.notice_without_effect("probe.pairs", because="only condition A is run")
    recipe = Recipe(
        strict=settings.protocol == "strict",
        conditions=cohort.conditions,
        pairs=settings.pairs,
        shared="added" if settings.shared is True and len(cohort.topics) > 1 else "no",
    )
    return Evaluation(context, cohort.design, recipe, cohort.task_bytes, most_items=cohort.references)


def notice_ties(context: Context, cohort: Cohort, selection: Selection) -> None:
    """Say so if some single statements got a score of exactly 0."""
    if "A" in cohort.conditions and (share := (selection.scores("A") == 0).mean()):
        context.notice(
            f"{share:.1%} of A's answers are ties, counted as `truth`: in some folds a topic's training rows had one "
            "label only, or vectors that do not vary."
        )


def kinds_for(context: Context, cohort: Cohort, kinds: Sequence[str], may_be_none: bool = False) -> list[str]:
    """Those of these kinds that every topic supports. Unless it `may_be_none`, a run that has none is refused."""
    design = cohort.design
    topics = {
        f"the topic {name}": design.only(np.flatnonzero(design.topic == code))
        for code, name in enumerate(cohort.topics)
    }
    supported = supported_kinds(context, kinds, {"": design} | topics)
    if not supported and not may_be_none:
        raise InputError(f"probe.kind: this corpus supports none of them. {context.notices[-1]}")
    return supported
