"""A second pass of the model, which scores each token with the probe that held its row out.

A text's vector is the mean of its tokens', and a probe is linear, so the text's score is the mean of these scores.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from deceptray.cluster.resources import Pool
from deceptray.corpora.statements import Statements
from deceptray.engine import extraction
from deceptray.engine.extraction import TextsToPool, encode_texts
from deceptray.engine.models import PinnedModel
from deceptray.engine.planning import Work
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.engine.tasks import Arrays
from deceptray.engine.worker import Job, ShardWorker
from deceptray.evaluation.evaluation import Evaluation
from deceptray.evaluation.methods import (
    Candidate,
)
from deceptray.storage.record import digest
from deceptray.studies.ladder.cohort import Cohort

STAGE = "token_scores"
SEED = 0  # whose folds are used
ROW_BYTES = 400  # a float32 for each token of a usual text


def score_tokens(
    run: Run, corpus: Statements, model: PinnedModel, cohort: Cohort, evaluation: Evaluation, audited: Candidate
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
    work = Work(
        name=STAGE,
        title="Scoring tokens",
        unit="texts",
        folders=[STAGE],
        layers=[int(vectors.layer or 0)],
        row_bytes=ROW_BYTES,
        cut=cut,
        usual_rows=lambda: extraction.SHARD_ROWS,
        content=["id", "text_hash", "probe"],
        depends={"probes": digest(vectors.identity, hashlib.sha256(probes["weights"].tobytes()).hexdigest())},
        replaceable=True,
    )
    stage = Stage(run, model, work)
    stage.tokenise(partial(encode_texts, run, model, ["id", "probe"]), partial(token_worker, probes))
    stage.complete()


def token_worker(probes: Arrays, job: Job, pool: Pool) -> ShardWorker:
    """Load the model as far as the probed layer, and give the worker that scores each pooled token."""
    import torch

    pooler = extraction.load_pooler(job, pool)
    weights = torch.tensor(probes["weights"], dtype=torch.float32, device=pooler.network.device).flatten(0, 1)
    intercepts = probes["intercepts"].ravel()

    def compute(texts: TextsToPool) -> list[np.ndarray]:
        numbers = list(map(int, texts.keys["probe"]))
        along = pooler.each_token(texts.tokens, texts.spans, lambda row, states: states[:, 0] @ weights[numbers[row]])
        return [own.numpy() + intercepts[number] for own, number in zip(along, numbers, strict=True)]

    def to_tables(texts: TextsToPool, scores: list[np.ndarray]) -> dict[str, pa.Table]:
        return {STAGE: pa.table({"id": texts.keys["id"], "scores": pa.array(scores, pa.list_(pa.float32()))})}

    return ShardWorker(job, pooler.network, compute, to_tables)


@dataclass(frozen=True)
class ScoredText:
    """One row's pooled tokens, as pieces of its text with their scores."""

    id: str
    pieces: list[str]
    scores: np.ndarray
    begins_input: bool  # whether its first token is the first that the model read


def scored_texts(run: Run, corpus: Statements, model: PinnedModel, ids: pl.Series) -> Iterator[ScoredText]:
    """These rows' stored scores, beside their tokens, which the corpus gives again."""
    from deceptray.model.pooling import places_of

    stored = run.result()[STAGE].filter(pl.col("id").is_in(ids.implode()))
    for batch in corpus.batches():
        rows = batch.join(stored, on="id", maintain_order="left")
        if rows.is_empty():
            continue
        texts = encode_texts(run, model, ["id"], rows)
        for row_id, scores, tokens, span in zip(rows["id"], rows["scores"], texts.tokens, texts.spans, strict=True):
            places = places_of(span, len(tokens))
            yield ScoredText(row_id, model.encoder.pieces(tokens[places]), scores.to_numpy(), places[0] == 0)
