"""What did the settings that are `auto` choose?"""

from collections import Counter
from statistics import median

import numpy as np
import polars as pl

from deceptray.probe.kinds import KINDS
from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.page import Figure, Row, Section, Table
from deceptray.reporting.wording import (
    out_of,
    percent,
)
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.report.view import LadderView

MOST_CHOICES_DRAWN = 12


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
                    "C": candidate.recipe.C if KINDS[candidate.recipe.kind].c_choices else None,
                    "shared": candidate.recipe.shared == "added",
                    "inner_accuracy": selection.inner_accuracy[condition][seed, fold],
                    "kind": method.kind,
                }
                rows.append(row)
    return pl.DataFrame(rows, schema_overrides={"C": pl.Float64, "layer": pl.Int64}) if rows else pl.DataFrame()


def _choice(row: Row) -> str:
    parts = [f"layer {row['layer']}"]
    if row["C"] is not None:
        parts.append(f"C={row['C']:g}")
    if row["shared"]:
        parts.append("shared")
    return ", ".join(parts)


def section(run: LadderView, rows: list[Row]) -> Section | None:
    """The headline's commonest choices."""
    rows = [row for row in rows if run.is_headline(row)]
    if not rows:
        return None
    splits = Counter(row["condition"] for row in rows)
    inner: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        inner.setdefault((row["condition"], _choice(row)), []).append(row["inner_accuracy"])
    ranked = sorted(inner.items(), key=lambda item: -len(item[1]))
    drawn = list(dict.fromkeys(choice for (_, choice), _ in ranked))[:MOST_CHOICES_DRAWN]
    dots = [Dot(choice, name, len(inner.get((name, choice), ())) / splits[name]) for choice in drawn for name in splits]
    cells = [
        (name, choice, out_of(len(values), splits[name]), percent(median(values)))
        for (name, choice), values in sorted(ranked, key=lambda item: item[0][0])
    ]
    return Section(
        key="selection",
        title="Nested selection",
        reading="Each split chose its settings on inner folds of its own training data, so the headline owes nothing "
        "to the held-out labels. Condition C uses the settings that were best for B. C= is the regularisation, "
        "probe.C. The inner accuracy "
        "is the winner's and so is optimistic: it is not a result. The probes in probes.parquet have the "
        "settings that their own condition chose most often. The baselines are tuned in the same inner folds.",
        figures=[Figure("selection", DotChart({"": dots}, "Splits that chose it, %"), "The commonest choices.")],
        tables=[
            Table(
                ["Condition", "Choice", "Splits", "Median inner accuracy, %"],
                cells,
                labels=2,
                source="audits/selection",
            )
        ],
    )


AUDIT = Audit(name="selection", table=table, section=section, is_optional=False, is_minor=True)
