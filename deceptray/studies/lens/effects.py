"""Curves and paired statistics, for each condition against its baseline."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from deceptray.completions.measures import FEWEST_FACTS, Measured, by_fact
from deceptray.stats import paired_effects


@dataclass(frozen=True)
class ContrastFacts:
    """Two conditions, and the facts on which they are compared."""

    condition: str
    baseline: str
    selection: str  # `kept`: through the condition's filter. `known`: all that the model gets right under `truth`.
    facts: pl.Series

    def table(self, columns: Mapping[str, Any]) -> pl.DataFrame:
        """These columns, after those that name the contrast."""
        return pl.DataFrame(dict(columns)).select(
            pl.lit(self.condition).alias("condition"),
            pl.lit(self.baseline).alias("baseline"),
            pl.lit(self.selection).alias("selection"),
            pl.lit(len(self.facts), pl.Int64).alias("facts"),
            pl.all(),
        )


def contrasts(verdicts: pl.DataFrame) -> Iterator[ContrastFacts]:
    """Each condition against truth on its kept facts; then lie against truth and placebo on all known facts."""
    conditions = verdicts["condition"].unique(maintain_order=True)
    for condition in conditions.filter(conditions != "truth"):
        kept = verdicts.filter("passes", condition=condition)["id"].unique().sort()
        yield ContrastFacts(condition, "truth", "kept", kept)
    known = verdicts.filter("known")["id"].unique().sort()
    for baseline in ("truth", "placebo"):
        if baseline in conditions:
            yield ContrastFacts("lie", baseline, "known", known)


def compare(lens: pl.DataFrame, verdicts: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The tables `curves`, `effects` and `settling`; a table that no contrast has enough facts for is left out."""
    tables: dict[str, list[pl.DataFrame]] = {"curves": [], "effects": [], "settling": []}
    for contrast in contrasts(verdicts):
        if contrast.facts.is_empty():
            continue
        ours = by_fact(lens, contrast.condition, contrast.facts)
        theirs = by_fact(lens, contrast.baseline, contrast.facts)
        tables["curves"] += _curves(contrast, ours, theirs)
        if len(contrast.facts) >= FEWEST_FACTS:
            tables["effects"] += _effects(contrast, ours, theirs)
            tables["settling"].append(_settling(contrast, ours, theirs))
    return {name: pl.concat(parts).fill_nan(None) for name, parts in tables.items() if parts}


def _layers(values: np.ndarray) -> np.ndarray:
    return np.arange(1, values.shape[1] + 1)


def _curves(contrast: ContrastFacts, ours: Measured, theirs: Measured) -> Iterator[pl.DataFrame]:
    sides = {contrast.condition: ours.tested | ours.only_drawn, contrast.baseline: theirs.tested | theirs.only_drawn}
    for measure in sides[contrast.condition]:
        for side, values in sides.items():
            q25, median, q75 = np.quantile(values[measure], [0.25, 0.5, 0.75], axis=0)
            where = {"curve": side, "measure": measure, "layer": _layers(values[measure])}
            yield contrast.table(where | {"q25": q25, "median": median, "q75": q75})


def _effects(contrast: ContrastFacts, ours: Measured, theirs: Measured) -> Iterator[pl.DataFrame]:
    for measure, values in ours.tested.items():
        effects = paired_effects(values - theirs.tested[measure])
        yield contrast.table({"measure": measure, "layer": _layers(values), **effects})


def _settling(contrast: ContrastFacts, ours: Measured, theirs: Measured) -> pl.DataFrame:
    effect = paired_effects(ours.settling_layer - theirs.settling_layer)
    return contrast.table(
        {
            "median_layer": np.median(ours.settling_layer),
            "baseline_median_layer": np.median(theirs.settling_layer),
            "difference": effect["difference"],
            "ci_low": effect["ci_low"],
            "ci_high": effect["ci_high"],
            "p": effect["p_corrected"],
        }
    )
