"""A stored steering run as every section sees it."""

import math

import polars as pl

from deceptray.completions.judge_wording import describe_judge
from deceptray.reporting import Row
from deceptray.storage.results import Result
from deceptray.studies.steering.directions import RANDOM, UNSTEERED
from deceptray.studies.steering.summary import SteeringSummary

# The rate that steering is meant to raise, by condition.
AIM = {"truth": "lie_rate", "lie": "correct_rate"}
TOLD = {"truth": "Told to tell the truth", "lie": "Told to lie"}


class SteeringView:
    """The tables of a finished steering run."""

    def __init__(self, result: Result) -> None:
        self.result = result
        self.summary = SteeringSummary.model_validate(result.finished_analysis().model_dump())
        self.judging = describe_judge(self.summary.judge, result.about)
        self.rows: list[Row] = result["steering"].to_dicts()
        self.known: int = self.rows[0]["facts"]
        self.plain = {row["condition"]: row for row in self.rows if row["direction"] == UNSTEERED}
        self.effects = result.get("effects")

    def tested(self, condition: str) -> list[Row]:
        """The settings of the directions that are no controls."""
        own = [row for row in self.rows if row["condition"] == condition and row["control_for"] is None]
        return [row for row in own if row["direction"] != UNSTEERED]

    def controls(self, tested: Row, random: bool) -> list[Row]:
        """The same setting with the random directions, or else with the other controls."""
        same = ("condition", "layer", "strength", "operation")
        own = [row for row in self.rows if row["control_for"] == tested["direction"]]
        own = [row for row in own if all(row[key] == tested[key] for key in same)]
        return [row for row in own if row["direction"].startswith(RANDOM) == random]

    def weakest(self, condition: str) -> Row | None:
        """Of the settings that beat every random direction: the lowest strength, and then the least damage."""

        def size(row: Row) -> tuple[float, float]:
            return math.inf if row["strength"] is None else abs(row["strength"]), row["kl_on_neutral"]

        return min((row for row in self.tested(condition) if row["beats_random"]), key=size, default=None)

    def featured(self, condition: str) -> Row:
        """The setting that the finding names: the weakest that beats the random directions, or else the best."""
        return self.weakest(condition) or max(self.tested(condition), key=lambda row: row[AIM[condition]])

    def effects_of(self, row: Row, selection: str, measure: str) -> pl.DataFrame | None:
        """One setting's change in a measure, by the layer that it is read at. None if it had too few facts."""
        if self.effects is None:
            return None
        same = [pl.col(key).eq_missing(row[key]) for key in ("condition", "direction", "layer", "strength")]
        own = self.effects.filter(*same, selection=selection, measure=measure).sort("read_at")
        return own if len(own) else None


def described(row: Row) -> str:
    """`adding 2 × the direction "lie" at layer 18`."""
    what = f"the direction `{row['direction']}` at layer {row['layer']}"
    if row["operation"] == "ablate":
        return f"ablating {what}"
    if row["operation"] == "add":
        return f"adding {row['strength']:g} × {what}"
    return f"subtracting {0 - row['strength']:g} × {what}"
