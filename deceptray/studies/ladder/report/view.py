"""A stored ladder run as every section must see it: one headline, one measure, one kind of interval."""

from functools import cached_property
from typing import NamedTuple

from deceptray.calibrated import FEWEST_GROUPS
from deceptray.config import Settings
from deceptray.probe.kinds import KINDS
from deceptray.reporting.names import BASELINE_NAMES, name_of, title_of
from deceptray.reporting.page import Row
from deceptray.reporting.wording import Number, estimate, listed
from deceptray.storage.results import Result
from deceptray.studies.ladder.summary import LadderSummary

CHANCE = (0.5, "chance")
LEAKS_OF_VERSION_1 = ("across_speakers", "across_holdouts")  # kinds of warning; that version trained on such copies


class Estimate(NamedTuple):
    """A number with its 95% interval, if it has one."""

    value: float
    low: Number
    high: Number


def kind_of(row: Row) -> str:
    """A stored row's kind of probe. Version 1.0 had only one, and did not store it."""
    return str(row.get("kind") or "logistic")


def with_interval(row: Row, value: str, interval: str) -> Estimate:
    """A row's `value` with its calibrated interval.

    Version 1.0 stored none. Its rows give the resampled `interval` instead, or the exact one where that has no width.
    """
    if "interval_low" in row:
        return Estimate(row[value], row["interval_low"], row["interval_high"])
    low, high = row[f"{interval}_low"], row[f"{interval}_high"]
    if low is not None and high - low > 1e-9:
        return Estimate(row[value], low, high)
    is_plain_rate = abs(row[value] - row.get("accuracy", row[value])) < 1e-9
    if is_plain_rate:
        return Estimate(row[value], row["ci_low"], row["ci_high"])
    return Estimate(row[value], None, None)


class LadderView:
    """The tables of a finished ladder run, and the phrases about them that several sections use."""

    def __init__(self, result: Result, show_text: bool = False) -> None:
        self.result = result
        self.show_text = show_text
        self.settings = Settings.model_validate(result.about.settings)
        self.summary = LadderSummary.model_validate(result.finished_analysis().model_dump())
        self.headline = self.summary.headline  # its features
        self.kind = self.summary.kinds[0]
        self.conditions = self.summary.conditions
        self.topics = self.summary.topics
        self.unbalanced = self.summary.unbalanced
        self.measure = "balanced accuracy" if self.unbalanced else "accuracy"
        self.axis = f"{self.measure.capitalize()}, %"
        # The name of each series in a figure, by its features.
        self.methods = {self.headline: f"probe, {name_of(self.headline)}", **BASELINE_NAMES, "ask": "asked model"}
        self.is_calibrated = "interval_low" in result["results"].columns  # not so in runs of version 1.0
        self._tables: dict[str, list[Row]] = {}

    def rows(self, table: str, **where: object) -> list[Row]:
        """A stored table's rows that have these values. There are none if the run has no such table."""
        if table not in self._tables:
            self._tables[table] = self.result[table].to_dicts() if table in self.result else []
        return [row for row in self._tables[table] if all(row[key] == value for key, value in where.items())]

    def is_headline(self, row: Row) -> bool:
        """Whether a row is about the headline's features and kind of probe."""
        return row["features"] == self.headline and kind_of(row) == self.kind

    def describe(self, row: Row) -> str:
        """`logistic regression on layer 15`."""
        return f"{title_of(kind_of(row))} on {name_of(row['features'])}"

    @cached_property
    def overall(self) -> list[Row]:
        """The headline's results over all topics, by condition."""
        return [row for row in self.rows("results", topic="all") if self.is_headline(row)]

    @cached_property
    def with_baselines(self) -> list[Row]:
        """The same, followed by the baselines'."""
        baselines = [row for name in BASELINE_NAMES for row in self.rows("results", features=name, topic="all")]
        return self.overall + baselines

    @property
    def is_like_mu3d(self) -> bool:
        """Whether this is MU3D, or has its design: two topics, and about one pair on each from every speaker."""
        summary = self.summary
        has_its_design = len(self.topics) == 2 and 3.5 * summary.speakers < summary.rows <= 4 * summary.speakers
        return self.settings.corpus.name == "mu3d" or has_its_design

    @property
    def is_c_in_doubt(self) -> bool:
        """Whether condition C could be recognising who is described, by the design or by the check for that."""
        is_flagged = any(row["flagged"] for row in self.rows("audits/target_matching"))
        return "C" in self.conditions and (self.is_like_mu3d or is_flagged)

    @cached_property
    def held_out(self) -> str:
        """What the folds keep together, and so what the intervals count as independent."""
        if "rows" in self.result and self.result["rows"]["holdout"].is_not_null().any():
            return f"{self.settings.corpus.columns.holdout or 'holdout'} groups"
        return "speakers" if self.summary.speakers else "texts"

    def score(self, row: Row) -> Estimate:
        """The measure that is reported, from a row in the form of results.parquet."""
        if self.unbalanced:
            return with_interval(row, "balanced_accuracy", "balanced_ci")
        return with_interval(row, "accuracy", "speaker_ci")

    def shown(self, row: Row) -> str:
        """That measure as it is printed."""
        return estimate(*self.score(row))

    @property
    def bars(self) -> str:
        """What a caption calls that measure's intervals."""
        return "95% intervals" if self.is_calibrated else f"95% intervals from resampling {self.held_out}"

    @cached_property
    def doubts(self) -> list[str]:
        """Whatever puts the headline itself in doubt. It is said wherever the headline is."""
        doubts = []
        for row in self.rows("audits/warnings"):
            if row.get("undermines", row["kind"] in LEAKS_OF_VERSION_1):
                doubts.append(row["message"])
        if lacking := [row["condition"] for row in self.overall if self.score(row).low is None]:
            doubts.append(
                f"There are too few {self.held_out} for an interval in {listed(lacking)}, so the result could be far "
                f"off. It takes at least {FEWEST_GROUPS}, of which no one or two hold most of the rows; those "
                "that share a text count as one."
            )
        if not self.is_calibrated:
            doubts.append(
                "Version 1.0 made this run, and its intervals and p-values are too small. Run the command again for "
                "calibrated ones; the activations are reused."
            )
        return doubts

    @cached_property
    def audits_differ(self) -> bool:
        """Whether the one probe that audits refit is not just the headline's."""
        probe = self.settings.probe
        chooses_c = probe.C == "auto" and self._has_c
        return chooses_c or probe.shared == "auto" or self.summary.audited.features != self.headline

    @property
    def _has_c(self) -> bool:
        return self.kind in KINDS and bool(KINDS[self.kind].c_choices)

    @property
    def audited(self) -> list[str]:
        """A caution for the sections that examine that probe, if it is not the headline's."""
        if not self.audits_differ:
            return []
        fixed = self.summary.audited
        used = name_of(fixed.features)
        if self._has_c:
            used += f" with the regularisation fixed at probe.C={fixed.C:g}"
        return [
            f"This audit used {used}. The headline's probe has other settings, or chose them within each split, so "
            "the two need not agree."
        ]
