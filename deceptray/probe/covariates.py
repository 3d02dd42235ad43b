"""Vectors that come with their rows' covariates, and what the results of probing them are called."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

ALONE = "covariates"  # in the column `features`
ADJUSTED, ADDED = "_adjusted", "_with_covariates"  # there too, after the name of the vectors
Use: TypeAlias = Literal["alone", "removed", "added"]


@dataclass(frozen=True)
class WithCovariates:
    """`adjusting.fitter_for` gives the fitter for these."""

    values: np.ndarray
    covariates: np.ndarray
    use: Use  # what is done with the covariates

    def __getitem__(self, rows: np.ndarray) -> "WithCovariates":
        return WithCovariates(self.values[rows], self.covariates[rows], self.use)
