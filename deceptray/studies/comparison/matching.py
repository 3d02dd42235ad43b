"""Which row of one run is which row of another. That follows from their content, never from their ids."""

import polars as pl
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from deceptray.engine.run import Run
from deceptray.errors import InputError
from deceptray.evaluation.designs import codes_of
from deceptray.studies.comparison.runs import ComparedRun

LEAST_SHARE_IN_BOTH = 0.5  # of each run's texts
CONTENT = ["text_hash", "is_lie"]


def shared_rows(run: Run, ours: ComparedRun, theirs: ComparedRun) -> pl.DataFrame:
    """The rows that both runs have. Refuses runs that cannot be compared.

    The columns are `id` and `id_ours`, `is_lie`, `speaker`, and a `topic`, `group` and `family` that fit both runs.
    """
    both = f"{ours.name} and {theirs.name}"
    texts = [set(each.rows["text_hash"]) for each in (ours, theirs)]
    in_both = texts[0] & texts[1]
    if len(in_both) < LEAST_SHARE_IN_BOTH * max(map(len, texts)):
        raise InputError(
            f"{both} are not on the same corpus: they share {len(in_both):,} of their {len(texts[0]):,} and "
            f"{len(texts[1]):,} texts. To test a probe on another corpus, use `deceptray transfer`."
        )
    if relabelled := len(in_both - set(ours.rows.join(theirs.rows, on=CONTENT, how="semi")["text_hash"])):
        raise InputError(f"{both} give {relabelled:,} texts different labels. Check corpus.lie in each.")
    if not set(ours.conditions) & set(theirs.conditions):
        raise InputError(f"{both} have no condition in common.")

    rows = _matched(ours.rows, theirs.rows)
    if rows.is_empty():
        raise InputError(f"{both} repeat their texts in different ways, so no row can be matched.")
    if len(rows) < max(len(ours.rows), len(theirs.rows)):
        sizes = f"{len(ours.rows):,} and {len(theirs.rows):,}"
        run.notice(f"{both} have {sizes} rows. The {len(rows):,} in both are compared.")
    if rows.n_unique(["topic", "topic_ours"]) > min(rows["topic"].n_unique(), rows["topic_ours"].n_unique()):
        run.notice(f"{both} have different topics, so their figures here can differ from those in their own reports.")
    return rows.select(
        "id",
        "id_ours",
        "is_lie",
        "speaker",
        topic=pl.struct("topic", "topic_ours").rank("dense"),
        group=_joined_by_either(rows["fold_group"], rows["fold_group_ours"]),
        family=pl.coalesce("copy_family", -1 - pl.col("copy_family_ours").cast(pl.Int64)),
    )


def _matched(ours: pl.DataFrame, theirs: pl.DataFrame) -> pl.DataFrame:
    """Rows match by their text and label. Where those are repeated, the speaker and topic decide."""
    matches = []
    details = [name for name in ("speaker", "topic", "holdout") if _is_named_alike(ours[name], theirs[name])]
    for keys in ([*CONTENT, *details], CONTENT):
        # Rows that are still alike are paired in their order, but only if both runs have equally many of them.
        numbered = [
            each.with_columns(_place=pl.int_range(pl.len()).over(keys), _of=pl.len().over(keys))
            for each in (theirs, ours)
        ]
        found = numbered[0].join(
            numbered[1], on=[*keys, "_place", "_of"], nulls_equal=True, suffix="_ours", coalesce=False
        )
        matches.append(found)
        theirs = theirs.filter(~pl.col("id").is_in(found["id"].implode()))
        ours = ours.filter(~pl.col("id").is_in(found["id_ours"].implode()))
    return pl.concat(matches)


def _is_named_alike(ours: pl.Series, theirs: pl.Series) -> bool:
    names = set(ours), set(theirs)
    return len(names[0] & names[1]) >= LEAST_SHARE_IN_BOTH * max(map(len, names))


def _joined_by_either(first: pl.Series, second: pl.Series) -> pl.Series:
    """Rows are one group if either run's folds keep them together."""
    left, right = codes_of(first), codes_of(second)
    count = int(left.max() + right.max()) + 2
    links = sparse.coo_array(([1] * len(left), (left, left.max() + 1 + right)), shape=(count, count))
    return pl.Series(connected_components(links, directed=False)[1][left])
