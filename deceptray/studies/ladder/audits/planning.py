"""How many speakers would a study of this design need?"""

from collections.abc import Iterable

import numpy as np
import polars as pl

from deceptray.stats import Pilot
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder

WANTED_POWER = 0.8
ROUND_NUMBERS = [digit * 10**power for power in range(1, 8) for digit in (1, 2, 5)]
USUAL_SIZES = 5


def usual_sizes(groups: int, needed: Iterable[int | None]) -> list[int]:
    """Round numbers, from about half of this run's size on, or of a needed size if that is less."""
    least = min([groups, *filter(None, needed)])
    return [size for size in ROUND_NUMBERS if 2 * size >= least][:USUAL_SIZES]


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """A row for each condition and number of groups. Nothing is fitted again."""
    settings, groups = ladder.run.settings.audits, ladder.cohort.design.groups
    accuracy, shuffles = settings.plan_accuracy, settings.permutations
    pilots = [(each, pilot) for each in ladder.answers if (pilot := Pilot.of(each.hit, each.sample, groups))]
    needed_sizes = [pilot.groups_for(WANTED_POWER, accuracy, shuffles) for _, pilot in pilots]
    sizes = sorted({groups, *(settings.plan_speakers or usual_sizes(groups, needed_sizes))})
    rows = []
    for (outcome, pilot), needed in zip(pilots, needed_sizes, strict=True):
        observed = float(outcome.accuracies[outcome.median_seed()])
        # Without the needed size, the figure's straight lines would reach the power later than the text says.
        also = [needed] if needed is not None and sizes[0] < needed < sizes[-1] else []
        for size in sorted({*sizes, *also}):
            row = {
                "condition": outcome.condition,
                "groups": size,
                "accuracy": accuracy,
                "width": np.ptp(pilot.interval(size, accuracy)),
                "power": pilot.power(size, accuracy, shuffles),
                "groups_needed": needed,
                "observed": observed,
                "width_at_observed": np.ptp(pilot.interval(size, observed)),
            }
            rows.append(row)
    return pl.DataFrame(rows, schema_overrides={"groups_needed": pl.Int64} if rows else None).fill_nan(None)


AUDIT = Audit(name="planning", table=table, is_cheap=True)
