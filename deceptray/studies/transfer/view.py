"""A finished transfer run, as its report reads it."""

from collections import defaultdict

import polars as pl

from deceptray.evaluation.verdicts import explaining, is_above_chance
from deceptray.reporting import Row, stored_rows
from deceptray.reporting.names import BASELINE_NAMES, kind_of_baseline, name_of, title_of
from deceptray.reporting.values import Number
from deceptray.reporting.wording import BETTER, verdict_of_difference
from deceptray.storage.results import Result
from deceptray.studies.transfer.covariates_report import CovariatesView, auroc_of
from deceptray.studies.transfer.summary import TransferSummary


class TransferView:
    """The tables of a finished transfer run."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.summary = TransferSummary.model_validate(result.finished_analysis().model_dump())
        self.table = result["transfer"]
        for train, test in self.summary.repeats:
            self.table = self.table.filter((pl.col("train") != train) | (pl.col("test") != test))
        self.kind = self.summary.kinds[0]
        self.cells = self.of(self.summary.headline, self.kind)  # the headline's
        self.probe = f"{title_of(self.kind)}, {name_of(self.summary.headline)}"
        self.covariates = CovariatesView(result, self.table, self.summary.headline, self.kind)
        self._baselines: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
        for name in BASELINE_NAMES:
            for row in self.of(name, kind_of_baseline(name)):
                self._baselines[row["train"], row["test"]][name] = row
        # The shown cells' tests of the probe against the baselines that ask the model.
        shown = {(cell["train"], cell["test"]) for cell in self.cells}
        self.paired = [row for row in stored_rows(result, "audits/baselines") if (row["train"], row["test"]) in shown]

    def of(self, features: str, kind: str) -> list[Row]:
        """One method's cells."""
        return self.table.filter(features=features, kind=kind).to_dicts()

    def baseline(self, name: str, cell: Row) -> Number:
        """A baseline's AUROC in the same cell."""
        return auroc_of(self._baselines[cell["train"], cell["test"]].get(name, {}))

    def explaining(self, cells: list[Row]) -> list[str]:
        """What a report calls the baselines that may explain any of these cells. The prompt comes first."""
        found = {name for cell in cells for name in self._explaining(cell)}
        return [name_of(name) for name in sorted(found, key=lambda name: (name != "prompt", name))]

    def _explaining(self, cell: Row) -> list[str]:
        """Where a baseline has a paired test, that decides whether the probe beats it."""
        place = cell["train"], cell["test"]
        baselines = self._baselines[place]
        tests = {row["baseline"]: row for row in self.paired if (row["train"], row["test"]) == place}
        found = [name for name in explaining(cell, baselines) if name not in tests]
        for name, test in tests.items():
            is_beaten = verdict_of_difference(test["ci_low"], test["ci_high"], test["p_holm"]) == BETTER
            if is_above_chance(cell) and is_above_chance(baselines[name]) and not is_beaten:
                found.append(name)
        return found

    def across(self) -> list[Row]:
        """The headline's cells that could be measured, and whose probe never saw the tested corpus."""
        return [cell for cell in self.cells if cell["train"] != cell["test"] and cell["auroc"] is not None]

    def featured(self) -> list[Row]:
        """One cell for each corpus: under a set of others if there is one, and else under the first other corpus."""
        by_test: dict[str, Row] = {}
        for cell in sorted(self.across(), key=lambda cell: cell["train"] in self.summary.corpora):
            by_test.setdefault(cell["test"], cell)
        for cell in self.cells:
            if cell["auroc"] is not None:
                by_test.setdefault(cell["test"], cell)
        return [by_test[name] for name in self.summary.corpora if name in by_test]

    def scores(self) -> pl.DataFrame:
        """The headline's scores. The other methods' are not read."""
        return self.result.part_of("scores", f"scores/{self.summary.headline}-{self.kind}.parquet")
