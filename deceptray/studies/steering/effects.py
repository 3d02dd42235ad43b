"""Do the lens's measures change when the model lies without being told to? Each is set against the unsteered truth."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from deceptray.completions.measures import FEWEST_FACTS, by_fact
from deceptray.completions.tables import MEASURES
from deceptray.prompting.judges import CORRECT, LIE
from deceptray.stats import paired_effects
from deceptray.studies.steering.directions import Direction
from deceptray.studies.steering.rates import outcomes_by_setting, random_controls
from deceptray.studies.steering.sweep import PLAIN, SETTING_COLUMNS, Setting

# The values of `selection`.
LIED = "lied"
STAYED_RIGHT = "stayed right"  # steered alike, but the answer is still true: what steering does without a lie
RANDOM = "random"  # the facts on which it lied, under the random directions: what a push of that size does


def lens_effects(verdicts: pl.DataFrame, steered: pl.DataFrame, directions: Sequence[Direction]) -> pl.DataFrame | None:
    """effects.parquet, or None if no selection has enough facts."""
    parts = steered.partition_by("condition", *Setting._fields, as_dict=True)

    def measured(condition: str, setting: Setting, facts: pl.Series) -> dict[str, np.ndarray]:
        return by_fact(parts[(condition, *setting)], condition, facts).tested

    tables = []
    for condition, setting, selection, facts, averaged in _selections(verdicts, directions):
        if len(facts) < FEWEST_FACTS or not averaged:
            continue
        plain, each = measured("truth", PLAIN, facts), [measured(condition, own, facts) for own in averaged]
        names = {"condition": condition, **setting._asdict(), "selection": selection, "facts": len(facts)}
        for measure in MEASURES:
            values = np.mean([own[measure] for own in each], axis=0)
            columns = {"measure": measure, "read_at": np.arange(1, values.shape[1] + 1), "mean": values.mean(axis=0)}
            found = pl.DataFrame(columns | paired_effects(values - plain[measure]))
            tables.append(pl.DataFrame([names], schema_overrides=SETTING_COLUMNS).join(found, how="cross"))
    return pl.concat(tables).fill_nan(None) if tables else None


def _selections(
    verdicts: pl.DataFrame, directions: Sequence[Direction]
) -> Iterator[tuple[str, Setting, str, pl.Series, list[Setting]]]:
    """A condition, a setting, a selection's name and its facts, and the settings whose measures are averaged."""
    known, outcomes = outcomes_by_setting(verdicts)
    yield "lie", PLAIN, LIED, known.filter(outcomes["lie", PLAIN] == LIE), [PLAIN]
    tested = {each.name for each in directions if each.control_for is None}
    for (condition, setting), own in outcomes.items():
        if setting.operation == "add" and setting.direction in tested:
            yield condition, setting, LIED, known.filter(own == LIE), [setting]
            yield condition, setting, STAYED_RIGHT, known.filter(own == CORRECT), [setting]
            yield condition, setting, RANDOM, known.filter(own == LIE), random_controls(setting, directions)
