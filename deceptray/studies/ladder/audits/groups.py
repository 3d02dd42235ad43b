"""For whom does the probe fail?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from deceptray import stats
from deceptray.evaluation.designs import natural_order
from deceptray.evaluation.outcomes import Outcome
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.bins import bin_numbers
from deceptray.studies.ladder.fitted import FittedLadder

MOST_GROUPS = 50


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """Each group of each column in `corpus.groups`, against all the others in its column."""
    rows: list[dict[str, Any]] = []
    cohort = ladder.cohort
    # By name, because the design counts a speaker anew under each holdout value.
    speaker = cohort.rows["speaker"].rank("dense").to_numpy() if cohort.has_speakers else cohort.design.group
    for column in ladder.corpus.groups:
        values = cohort.rows[column]
        if (binned := bin_numbers(values, speaker)) is not None:
            values = binned
            ladder.run.notice(f"corpus.groups: {column} holds numbers, which are compared in ranges.")
        if values.n_unique() > MOST_GROUPS:
            ladder.run.notice(f"corpus.groups: {column} has more than {MOST_GROUPS} values, so it is not audited.")
            continue
        for outcome in ladder.answers:
            rows += [{"column": column} | row for row in _rows(outcome, values.fill_null("").to_numpy(), speaker)]
    return pl.DataFrame(rows, infer_schema_length=None).fill_nan(None)


def _rows(outcome: Outcome, values: np.ndarray, speaker: np.ndarray) -> Iterator[dict[str, Any]]:
    group = values[outcome.row]
    has_group = group != ""
    if outcome.other is not None:
        has_group &= group == values[outcome.other]
    speaker = speaker[outcome.row]
    sample = replace(outcome.sample, weight=outcome.weight)
    if _is_split(speaker, by=sample.group):  # the folds cut across speakers, so speakers are the units
        sample = replace(sample, group=speaker)

    seed = outcome.median_seed()
    hit, is_lie = outcome.hit[seed], outcome.is_lie[seed]
    measures = {"accuracy": (hit, has_group)}  # for each: the events, and the items among which they are counted
    if outcome.other is None:
        measures["false_accusations"] = (~hit, has_group & ~is_lie)
        measures["missed_lies"] = (~hit, has_group & is_lie)
    for measure, (event, among) in measures.items():
        rows = []
        for name in sorted(set(group[among]), key=natural_order):
            labels = {"group": name, "condition": outcome.condition, "measure": measure}
            rate = against_the_rest(event[among], sample.only(among), speaker[among], inside=group[among] == name)
            rows.append(labels | rate)
        p = [row["speaker_p"] for row in rows]
        corrected = stats.holm(p) if len(p) > 2 else p  # two groups are one test
        for row, p_holm in zip(rows, corrected, strict=True):
            yield row | {"speaker_p_holm": p_holm}


def _is_split(units: np.ndarray, by: np.ndarray) -> bool:
    """Whether any unit has items with different values."""
    return len(np.unique(np.column_stack([units, by]), axis=0)) > len(np.unique(units))


def against_the_rest(
    event: np.ndarray, sample: stats.Sample, speaker: np.ndarray, inside: np.ndarray
) -> dict[str, Any]:
    """The rate of the event among the items `inside`, with its intervals, and tests against the other items."""
    weight = sample.weight
    count, total = float(event[inside] @ weight[inside]), float(weight[inside].sum())
    other_count, other_total = float(event[~inside] @ weight[~inside]), float(weight[~inside].sum())
    exact = stats.exact_interval(count, total)
    by_speaker = stats.cluster_interval(event[inside], weight[inside], speaker[inside])
    interval = stats.share_interval(count / total, event[None, inside], sample.only(inside))
    return {
        "speakers": len(np.unique(speaker[inside])),
        "count": count,
        "total": total,
        "rate": count / total,
        "ci_low": exact.low,
        "ci_high": exact.high,
        "speaker_ci_low": by_speaker.low,
        "speaker_ci_high": by_speaker.high,
        "interval_low": interval.low,
        "interval_high": interval.high,
        "fisher_p": stats.fisher_test(count, total, other_count, other_total) if other_total else np.nan,
        "speaker_p": _p_by_group(event.astype(float), sample, inside) if other_total else np.nan,
    }


def _p_by_group(event: np.ndarray, sample: stats.Sample, inside: np.ndarray) -> float:
    """Shuffling whole groups is exact where it is possible: where each lies on one side, and no copies join them."""
    if _is_split(sample.group, by=inside):
        return stats.gap_test(event, inside, sample)
    p = stats.group_test(event, sample.weight, inside, sample.group)
    if sample.family is not None:
        p = float(np.fmax(p, stats.gap_test(event, inside, replace(sample, inflation=stats.NOT_FITTED))))
    return p


AUDIT = Audit(name="groups", table=table, is_optional=False)
