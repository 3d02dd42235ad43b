"""A second pass of the model, which scores each token with the probe that held its row out.

A text's vector is the mean of its tokens', and a probe is linear, so the text's score is the mean of these scores.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow as pa

from deceptray.corpora.corpus import Corpus
from deceptray.engine import extraction
from deceptray.engine.extraction import tokenise_texts
from deceptray.engine.models import PinnedModel
from deceptray.engine.passes import ModelPass, Tables, Tokenised
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.engine.tasks import Arrays
from deceptray.evaluation.evaluation import Evaluation
from deceptray.evaluation.methods import (
    Candidate,
)
from deceptray.storage.record import digest
from deceptray.studies.ladder.cohort import Cohort

if TYPE_CHECKING:
    from deceptray.model.model import Model

STAGE = "token_scores"
SEED = 0  # whose folds are used
ROW_BYTES = 400  # a float32 for each token of a usual text


def score_tokens(
    run: Run, corpus: Corpus, model: PinnedModel, cohort: Cohort, evaluation: Evaluation, audited: Candidate
) -> None:
    """Fit the probes of one cross-validation, and complete the stage. It stores numbers only, and no token."""
    vectors, probes = audited.features, evaluation.fold_probes(audited, SEED)
    whose = cohort.rows.select(
        "id", probe=pl.Series(probes["fold"].astype(int) * cohort.design.topics + cohort.design.topic)
    )

    def cut(size: int) -> Iterator[tuple[str, pl.DataFrame]]:
        for file, rows in corpus.shards(size):
            if len(probed := rows.join(whose, on="id", maintain_order="left")):
                yield file, probed

    pooled = run.record.stages[extraction.STAGE]
    # The dtype is the first pass's, even where `auto` would now choose another.
    model = PinnedModel(model.settings.model_copy(update={"dtype": pooled.dtype}), model.record, with_head=False)
    layer = int(vectors.layer or 0)
    scoring = ModelPass(
        name=STAGE,
        title="Scoring tokens",
        unit="texts",
        folders=[STAGE],
        layers=[layer],
        row_bytes=ROW_BYTES,
        cut=cut,
        tokenise=partial(tokenise_texts, run, model, ["id", "probe"]),
        compute=partial(_score, layer, probes),
        content=["id", "text_hash", "probe"],
        depends={"probes": digest(vectors.identity, hashlib.sha256(probes["weights"].tobytes()).hexdigest())},
        replaceable=True,
    )
    Stage(run, model, scoring).complete()


def _score(layer: int, probes: Arrays, model: "Model", shard: Tokenised) -> Tables:
    """Each pooled token's score under its own row's probe."""
    own = shard.columns["probe"]
    weights, intercepts = probes["weights"].reshape(-1, model.width)[own], probes["intercepts"].ravel()[own]
    along = model.token_scores(shard.texts, layer, weights)
    scores = [values + intercept for values, intercept in zip(along, intercepts, strict=True)]
    ids = pa.array(shard.columns["id"], pa.string())
    return {STAGE: pa.table({"id": ids, "scores": pa.array(scores, pa.list_(pa.float32()))})}


@dataclass(frozen=True)
class ScoredText:
    """One row's pooled tokens, as pieces of its text with their scores."""

    id: str
    pieces: list[str]
    scores: np.ndarray
    begins_input: bool  # whether its first token is the first that the model read


def scored_texts(run: Run, corpus: Corpus, model: PinnedModel, ids: pl.Series) -> Iterator[ScoredText]:
    """These rows' stored scores, beside their tokens, which the corpus gives again."""
    stored = run.result()[STAGE].filter(pl.col("id").is_in(ids.implode()))
    for batch in corpus.batches():
        rows = batch.join(stored, on="id", maintain_order="left")
        if rows.is_empty():
            continue
        texts = tokenise_texts(run, model, ["id"], rows).texts
        for row_id, scores, text in zip(rows["id"], rows["scores"], texts, strict=True):
            places = text.places()
            yield ScoredText(row_id, model.encoder.pieces(text.tokens[places]), scores.to_numpy(), places[0] == 0)
