"""What did the settings that are `auto` choose?"""

import numpy as np
import polars as pl

from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """Each split's choice, wherever there was one."""
    rows = []
    for method, selection in (ladder.selections | ladder.baseline_selections).items():
        if len(selection.candidates) == 1:
            continue
        for condition, chosen in selection.chosen.items():
            for (seed, fold), index in np.ndenumerate(chosen):
                candidate = selection.candidates[index]
                row = {
                    "features": method.features,
                    "condition": condition,
                    "seed": seed,
                    "fold": fold,
                    "layer": candidate.features.layer,
                    "C": candidate.recipe.C if candidate.recipe.probe_kind.c_choices else None,
                    "shared": candidate.recipe.shared == "added",
                    "inner_accuracy": selection.inner_accuracy[condition][seed, fold],
                    "kind": method.kind,
                }
                rows.append(row)
    return pl.DataFrame(rows, schema_overrides={"C": pl.Float64, "layer": pl.Int64}) if rows else pl.DataFrame()


AUDIT = Audit(name="selection", table=table, is_optional=False)
