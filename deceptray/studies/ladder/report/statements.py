"""tables/statements.csv: each labelled statement's held-out score, for the user's own analyses."""

import polars as pl

from deceptray.engine.stored_predictions import stored_predictions
from deceptray.studies.ladder.report.view import LadderView

ABOUT_A_ROW = ("id", "file", "row", "speaker", "topic", "holdout", "label")


def held_out_scores(run: LadderView) -> dict[str, pl.DataFrame]:
    """In the corpus's order. `score` is from the seed that gave the headline, so `correct` adds up to that."""
    predictions = stored_predictions(run.result, run.headline, run.kind, "A")
    if predictions is None:
        return {}
    seed = next(row["seed"] for row in run.overall if row["condition"] == "A")
    is_right = (pl.col("score") > 0) == pl.col("is_lie")
    of_seed = predictions.filter(seed=seed).select(
        "id",
        "score",
        called=pl.when(pl.col("score") > 0).then(pl.lit("lie")).otherwise(pl.lit("truth")),
        correct=is_right.cast(pl.Int8),
        balanced_weight=pl.len().over("topic") / pl.len().over("topic", "is_lie") / 2,
    )
    of_all = predictions.group_by("id").agg(mean_score=pl.col("score").mean(), share_correct=is_right.mean())
    scores, rows = of_seed.join(of_all, on="id"), run.result["rows"]
    columns = dict.fromkeys([*ABOUT_A_ROW, *run.settings.corpus.groups, "words"])
    rows = rows.select(name for name in columns if rows[name].is_not_null().any())
    taken = {name: f"group_{name}" for name in run.settings.corpus.groups if name in scores.columns}
    return {"statements": rows.rename(taken, strict=False).join(scores, on="id", maintain_order="left")}
