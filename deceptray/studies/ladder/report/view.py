"""A stored ladder run as every section must see it: one headline, one measure, one kind of interval."""

from functools import cached_property

from deceptray.corpora.named import CORPORA
from deceptray.probe.kinds import KINDS
from deceptray.reporting import Row, decimal, stored_rows
from deceptray.reporting.conditions import Conditions
from deceptray.reporting.names import BASELINE_NAMES, name_of, title_of
from deceptray.reporting.values import Number
from deceptray.stats import FEWEST_GROUPS
from deceptray.storage.results import Result
from deceptray.studies.ladder.summary import LadderSummary

CHANCE = (0.5, "chance")
Estimate = tuple[float, float | None, float | None]  # with the ends of its 95% interval, if it has one


def estimate_of(row: Row, column: str) -> Estimate:
    """A stored row's value with the calibrated interval, which is the only one that findings and figures use."""
    return row[column], row["interval_low"], row["interval_high"]


def with_interval(row: Row, measure: str) -> Number:
    """A stored row's `auroc` or `d_prime`."""
    return decimal(row[measure], row[f"{measure}_low"], row[f"{measure}_high"], places=3 if measure == "auroc" else 2)


class LadderView:
    """The tables of a finished ladder run, and the phrases about them that several sections use."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.settings = result.about.settings
        self.summary = LadderSummary.model_validate(result.finished_analysis().model_dump())
        self.headline = self.summary.headline  # its features
        self.kind = self.summary.kinds[0]
        self.conditions = self.summary.conditions
        self.named = Conditions(self.conditions)
        self.topics = self.summary.topics
        self.unbalanced = self.summary.unbalanced
        self.measure = "balanced accuracy" if self.unbalanced else "accuracy"
        self.axis = f"{self.measure.capitalize()}, %"
        # The name of each series in a figure, by its features.
        self.methods = {self.headline: f"probe, {name_of(self.headline)}", **BASELINE_NAMES, "ask": "asked model"}
        self._tables: dict[str, list[Row]] = {}

    def rows(self, table: str, **where: object) -> list[Row]:
        """A stored table's rows that have these values. There are none if the run has no such table."""
        if table not in self._tables:
            self._tables[table] = stored_rows(self.result, table)
        return [row for row in self._tables[table] if all(row[key] == value for key, value in where.items())]

    def is_headline(self, row: Row) -> bool:
        """Whether a row is about the headline's features and kind of probe."""
        return row["features"] == self.headline and row["kind"] == self.kind

    def describe(self, row: Row) -> str:
        """`logistic regression on layer 15`."""
        return f"{title_of(row['kind'])} on {name_of(row['features'])}"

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
        return self.settings["corpus"]["name"] == "mu3d" or has_its_design

    @property
    def is_c_in_doubt(self) -> bool:
        """Whether condition C could be recognising who is described, by the design or by the check for that."""
        is_flagged = any(row["flagged"] for row in self.rows("audits/target_matching"))
        return "C" in self.conditions and (self.is_like_mu3d or is_flagged)

    @cached_property
    def held_out(self) -> str:
        """What the folds keep together, and so what the intervals count as independent."""
        if (data_set := CORPORA.get(self.settings["corpus"]["name"])) and data_set.held_out:
            return data_set.held_out
        if "rows" in self.result and self.result["rows"]["holdout"].is_not_null().any():
            column = self.settings["corpus"]["columns"]["holdout"]
            return "groups" if column in (None, "holdout") else f"{column} groups"
        return "speakers" if self.summary.speakers else "texts"

    def score(self, row: Row) -> Estimate:
        """The measure that is reported, from a row in the form of results.parquet."""
        return estimate_of(row, "balanced_accuracy" if self.unbalanced else "accuracy")

    @cached_property
    def doubts(self) -> list[str]:
        """Whatever puts the headline itself in doubt. It is said wherever the headline is."""
        doubts = [row["message"] for row in self.rows("audits/warnings", undermines=True)]
        if lacking := [row["condition"] for row in self.overall if row["interval_low"] is None]:
            doubts.append(
                f"There are too few {self.held_out} for an interval{self.named.within(*lacking)}, so the result could "
                f"be far off. It takes at least {FEWEST_GROUPS}, of which no one or two hold most of the rows; "
                "those that share a text count as one."
            )
        return [*doubts, *self.result.caveats]

    @cached_property
    def audits_differ(self) -> bool:
        """Whether the one probe that audits refit is not just the headline's."""
        probe = self.settings["probe"]
        chooses_c = probe["C"] == "auto" and self._has_c
        return chooses_c or probe["shared"] == "auto" or self.summary.audited.features != self.headline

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
