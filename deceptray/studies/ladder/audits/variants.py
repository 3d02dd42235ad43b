"""For the audits that run the whole ladder under two recipes."""

from collections.abc import Mapping

import polars as pl

from deceptray.engine.tasks import Arrays
from deceptray.evaluation.methods import (
    Candidate,
    Method,
)
from deceptray.evaluation.outcomes import Outcome
from deceptray.probe.recipe import Recipe
from deceptray.studies.ladder.audits.audit import Batches
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.tables import results_of


def cross_validations(ladder: FittedLadder, recipes: Mapping[str, Recipe]) -> Batches:
    """The tasks for each named recipe. One that is the headline's own is not computed again."""
    evaluation = ladder.evaluation
    return {
        name: evaluation.held_out(Candidate(ladder.vectors, recipe), evaluation.seeds)
        for name, recipe in recipes.items()
    }


def results(ladder: FittedLadder, scores: Arrays, protocol: str) -> pl.DataFrame:
    """One recipe's rows, in the form of results.parquet."""
    method = Method(ladder.vectors.name, ladder.audited.recipe.kind)
    outcomes = [Outcome.of(ladder.cohort.design, method, name, scores[name]) for name in ladder.cohort.conditions]
    return pl.concat(results_of(outcome, ladder.cohort, protocol) for outcome in outcomes)
