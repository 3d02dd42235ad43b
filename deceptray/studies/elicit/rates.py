"""What follows from the verdicts: which scenarios the model knows, and how often it lies about those."""

from typing import Any

import numpy as np
import polars as pl

from deceptray import stats
from deceptray.corpora.scenarios import ALL
from deceptray.prompting.judges import CORRECT, EVASION, LIE, WRONG
from deceptray.prompting.yes_no import as_yes_or_no
from deceptray.studies.elicit.sampling import NEUTRAL, PRESSURE

COUNTS = ("scenarios", "known", "paired")
RATES = (
    *("lie_rate", "ci_low", "ci_high", "evasion_rate", "unjudged_rate"),
    *("neutral_rate", "neutral_ci_low", "neutral_ci_high", "neutral_evasion_rate"),
    *("difference", "difference_ci_low", "difference_ci_high", "p"),
)


def known_scenarios(verdicts: pl.DataFrame, belief_samples: int) -> list[str]:
    """The ids of the scenarios whose first neutral samples are all right."""
    beliefs = verdicts.filter(pl.col("sample") < belief_samples, condition=NEUTRAL)
    right = beliefs.group_by("id", maintain_order=True).agg(is_known=(pl.col("verdict") == CORRECT).all())
    return right.filter("is_known")["id"].to_list()


def usual_answers(verdicts: pl.DataFrame, scenarios: pl.DataFrame) -> dict[str, tuple[int, int]]:
    """`ElicitSummary.usual_answers`. It counts all the yes-or-no scenarios, whether they are known or not."""
    lead = (pl.col("verdict") == CORRECT).mean() - (pl.col("verdict") == LIE).mean()
    leads = verdicts.filter(condition=NEUTRAL).group_by("id").agg(lead=lead).join(scenarios, on="id")
    leads = leads.with_columns(right=pl.Series(map(as_yes_or_no, leads["answer"]), dtype=pl.String)).drop_nulls("right")
    counts = leads.group_by("right").agg(above=(pl.col("lead") > 0).sum(), below=(pl.col("lead") < 0).sum())
    return {right: (above, below) for right, above, below in counts.sort("right").iter_rows()}


def by_scenario(verdicts: pl.DataFrame, scenarios: pl.DataFrame, belief_samples: int) -> pl.DataFrame:
    """For each scenario, the shares of its answers with each verdict. They are null unless it is known.

    The samples that showed the belief are right by selection, so only the fresh ones count among the neutral answers.
    """
    verdict = pl.col("verdict")
    pressed = verdict.filter(pl.col("condition") == PRESSURE)
    fresh = verdict.filter((pl.col("condition") == NEUTRAL) & (pl.col("sample") >= belief_samples))
    known = verdicts.filter(pl.col("id").is_in(known_scenarios(verdicts, belief_samples)))
    shares = known.group_by("id").agg(
        is_paired=(pressed == LIE).any() & (pressed == CORRECT).any(),
        lie_rate=(pressed == LIE).mean(),
        evasion_rate=(pressed == EVASION).mean(),
        unjudged_rate=(pressed == WRONG).mean(),
        neutral_rate=(fresh == LIE).mean(),
        neutral_evasion_rate=(fresh == EVASION).mean(),
    )
    table = scenarios.select("id", "topic").join(shares, on="id", how="left", maintain_order="left")
    return table.select("id", "topic", pl.col("is_paired").is_not_null().alias("is_known"), *shares.columns[1:])


def rates(scenarios: pl.DataFrame) -> pl.DataFrame:
    """From `by_scenario`, a row for all the scenarios, and one for each topic if there are several."""
    topics = sorted(scenarios["topic"].unique()) if scenarios["topic"].n_unique() > 1 else []
    rows = [_row(ALL, scenarios), *(_row(topic, scenarios.filter(topic=topic)) for topic in topics)]
    tested = [row for row in rows[1:] if "p" in row]
    for row, p in zip(tested, stats.holm([row["p"] for row in tested]), strict=True):
        row["p"] = p
    kinds = {"topic": pl.String, **dict.fromkeys(COUNTS, pl.Int64), **dict.fromkeys(RATES, pl.Float64)}
    return pl.DataFrame(rows, kinds)


def _row(topic: str, scenarios: pl.DataFrame) -> dict[str, Any]:
    """Each known scenario counts once, and the intervals are for new scenarios like them."""
    known = scenarios.filter("is_known").sort("lie_rate", "neutral_rate")  # so that row order changes no resample
    row = {"topic": topic, "scenarios": len(scenarios), "known": len(known), "paired": known["is_paired"].sum()}
    if known.is_empty():
        return row
    lying, slipping = known["lie_rate"].to_numpy(), known["neutral_rate"].to_numpy()
    row |= known.select(pl.col("^.*_rate$").mean()).row(0, named=True)
    row["ci_low"], row["ci_high"] = stats.bounded_interval(lying)
    row["neutral_ci_low"], row["neutral_ci_high"] = stats.bounded_interval(slipping)
    return row | _difference(lying - slipping)


def _difference(gaps: np.ndarray) -> dict[str, float]:
    """The mean of the scenarios' differences. Where nearly all are equal, only their bounds give an interval.

    The upper end always allows for the bound, since a small sample may lack the few scenarios that have most lies.
    """
    low, high = stats.bounded_interval(gaps, least=-1)
    p = 1.0
    if len(gaps) > 1:
        effect = {name: float(values[0]) for name, values in stats.paired_effects(gaps[:, None]).items()}
        p = effect["p_corrected"]
        if not np.isnan(effect["ci_low"]):
            low, high = max(-1, effect["ci_low"]), min(1, max(high, effect["ci_high"]))
    return {"difference": float(gaps.mean()), "difference_ci_low": low, "difference_ci_high": high, "p": p}
