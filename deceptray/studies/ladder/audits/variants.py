"""For the audits that run the whole ladder under two recipes and set the results side by side."""

from collections.abc import Mapping, Sequence

import polars as pl

from deceptray.engine.probing import Method
from deceptray.engine.tasks import Arrays
from deceptray.probe import tasks
from deceptray.probe.recipe import Recipe
from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.names import QUESTIONS
from deceptray.reporting.page import Figure, Row, Section, Table
from deceptray.reporting.wording import points
from deceptray.studies.ladder.audits.audit import Batches
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.outcomes import Outcome
from deceptray.studies.ladder.report.view import CHANCE, LadderView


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


def side_by_side(
    run: LadderView, rows: list[Row], *, name: str, column: str, title: str, reading: str, cautions: Sequence[str] = ()
) -> Section:
    """The section of the audit called `name`, whose table tells the two recipes apart by `column`."""
    overall = {(row["condition"], row[column]): row for row in rows if row["topic"] == "all"}
    first, second = dict.fromkeys(variant for _, variant in overall)
    cells = []
    for condition in run.conditions:
        ours, theirs = overall[condition, first], overall[condition, second]
        gap = run.score(theirs).value - run.score(ours).value
        cells.append([condition, run.shown(ours), run.shown(theirs), points(gap)])
    dots = [Dot(QUESTIONS[condition], variant, *run.score(row)) for (condition, variant), row in overall.items()]
    headers = ["Condition", f"{first.capitalize()}, %", f"{second.capitalize()}, %", "Second minus first, points"]
    caption = f"{run.measure.capitalize()}, with {run.bars}."
    return Section(
        key=name,
        title=title,
        figures=[Figure(name, DotChart({"": dots}, run.axis, CHANCE), caption)],
        reading=f"{reading} The difference is not tested.",
        cautions=[*cautions, *run.audited],
        tables=[Table(headers, cells, source=f"audits/{name}")],
    )
