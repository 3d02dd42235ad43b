"""Some statements with each token's score. They are stored and shown only with `words` and `report.show_text`."""

import polars as pl

from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.token_scores import STAGE, scored_texts

EXAMPLES = 3  # of the highest scores, and of the lowest


def table(ladder: FittedLadder, found: Found) -> pl.DataFrame:
    """The statements with the highest and the lowest held-out score."""
    if not (ladder.run.settings.report.show_text and ladder.has_token_scores):
        return pl.DataFrame()
    scored = ladder.run.result()[STAGE].select("id", score=pl.col("scores").list.mean()).sort("score", "id")
    chosen = pl.concat([scored.tail(EXAMPLES).reverse(), scored.head(EXAMPLES)]).unique("id", maintain_order=True)
    texts = scored_texts(ladder.run, ladder.corpus, ladder.model, chosen["id"])
    pieces = pl.DataFrame([{"id": text.id, "pieces": text.pieces, "scores": text.scores.tolist()} for text in texts])
    return chosen.join(
        ladder.cohort.rows.select("id", "label", "file", "row").join(pieces, on="id"), on="id", maintain_order="left"
    )


AUDIT = Audit(name="highlights", table=table, is_optional=False)
