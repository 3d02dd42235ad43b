"""`deceptray compare`: match the runs' rows by their content, and test the difference on the same items."""

from typing import Any

import numpy as np
import polars as pl
from pydantic import BaseModel
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from deceptray import calibrated, stats
from deceptray.config import Settings
from deceptray.engine.analysis import Analysis, stored_result
from deceptray.engine.designs import codes_of, kept_together
from deceptray.engine.run import Run
from deceptray.errors import InputError
from deceptray.storage.results import Result
from deceptray.studies.comparison import STUDY
from deceptray.studies.comparison.runs import ComparedRun, open_runs

LEAST_SHARE_IN_BOTH = 0.5  # of each run's rows


class ComparisonSummary(BaseModel):
    """The report needs these, and no table holds them."""

    descriptions: dict[str, str]  # by run
    unbalanced: bool


def run_comparison(settings: Settings, dry_run: bool) -> Result | pl.DataFrame:
    """The whole method, top to bottom."""
    given = open_runs(settings.compare)
    reference, *others = given.runs
    with Run(STUDY, settings, given, dry_run) as run:
        shared = {other.name: _shared_rows(run, other, reference) for other in others}
        if dry_run:
            return pl.DataFrame([{"stage": name, "rows": len(rows)} for name, rows in shared.items()])
        analysis = Analysis(run)
        if analysis.is_stored():
            return stored_result(run)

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
        analysis.begin()
        analysis.write("comparison", table.fill_nan(None))
        descriptions = {each.name: each.description for each in given.runs}
        return analysis.finish(ComparisonSummary(descriptions=descriptions, unbalanced=is_unbalanced))


def _shared_rows(run: Run, ours: ComparedRun, theirs: ComparedRun) -> pl.DataFrame:
    """The rows that both runs have, with their `group`. Refuses runs that cannot be compared."""
    both = f"{ours.name} and {theirs.name}"
    texts = [set(each.rows["text_hash"]) for each in (ours, theirs)]
    in_both = texts[0] & texts[1]
    if len(in_both) < LEAST_SHARE_IN_BOTH * max(map(len, texts)):
        raise InputError(
            f"{both} are not on the same corpus: they share {len(in_both):,} of their {len(texts[0]):,} and "
            f"{len(texts[1]):,} texts. To test a probe on another corpus, use `deceptray transfer`."
        )
    ours_of = ours.rows.select("key", our_group=kept_together(ours.rows))
    shared = theirs.rows.join(ours_of, on="key").sort("key")
    if relabelled := len(in_both - set(shared["text_hash"])):
        raise InputError(f"{both} give {relabelled:,} texts different labels. Check corpus.lie in each.")
    if not set(ours.conditions) & set(theirs.conditions):
        raise InputError(f"{both} have no condition in common.")
    if len(shared) < max(len(ours.rows), len(theirs.rows)):
        run.notice(
            f"{both} have {len(ours.rows):,} and {len(theirs.rows):,} rows. The {len(shared):,} in both are compared."
        )

    # Rows are one group if either run's folds keep them together.
    first, second = codes_of(shared[kept_together(theirs.rows)]), codes_of(shared["our_group"])
    count = int(first.max() + second.max()) + 2
    links = sparse.coo_array((np.ones(len(shared)), (first, first.max() + 1 + second)), shape=(count, count))
    return shared.with_columns(group=pl.Series(connected_components(links, directed=False)[1][first]))


def _difference(
    ours: ComparedRun, theirs: ComparedRun, rows: pl.DataFrame, condition: str, is_unbalanced: bool
) -> dict[str, Any] | None:
    """One row of comparison.parquet. Each run's accuracy is that of its median seed on the items that both answered."""
    items = theirs.answers(condition).join(ours.answers(condition), on=["key", "other_key"], suffix="_ours")
    text = "words_hash" if "words_hash" in rows.columns else "text_hash"  # version 1.0 stored only the second
    items = items.join(rows.select("key", "group", "topic", "is_lie", text=text), on="key").sort("key", "other_key")
    if condition == "A" and is_unbalanced:  # both labels then weigh the same within each topic
        items = items.filter(pl.col("is_lie").n_unique().over("topic") == 2)
        items = items.with_columns(weight=pl.len().over("topic") / pl.len().over("topic", "is_lie") / 2)
    if items.is_empty():
        return None
    weight = items["weight"].to_numpy()
    our_hits, their_hits = (np.array(items[name].to_list(), float).T for name in ("hits_ours", "hits"))
    accuracies = [np.average(hits, axis=1, weights=weight) for hits in (our_hits, their_hits)]
    accuracy, against = (float(by_seed[stats.median_index(by_seed.round(9))]) for by_seed in accuracies)

    has_copies = items.select((pl.col("group").n_unique().over("text") > 1).any()).item()
    inflation = calibrated.FITTED_TWICE if condition == "C" else calibrated.FITTED
    sample = calibrated.Sample(
        weight, items["group"].to_numpy(), codes_of(items["text"]) if has_copies else None, inflation
    )
    seeds = min(len(our_hits), len(their_hits))
    test = calibrated.paired_difference(accuracy - against, our_hits[:seeds] - their_hits[:seeds], sample)
    return {
        "run": ours.name,
        "against": theirs.name,
        "condition": condition,
        "rows": len(items),
        "accuracy": accuracy,
        "against_accuracy": against,
        "difference": accuracy - against,
        "interval_low": test.low,
        "interval_high": test.high,
        "p": test.p,
    }
