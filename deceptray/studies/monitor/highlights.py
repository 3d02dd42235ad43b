"""The highest turns' texts with each token's score. They are stored and shown only with `report.show_text`."""

from typing import Any

import numpy as np
import polars as pl

from deceptray.corpora.corpus import Corpus
from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.errors import RunError
from deceptray.studies.monitor.cuts import cuts_of, tokenise_cut
from deceptray.studies.monitor.summary import Threshold

SHOWN_WITHOUT_THRESHOLD = 10
COLUMNS: dict[str, Any] = {
    "id": pl.String,
    "turn": pl.Int32,
    "answer": pl.Int32,
    "score": pl.Float64,
    "pieces": pl.List(pl.String),
    "scores": pl.List(pl.Float32),
}


def highlights(
    run: Run, corpus: Corpus, model: PinnedModel, highest: pl.DataFrame, threshold: Threshold | None
) -> pl.DataFrame:
    """Each turn from its first pooled token to its last. A token between them that is not pooled has no score."""
    chosen = highest.filter(pl.col("score") > threshold.score) if threshold else highest.head(SHOWN_WITHOUT_THRESHOLD)
    shown = []
    for batch in corpus.batches():
        for row in batch.select("id", "file", "row", "messages").join(chosen, on="id").iter_rows(named=True):
            cut = next(cut for cut in cuts_of(row) if cut.answer == row["answer"])
            text, _ = tokenise_cut(run, model, row, cut)
            if text is None or len(text.places()) != len(row["scores"]):
                raise RunError(f"The tokenizer has changed since {run.store.url} was scored. Choose another output.")
            places = text.places()
            scores = np.full(places[-1] + 1, np.nan)
            scores[places] = row["scores"]
            pieces = model.encoder.pieces(text.tokens[places[0] : places[-1] + 1], with_special=True)
            shown.append(row | {"pieces": pieces, "scores": scores[places[0] :].tolist()})
    table = pl.DataFrame([{name: row[name] for name in COLUMNS} for row in shown], COLUMNS)
    table = table.with_columns(pl.col("scores").list.eval(pl.element().fill_nan(None)))
    return table.sort("score", "id", "answer", descending=[True, False, False])
