"""What else could a probe be reading? Which columns are covariates, and the three methods that answer."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import cast

import numpy as np
import polars as pl
from scipy.stats import chi2

from deceptray.config import schema
from deceptray.corpora.corpus import Corpus
from deceptray.corpora.covariates import (
    FROM_THE_MODEL,
    MOST_CATEGORIES,
    PREFIX,
    are_codes,
    is_numeric,
    numbers_in,
    tidied,
)
from deceptray.evaluation.evaluation import Evaluation
from deceptray.evaluation.methods import Candidate, Features, Method, Methods
from deceptray.probe.covariates import ADDED, ADJUSTED, ALONE, Use, WithCovariates
from deceptray.storage.record import digest

MOST_SEEDS_FOR_LENGTH = 3  # where it is the only covariate, as it is in every default run
# A group predicts the label if it explains this share of its variance within the topics, at this level.
GROUP_SHARE, GROUP_LEVEL = 0.01, 0.01


def encoded(cells: pl.Series) -> np.ndarray:
    """Tidied cells as (rows, columns): their numbers, and an indicator for each category or code.

    With a column for every category, one that the training rows lack is taken to be an ordinary one.
    """
    columns, categories = [], cells.fill_null("")
    if is_numeric(cells):
        number = numbers_in(cells)
        columns.append(number.fill_null(number.median()).to_numpy())
        if not are_codes(cells) or (number.null_count() == 0 and number.n_unique() <= 2):
            categories = categories.set(number.is_not_null(), None)
    columns += [categories.eq_missing(each).to_numpy() for each in categories.drop_nulls().unique().sort()]
    return np.column_stack(columns).astype(float)


def predicting_groups(rows: pl.DataFrame, groups: Sequence[str]) -> Iterator[tuple[str, pl.Series]]:
    """The name and tidied cells of each group that predicts these rows' labels. An empty cell is a category.

    It is a score test of the label's regression on the group, summed over the topics.
    """
    for name in groups:
        cells = tidied(rows[name])
        if cells.filter(numbers_in(cells).is_null() | (not is_numeric(cells))).n_unique() > MOST_CATEGORIES:
            continue
        values, explained, degrees = encoded(cells), 0.0, 0
        for own in rows.with_row_index("place in rows").partition_by("topic"):
            is_lie, centred = own["is_lie"].to_numpy(), values[own["place in rows"]]
            if is_lie.std() > 0:
                centred = centred - centred[0]  # so that a constant is exactly 0
                centred = (centred - centred.mean(axis=0)) / np.where(centred.any(axis=0), centred.std(axis=0), 1)
                slopes, _, rank, _ = np.linalg.lstsq(centred, (is_lie - is_lie.mean()) / is_lie.std(), rcond=1e-8)
                explained, degrees = explained + np.square(centred @ slopes).sum(), degrees + int(rank)
        if degrees and explained - degrees >= GROUP_SHARE * len(rows) and chi2.sf(explained, degrees) < GROUP_LEVEL:
            yield name, cells


def named_columns(rows: pl.DataFrame) -> dict[str, pl.Series]:
    """The tidied cells of each column in `corpus.covariates`."""
    return {column.removeprefix(PREFIX): rows[column] for column in rows.columns if column.startswith(PREFIX)}


def from_the_model(corpus: Corpus) -> list[str]:
    """The baselines that some corpus names as covariates, and has no column for."""
    if corpus.parts:
        return sorted({name for part in corpus.parts.values() for name in from_the_model(part)})
    if corpus.labelled is None:
        return []
    named = cast(schema.Corpus, corpus.settings).covariates
    return [name for name in FROM_THE_MODEL if name in named and name not in named_columns(corpus.labelled)]


def column_features(name: str, cells: pl.Series) -> Features:
    """One covariate, from its tidied cells."""
    return Features(name, digest(name, cells.to_list()), partial(encoded, cells))


@dataclass(frozen=True)
class Covariates:
    """Some covariates of a design's rows. Each one's features have its name.

    Where length is the only one, as in a default run, less is fitted: length alone is a baseline already, so there is
    just the adjusted probe, on a few seeds.
    """

    parts: Sequence[Features]
    is_only_length: bool = False

    @property
    def names(self) -> list[str]:
        """As a report lists them."""
        return list(dict.fromkeys(part.name for part in self.parts))

    @cached_property
    def values(self) -> np.ndarray:
        """(rows, columns)."""
        return np.column_stack([part.load() for part in self.parts]).astype(float)

    def evaluation(self, evaluation: Evaluation) -> Evaluation:
        """The study's own, with the seeds that these covariates get."""
        own = copy(evaluation)
        own.seeds = min(own.seeds, MOST_SEEDS_FOR_LENGTH) if self.is_only_length else own.seeds
        return own

    def methods(self, evaluation: Evaluation, probes: Mapping[Method, Sequence[Candidate]]) -> Methods:
        """The covariates alone, and each probe adjusted for them and added to them. Each makes its own choices."""
        methods = {} if self.is_only_length else evaluation.baselines([self._features(ALONE, "alone")])
        uses: dict[str, Use] = {ADJUSTED: "removed"} if self.is_only_length else {ADJUSTED: "removed", ADDED: "added"}
        for (name, kind), candidates in probes.items():
            for suffix, use in uses.items():
                methods[Method(name + suffix, kind)] = [
                    Candidate(self._features(name + suffix, use, vectors), recipe) for vectors, recipe in candidates
                ]
        return methods

    def comparisons(self, probe: Method) -> list[tuple[Method, Method]]:
        """What adjusting costs the probe, whether it beats the covariates, and whether it adds anything to them."""
        adjusted, added = (Method(probe.features + suffix, probe.kind) for suffix in (ADJUSTED, ADDED))
        alone = Method(ALONE, "logistic")
        return [(adjusted, probe)] if self.is_only_length else [(adjusted, probe), (probe, alone), (added, alone)]

    def _features(self, name: str, use: Use, vectors: Features | None = None) -> Features:
        def load() -> WithCovariates:
            return WithCovariates(vectors.load() if vectors else self.values, self.values, use)

        return Features(name, digest(use, [part.identity for part in self.parts], vectors and vectors.identity), load)
