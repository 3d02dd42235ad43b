"""The stage that stores a pooled vector for every row of a corpus."""

import json
import sys
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import polars as pl
import pyarrow as pa

from deceptray.cluster.resources import Pool
from deceptray.config import schema
from deceptray.corpora.statements import Statements
from deceptray.engine.models import PinnedModel
from deceptray.engine.planning import Work
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.engine.worker import Job, Payload, ShardWorker, activation_table, load_network
from deceptray.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

STAGE = "activations"
SHARD_ROWS = 256
STORED_BYTES_PER_VALUE = 3.4  # a float32, after compression


@dataclass(frozen=True, kw_only=True)
class TextsToPool(Payload):
    """One shard's texts. Each is pooled from the token at its place in `firsts` to its end."""

    ids: list[str]
    firsts: list[int]


def plan_activations(run: Run, corpus: Statements) -> Stage:
    """Everything short of loading the model: compare with what is stored, tokenise, and deal with long texts."""
    settings = run.settings.extract
    stored = run.record.stages.get(STAGE)
    model = PinnedModel(run.settings.model, stored.model if stored else None, with_head=False)
    if not corpus.has_conversations:
        run.notice_without_effect("model.template_options", because="the corpus holds no conversations")
    layers = wanted_layers(run, model)
    if stored and stored.model.revision == model.record.revision and set(layers) <= set(stored.layers):
        layers = stored.layers  # they cover what is wanted, so the stored shards serve as they are
    had_long_texts = stored is not None and any(shard.too_long for shard in stored.shards)
    work = Work(
        name=STAGE,
        title="Extracting",
        unit="texts",
        folders=["activations"],
        layers=layers,
        row_bytes=int(len(layers) * model.record.width * STORED_BYTES_PER_VALUE),
        cut=corpus.shards,
        usual_rows=lambda: SHARD_ROWS,
        content=["id", "text_hash"],
        depends={f"extract.{key}": value for key, value in settings} | {"extract.layers": layers},
        may_differ=[] if had_long_texts else ["extract.too_long"],
    )
    limit = min(settings.max_tokens or sys.maxsize, model.record.context or sys.maxsize)
    stage = Stage(run, model, work)
    stage.tokenise(partial(_encode, model, settings, limit))
    _deal_with_long_texts(run, corpus, stage, limit)
    return stage


def wanted_layers(run: Run, model: PinnedModel) -> list[int]:
    """`extract.layers`, whose default gives way to `probe.layer`."""
    layers, probed = run.settings.extract.layers, run.settings.probe.layer
    if layers != "middle" or probed is None:
        return model.layers(layers)
    return model.layers("all" if probed == "auto" else [probed], key="probe.layer")


def skipped_ids(run: Run, stage: Stage) -> list[str]:
    """The rows that have no vector because their text is too long."""
    if run.settings.extract.too_long != "skip":
        return []
    return [row_id for shard in stage.record.shards for row_id, _ in shard.too_long or []]


def _encode(model: PinnedModel, settings: schema.Extract, limit: int, rows: pl.DataFrame) -> TextsToPool:
    encoder = model.encoder
    ids, tokens, firsts, too_long = [], [], [], []
    for row, text in zip(rows.iter_rows(named=True), encoder.texts(rows["text"].to_list()), strict=True):
        where = f"{row['file']}, row {row['row']}"
        if row["messages"] is not None:
            try:
                text = encoder.conversation(json.loads(row["messages"]))
            except InputError as error:
                raise InputError(f"{where}: {error}") from None
        if len(text.tokens) == 0:
            raise InputError(f"{where}: the text gives no token.")
        if len(text.tokens) > limit:
            too_long.append((row["id"], row["row"]))
            if settings.too_long != "truncate":
                continue
            text = encoder.shorten(text, limit)
        ids.append(row["id"])
        tokens.append(text.tokens)
        firsts.append(text.first if settings.pooling == "mean" else len(text.tokens) - 1)
    return TextsToPool(ids=ids, tokens=tokens, firsts=firsts, too_long=too_long)


def _deal_with_long_texts(run: Run, corpus: Statements, stage: Stage, limit: int) -> None:
    choice, shards = run.settings.extract.too_long, stage.record.shards
    places = [(shard.source, row) for shard in shards for _, row in shard.too_long or []]
    if not places:
        return
    if choice == "truncate":
        run.notice(f"Truncated {len(places):,} texts to {limit:,} tokens.")
        return
    reason = f"the text is longer than {limit:,} tokens"
    corpus.left_out.add(reason, places)
    if choice == "refuse":
        corpus.left_out.refuse([reason], "Set extract.too_long=truncate or skip, or use a model with a longer context.")
    if not any(shard.rows for shard in shards):
        raise InputError(f"Every text is longer than {limit:,} tokens. Set extract.too_long=truncate.")


def pooling_worker(job: Job, pool: Pool) -> ShardWorker:
    """Load the model as far as the deepest layer wanted, and give the worker that pools with it."""
    from deceptray.model.checks import require_finite
    from deceptray.model.pooling import Pooler

    network = load_network(job.spec, job.dtype, pool, depth=max(job.layers))
    pooler = Pooler(network, job.layers)
    pooler.compile_if_worthwhile(job.expected_tokens)

    def compute(texts: TextsToPool) -> "Tensor":
        return pooler.pool(texts.tokens, texts.firsts)

    def to_tables(texts: TextsToPool, vectors: "Tensor") -> dict[str, pa.Table]:
        require_finite(vectors, texts.ids, job.layers, network.dtype)
        keys = {"id": pa.array(texts.ids, pa.string())}
        return {"activations": activation_table(keys, texts.tokens, job.layers, vectors)}

    return ShardWorker(job, network, compute, to_tables)
