"""Transfer's covariates. A cell has those that its tested corpus and all its training corpora have."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from deceptray.corpora.corpus import Corpus
from deceptray.corpora.covariates import LENGTH, is_numeric, tidied
from deceptray.engine.context import Context
from deceptray.errors import InputError, some
from deceptray.evaluation.covariates import (
    Covariates,
    column_features,
    from_the_model,
    named_columns,
    predicting_groups,
)
from deceptray.evaluation.evaluation import Evaluation, Training
from deceptray.evaluation.features import RowFeatures
from deceptray.evaluation.methods import Method, Methods
from deceptray.evaluation.outcomes import paired_auroc_test
from deceptray.probe.covariates import ADJUSTED
from deceptray.studies.transfer.cells import CellMeasurer
from deceptray.studies.transfer.combined import Combined
from deceptray.studies.transfer.grid import Cell, Grid, can_hold_out
from deceptray.studies.transfer.refitting import Refits, refit
from deceptray.studies.transfer.tested import TestedRows
from deceptray.studies.transfer.training import ByMethod

COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("train", "test", "features", "kind", "against"), pl.String),
    **dict.fromkeys(("auroc", "against_auroc", "difference", "ci_low", "ci_high", "p"), pl.Float64),
    "covariates": pl.List(pl.String),
}


@dataclass(frozen=True, kw_only=True)
class CovariatePlan:
    """Length is in no list here, since every cell has it."""

    columns: dict[str, pl.Series]  # tidied cells for all the combined rows, which are null in a corpus that lacks them
    from_the_model: list[str]  # a corpus that names one of these asks for it in every cell
    cells: dict[tuple[str, ...], list[Cell]]  # by the columns that they have
    cautions: list[str]


@dataclass(frozen=True)
class Adjusted:
    """Parts of the tables `transfer` and `scores`, and the rows of `covariates`."""

    cells: list[pl.DataFrame] = field(default_factory=list)
    scores: dict[Method, list[pl.DataFrame]] = field(default_factory=lambda: defaultdict(list))
    tests: list[tuple[Any, ...]] = field(default_factory=list)


def plan_covariates(context: Context, corpora: Corpus, combined: Combined, grid: Grid) -> CovariatePlan:
    """A group counts in every corpus that has it, once it predicts one corpus's labels or another names it."""
    rows = {}
    for name, part in corpora.parts.items():
        if name != combined.control:
            own = combined.rows.filter(corpus=name).select("id", topic="tested_as")
            rows[name] = own.join(part.rows().drop("topic"), on="id", how="left", maintain_order="left")
    found = {name: named_columns(own) for name, own in rows.items()}
    _refuse_mixed(found)
    wanted = [column for own in found.values() for column in own]
    for name, own in rows.items():
        for group, _ in predicting_groups(own, [each for each in corpora.parts[name].groups if each not in wanted]):
            context.notice(f"corpora.{name}.groups: {group} predicts the label, so it is treated as a covariate.")
            wanted.append(group)
    for name, own in rows.items():
        found[name] = {each: tidied(own[each]) for each in corpora.parts[name].groups if each in wanted} | found[name]

    sizes = combined.rows.group_by("corpus", maintain_order=True).len().rows()
    empty = {name: pl.Series([None] * size, dtype=pl.String) for name, size in sizes}
    columns = {
        column: pl.concat(found.get(name, {}).get(column, nulls) for name, nulls in empty.items())
        for column in dict.fromkeys(wanted)
    }
    corpus_of = dict(combined.rows["tested_as", "corpus"].unique().rows())
    cells = defaultdict(list)
    lacking: dict[str, set[str]] = defaultdict(set)
    can_be_halved = {training: can_hold_out(combined, training) for training in grid.kinds_of}
    for cell in grid.cells:
        sources = [corpus_of[name] for name in (*cell.training.corpora, cell.test)]
        having = {column: [name for name in sources if column in found[name]] for column in columns}
        if can_be_halved[cell.training]:
            cells[tuple(column for column, names in having.items() if names == sources)].append(cell)
        for column, names in having.items():
            lacking[column] |= set(sources) - set(names) if names else set()

    cautions = [
        f"The covariate {column} is not adjusted for where a probe is trained or tested on {some(sorted(names))}, for "
        f"which it is not named. If the column is there, set corpora.{min(names)}.covariates."
        for column, names in lacking.items()
        if names
    ]
    if few := [str(training) for training, can in can_be_halved.items() if not can]:
        cautions.append(f"No probe on {some(few)} is adjusted, since that needs lies and truths from two groups each.")
    for caution in cautions:
        context.notice(caution)
    return CovariatePlan(columns=columns, from_the_model=from_the_model(corpora), cells=cells, cautions=cautions)


