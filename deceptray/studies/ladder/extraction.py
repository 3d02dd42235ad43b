"""Pooled activations for every row of a corpus."""

import json
from typing import Any

import polars as pl
import pyarrow as pa

from deceptray.cluster.resources import Pool
from deceptray.config import Settings
from deceptray.corpora.statements import Statements
from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage, Work
from deceptray.engine.worker import ShardWorker, activation_table, load_network
from deceptray.errors import InputError
from deceptray.progress import say
from deceptray.storage.record import Record
from deceptray.storage.results import Result

SHARD_ROWS = 256


def run_extract(settings: Settings, dry_run: bool) -> Result | pl.DataFrame:
    with Run(settings, "ladder") as run:
        corpus = Statements(settings.corpus, labelled=False)
        run.describe_input(corpus)
        stage = plan_activations(run, corpus)
        run.note_left_out(corpus.left_out)
        if dry_run:
            return pl.DataFrame([stage.estimate()])
        if "analysis" in run.record and not stage.is_replanned:
            run.keep_description()  # a finished ladder stays as it describes itself
        stage.complete(pooling_worker)
        if not stage.missing:
            say("Nothing is missing.")
        if "analysis" not in run.record:
            is_kept = ~pl.col("id").is_in(skipped_ids(run, stage))
            run.write_rows(batch.drop("text", "messages").filter(is_kept) for batch in corpus.batches())
            run.save()
        return run.result()


def plan_activations(run: Run, corpus: Statements) -> Stage:
    """Everything short of loading the model: compare with what is stored, tokenise, and deal with long texts."""
    settings = run.settings.extract
    stored = run.record["stages"].get("activations", {})
    model = PinnedModel(run.settings.model, stored.get("model", {}), with_head=False)
    layers = wanted_layers(run, model)
    if set(layers) <= set(stored.get("layers", ())) and stored["model"]["revision"] == model.record["revision"]:
        layers = stored["layers"]
    was_cut = any("too_long" in shard for shard in stored.get("shards", ()))
    limit = min(filter(None, [settings.max_tokens, model.record["context"], 2**31]))
    work = Work(
        name="activations",
        title="Extracting",
        unit="texts",
        folders=["activations"],
        layers=layers,
        depends={f"extract.{key}": value for key, value in settings} | {"extract.layers": layers},
        content=["id", "text_hash"],
        usual_rows=lambda: SHARD_ROWS,
        row_bytes=int(len(layers) * model.record["width"] * 4 * 0.85),
        may_differ=() if was_cut else ["extract.too_long"],
    )
    stage = Stage(run, model, work, corpus.shards)

    def encode(rows: pl.DataFrame, shard: Record) -> Record:
        encoder = model.encoder
        texts = encoder.texts(rows["text"].to_list())
        for index in rows["messages"].is_not_null().arg_true():
            try:
                texts[index] = encoder.conversation(json.loads(rows["messages"][index]))
            except InputError as error:
                raise InputError(f"{rows['file'][index]}, row {rows['row'][index]}: {error}") from None
        if empty := [index for index, text in enumerate(texts) if not len(text.tokens)]:
            raise InputError(f"{rows['file'][empty[0]]}, row {rows['row'][empty[0]]}: the text gives no token.")
        if long := [index for index, text in enumerate(texts) if len(text.tokens) > limit]:
            shard["too_long"] = rows[long].select("id", "row").rows()
        kept = [index for index in range(len(rows)) if settings.too_long == "truncate" or index not in long]
        texts = [encoder.shorten(texts[index], limit) if index in long else texts[index] for index in kept]
        return {
            "ids": rows["id"].gather(kept).to_list(),
            "tokens": [text.tokens for text in texts],
            "firsts": [text.first if settings.pooling == "mean" else len(text.tokens) - 1 for text in texts],
        }

    stage.prepare(encode)
    long = [(shard["source"], row) for shard in stage.record["shards"] for _, row in shard.get("too_long", ())]
    reason = f"the text is longer than {limit:,} tokens"
    if settings.too_long != "truncate":
        corpus.left_out.add(reason, long)
    elif long:
        run.notice(f"Truncated {len(long):,} texts to {limit:,} tokens.")
    if settings.too_long == "refuse":
        corpus.left_out.refuse([reason], "Set extract.too_long=truncate or skip, or use a model with a longer context.")
    if not any(shard["rows"] for shard in stage.record["shards"]):
        raise InputError(f"Every text is longer than {limit:,} tokens. Set extract.too_long=truncate.")
    return stage


def wanted_layers(run: Run, model: PinnedModel) -> list[int]:
    """`extract.layers`, whose default gives way to `probe.layer`."""
    extract, layer = run.settings.extract, run.settings.probe.layer
    if extract.layers != "middle" or layer is None:
        return model.layers(extract.layers)
    return model.layers("all" if layer == "auto" else [layer], "probe.layer")


def skipped_ids(run: Run, stage: Stage) -> list[str]:
    if run.settings.extract.too_long != "skip":
        return []
    return [row_id for shard in stage.record["shards"] for row_id, _ in shard.get("too_long", ())]


def pooling_worker(job: Record, pool: Pool) -> ShardWorker:
    from deceptray.model.checks import require_finite
    from deceptray.model.pooling import Pooler

    layers = job["layers"]
    network = load_network(job, pool, depth=max(layers))
    pooler = Pooler(network, layers)
    pooler.compile_if_worthwhile(job["expected_tokens"])

    def tabulate(payload: Record, vectors: Any) -> Record:
        require_finite(vectors, payload["ids"], layers, network.dtype)
        ids = {"id": pa.array(payload["ids"], pa.string())}
        return {"activations": activation_table(ids, payload["tokens"], layers, vectors)}

    return ShardWorker(job, network, lambda payload: pooler.pool(payload["tokens"], payload["firsts"]), tabulate)
