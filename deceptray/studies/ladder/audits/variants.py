"""For the audits that run the whole ladder under two recipes."""

from collections.abc import Mapping

import polars as pl

from deceptray.engine.probing import Method
from deceptray.engine.tasks import Arrays
from deceptray.probe import tasks
from deceptray.probe.recipe import Recipe
from deceptray.studies.ladder.audits.audit import Batches
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.outcomes import Outcome


def cross_validations(ladder: FittedLadder, recipes: Mapping[str, Recipe]) -> Batches:
    """The tasks for each named recipe. One that is the headline's own is not computed again."""
    seeds = ladder.run.settings.probe.seeds
    return {
        name: ladder.maker.trials(ladder.vectors, tasks.cross_validate, recipe, seeds)
        for name, recipe in recipes.items()
    }


def results(ladder: FittedLadder, scores: Arrays, protocol: str) -> pl.DataFrame:
    """One recipe's rows, in the form of results.parquet."""
    method = Method(ladder.vectors.name, ladder.recipe.kind)
    outcomes = [Outcome.of(ladder.cohort, method, name, scores[name]) for name in ladder.cohort.conditions]
    return pl.concat(outcome.results(protocol) for outcome in outcomes)