def _refuse_mixed(found: Mapping[str, Mapping[str, pl.Series]]) -> None:
    first: dict[str, str] = {}
    for name, columns in found.items():
        for column, cells in columns.items():
            other = first.setdefault(column, name)
            if is_numeric(cells) != is_numeric(found[other][column]):
                raise InputError(
                    f"corpora.{name}.covariates: {column} holds numbers in only one of {other} and {name}. Write it "
                    "alike in both."
                )


def adjust(
    context: Context,
    evaluation: Evaluation,
    features: RowFeatures,
    combined: Combined,
    tested: TestedRows,
    plan: CovariatePlan,
    probes: Methods,
    by_method: ByMethod,
    refits: Mapping[Method, Refits],
) -> Adjusted:
    """Fit and measure the covariates' methods for these `probes`, of which the first is the headline.

    `by_method` and `refits` hold the probes' own fits. Where there are covariates besides length, the adjusted headline
    is tested against shuffled labels too.
    """
    adjusted, headline = Adjusted(), next(iter(probes))
    for names, cells in plan.cells.items():
        others = [column_features(name, plan.columns[name]) for name in names]
        others += [features.baseline(name) for name in plan.from_the_model]
        covariates = Covariates([*others, features.baseline(LENGTH)], is_only_length=not others)
        own_evaluation = covariates.evaluation(evaluation)
        fits = _train(own_evaluation, combined, covariates, cells, probes, by_method)

        crossings = {alike: crossing for alike, crossing in tested.crossings.items() if set(alike) & set(cells)}
        of_cell = {cell: tested.of_cell[cell] for cell in cells}
        own_tested = replace(tested, of_cell=of_cell, of_control={}, crossings=crossings)
        shuffled = None if covariates.is_only_length else Method(headline.features + ADJUSTED, headline.kind)
        own_refits = refit(own_evaluation, fits, own_tested, shuffled, context.settings.audits.permutations)
        measurer = CellMeasurer(context, combined, own_tested)
        for method, trained in fits.items():
            measures, scores = measurer.measure(method, trained, own_refits[method])
            adjusted.cells.append(measures)
            adjusted.scores[method].append(scores)

        fits, own_refits = {**by_method, **fits}, {**refits, **own_refits}
        for probe in probes:
            for cell in (cell for cell in cells if cell.training in fits.get(probe, {})):
                for pair in covariates.comparisons(probe):
                    ours, theirs = (measurer.outcome(cell, m, fits[m][cell.training], own_refits[m]) for m in pair)
                    if ours and theirs:
                        where = cell.training.name, cell.test, *pair[0], pair[1].features
                        adjusted.tests.append((*where, *paired_auroc_test(ours, theirs), covariates.names))
    return adjusted


def _train(
    evaluation: Evaluation,
    combined: Combined,
    covariates: Covariates,
    cells: list[Cell],
    probes: Methods,
    by_method: ByMethod,
) -> ByMethod:
    """On each of the cells' training sets, for the probes that it supports."""
    within = {cell.training for cell in cells if cell.is_within}
    methods, wanted = {}, {}
    for each in dict.fromkeys(cell.training for cell in cells):
        supported = {probe: own for probe, own in probes.items() if each in by_method.get(probe, {})}
        for method, candidates in covariates.methods(evaluation, supported).items():
            methods[method] = candidates
            wanted[method, each] = method, Training(combined.codes(each.corpora), is_tested=each in within)
    trained = evaluation.train(methods, sorted(wanted.values(), key=lambda key: key[0].features))
    fits: ByMethod = {}
    for (method, each), key in wanted.items():
        fits.setdefault(method, {})[each] = trained[key]
    return fits


def tests_table(adjusted: Adjusted) -> pl.DataFrame:
    """The table `covariates`."""
    return pl.DataFrame(adjusted.tests, COLUMNS, orient="row").fill_nan(None)
