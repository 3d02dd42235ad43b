"""`deceptray compare`: match the runs' rows by their content, and test the difference on the same items."""

from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel

from deceptray import stats
from deceptray.engine.run import Run
from deceptray.errors import InputError
from deceptray.evaluation.designs import codes_of
from deceptray.evaluation.outcomes import paired_test
from deceptray.studies.comparison.matching import shared_rows
from deceptray.studies.comparison.runs import ComparedRun, open_runs


class ComparisonSummary(BaseModel):
    """The report needs these, and no table holds them."""

    descriptions: dict[str, str]  # by run
    unbalanced: bool
    doubts: list[str]  # from the runs' own reports
    differing_settings: list[str]
    labels: dict[str, tuple[int, int]] = {}  # by run, how many lies and truths it shares with the first


def run_comparison(run: Run) -> ComparisonSummary:
    """The whole method, top to bottom."""
    given = run.read(open_runs(run.settings.compare))
    reference, *others = given.runs
    shared = {other.name: shared_rows(run, other, reference) for other in others}
    run.end_if_dry(pl.DataFrame([{"stage": name, "rows": len(rows)} for name, rows in shared.items()]))

    is_unbalanced = any(each.is_unbalanced for each in given.runs)
    rows = []
    for other in others:
        for condition in sorted(set(other.conditions) & set(reference.conditions)):
            if found := _difference(other, reference, shared[other.name], condition, is_unbalanced):
                rows.append(found)
            else:
                run.notice(f"{other.name} is not compared in {condition}: the two runs have no item in common.")
    if not rows:
        raise InputError("The runs have no pair in common. Check that they have the same speakers and topics.")
    table = pl.DataFrame(rows).with_columns(p_holm=pl.Series(stats.holm([row["p"] for row in rows])))
    run.complete()  # only now, so that a refusal above leaves the output as it was
    run.write("comparison", table.fill_nan(None))
    descriptions = {each.name: each.description for each in given.runs}
    return ComparisonSummary(
        descriptions=descriptions,
        unbalanced=is_unbalanced,
        doubts=[
            doubt for each in {each.result.output: each for each in given.runs}.values() for doubt in each.doubts()
        ],
        differing_settings=_differing_settings(given.runs),
        labels={name: (int(own["is_lie"].sum()), int((~own["is_lie"]).sum())) for name, own in shared.items()},
    )


def _differing_settings(runs: list[ComparedRun]) -> list[str]:
    """Such as `probe.C (0.05, 0.01)`, with the values in the order of the runs."""
    found = []
    for section in ("extract", "probe"):
        stored = [each.result.about.settings[section] for each in runs]
        for key in stored[0]:
            values = [str(settings.get(key)) for settings in stored]
            if len(set(values)) > 1:
                found.append(f"{section}.{key} ({', '.join(values)})")
    return found


def _items(ours: ComparedRun, theirs: ComparedRun, rows: pl.DataFrame, condition: str) -> pl.DataFrame:
    """The statements or pairs that both runs answered, with each one's `hits` and `hits_ours`."""
    items = theirs.answers(condition).join(rows, on="id")
    truths = rows.select(other_id="id", other_id_ours="id_ours", other_family="family")
    items = items.join(truths, on="other_id", how="left" if condition == "A" else "inner")
    our_answers = ours.answers(condition).select(pl.all().name.suffix("_ours"))
    items = items.join(our_answers, on=["id_ours", "other_id_ours"], nulls_equal=True)
    # A pair goes with the copies of its lie, or else with those of its truth.
    return items.with_columns(family=pl.coalesce("family", "other_family")).sort("id", "other_id")


def _difference(
    ours: ComparedRun, theirs: ComparedRun, rows: pl.DataFrame, condition: str, is_unbalanced: bool
) -> dict[str, Any] | None:
    """One row of comparison.parquet. Each run's accuracy is that of its median seed on the items that both answered."""
    items = _items(ours, theirs, rows, condition).with_columns(weight=pl.lit(1.0))
    if condition != "A":  # a speaker's topic counts once
        items = items.with_columns(weight=1 / pl.len().over("group", "speaker", "topic"))
    elif is_unbalanced:  # both labels then weigh the same within each topic
        items = items.filter(pl.col("is_lie").n_unique().over("topic") == 2)
        items = items.with_columns(weight=pl.len().over("topic") / pl.len().over("topic", "is_lie") / 2)
    if items.is_empty():
        return None
    weight = items["weight"].to_numpy()
    our_hits, their_hits = (np.array(items[name].to_list(), float).T for name in ("hits_ours", "hits"))

    family = None
    if items["family"].is_not_null().any():  # any other item is a family of its own
        family = codes_of(items.select(pl.coalesce(pl.format("of {}", "family"), pl.format("id {}", "id"))).to_series())
    sample = stats.Sample(weight, items["group"].to_numpy(), family, stats.inflation_of(condition))
    test = paired_test(our_hits, their_hits, sample)
    return {
        "run": ours.name,
        "against": theirs.name,
        "condition": condition,
        "rows": len(items),
        "accuracy": test.accuracy,
        "against_accuracy": test.against,
        "difference": test.difference,
        "interval_low": test.low,
        "interval_high": test.high,
        "p": test.p,
    }
