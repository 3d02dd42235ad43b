"""The ladder's covariates: which they are, and the paired tests of what the probe owes to them."""

from collections.abc import Mapping
from typing import NamedTuple

import polars as pl

from deceptray import stats
from deceptray.corpora.corpus import Corpus
from deceptray.engine.context import Context
from deceptray.evaluation.covariates import Covariates, column_features, named_columns, predicting_groups
from deceptray.evaluation.evaluation import Evaluation
from deceptray.evaluation.methods import Features, Method
from deceptray.evaluation.outcomes import Outcome, paired_test
from deceptray.evaluation.selection import Selection
from deceptray.studies.ladder.cohort import Cohort


class Adjusted(NamedTuple):
    """The answers of the methods that use the covariates, and the table `audits/covariates`."""

    outcomes: list[Outcome]
    tests: pl.DataFrame


def covariate_columns(context: Context, corpus: Corpus, cohort: Cohort) -> list[Features]:
    """Those that are named, and the groups that predict the label."""
    columns = named_columns(cohort.rows)
    for name, cells in predicting_groups(cohort.rows, [name for name in corpus.groups if name not in columns]):
        context.notice(f"corpus.groups: {name} predicts the label, so it is treated as a covariate.")
        columns[name] = cells
    return [column_features(name, cells) for name, cells in columns.items()]


def adjust(evaluation: Evaluation, covariates: Covariates, probes: Mapping[Method, Selection]) -> Adjusted:
    """Cross-validate in the probes' own folds. Holm's correction is over the conditions of one comparison."""
    methods = covariates.methods(evaluation, {method: own.candidates for method, own in probes.items()})
    fitted = covariates.evaluation(evaluation).cross_validate(methods)
    answers = {method: selection.outcomes() for method, selection in {**probes, **fitted}.items()}
    tables = []
    for method, against in (pair for probe in probes for pair in covariates.comparisons(probe)):
        rows = []
        for ours, theirs in zip(answers[method], answers[against], strict=True):
            test = paired_test(ours.hit, theirs.hit, ours.sample)
            names = {**method._asdict(), "against": against.features, "condition": ours.condition}
            accuracies = {"accuracy": test.accuracy, "against_accuracy": test.against, "difference": test.difference}
            rows.append(names | accuracies | {"ci_low": test.low, "ci_high": test.high, "p": test.p})
        tables.append(pl.DataFrame(rows).with_columns(p_holm=pl.Series(stats.holm([row["p"] for row in rows]))))
    return Adjusted([outcome for method in methods for outcome in answers[method]], pl.concat(tables).fill_nan(None))
