"""Some statements with each token's score. They are stored and shown only with `words` and `report.show_text`."""

import numpy as np
import polars as pl

from deceptray.reporting.page import Highlighted, Row, Section
from deceptray.reporting.wording import signed
from deceptray.studies.ladder.audits.audit import Audit, Found
from deceptray.studies.ladder.fitted import FittedLadder
from deceptray.studies.ladder.report.view import LadderView
from deceptray.studies.ladder.token_scores import STAGE, scored_texts

EXAMPLES = 3  # of the highest scores, and of the lowest
FULL_COLOUR_FROM = 0.95  # the quantile of the tokens' distances from their median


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


def section(run: LadderView, rows: list[Row]) -> Section | None:
    """The statements, if this report is to show them."""
    if not run.show_text:
        return None
    scores = np.concatenate([row["scores"] for row in rows])
    middle = np.median(scores)
    full = np.quantile(np.abs(scores - middle), FULL_COLOUR_FROM) or 1
    texts = []
    for row in rows:
        strengths = np.clip((np.array(row["scores"]) - middle) / full, -1, 1).tolist()
        title = f"{row['file']}, row {row['row']}: a {row['label']}, with a score of {signed(row['score'])}"
        texts.append(Highlighted(title, list(zip(row["pieces"], strengths, strict=True))))
    return Section(
        key="highlights",
        title="Statements, token by token",
        reading="These have the highest and the lowest scores, so they are not typical. A red token pushes towards "
        "`lie` and a blue one towards `truth`. The scores are from the first seed, and so can differ a little from "
        "those in other sections. Check the corpus's terms before sharing this page.",
        cautions=run.audited,
        highlights=texts,
    )


AUDIT = Audit(name="highlights", table=table, section=section, is_optional=False)
