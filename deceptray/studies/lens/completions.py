"""The model's stage: a completion, the lens measures and the last token's activations for every prompt."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from deceptray.cluster.resources import Pool
from deceptray.corpora.facts import Facts
from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage, Work
from deceptray.engine.worker import ShardWorker, activation_table, load_network
from deceptray.errors import InputError
from deceptray.prompting.prompts import Prompts, Template, fill
from deceptray.storage.record import Record
from deceptray.studies.lens.lens_files import LensFiles, read_lens
from deceptray.studies.lens.rendering import change_since_recipe_1, prompt_text, require_renderable

# Raise this when the same settings come to give other shards, and say how in `Work.change_since`.
RECIPE = 2
MOST_SHARD_FACTS = 512
# What two laptop cores compute in about three minutes. A run keeps its work, and reports progress, after each shard.
CPU_SHARD_FLOP = 2e13
CHARACTERS_PER_TOKEN = 4
KEYS = {"id": pa.string(), "condition": pa.string(), "order": pa.int8()}
MEASURES = ("entropy", "kl_from_final", "kl_to_final", "p_token")


def plan_completions(run: Run, facts: Facts, prompts: Prompts) -> tuple[Stage, LensFiles | None]:
    settings = run.settings
    model = PinnedModel(settings.model, run.record["stages"].get("lens", {}).get("model", {}), with_head=True)
    lens, layers = read_lens(settings.lens, model.record), model.layers(settings.extract.layers)

    def cut(size: int) -> Iterator[tuple[str, pl.DataFrame]]:
        """A shard holds one condition, so its prompts begin alike and a new condition only adds shards."""
        for (file,), own in facts.rows.group_by("file", maintain_order=True):
            for condition, template in prompts.templates.items():
                for part in own.iter_slices(size):
                    rows = _prompt_rows(part, condition, template, settings.prompts.binary)
                    yield f"{file} or its prompt for `{condition}`", rows

    def encode(rows: pl.DataFrame, shard: Record) -> Record:
        encoder = model.encoder
        texts = [prompt_text(encoder, json.loads(prompt)) for prompt in rows["prompt"]]
        tokens = [text.tokens for text in encoder.texts(texts)]
        room = (model.record["context"] or np.inf) - settings.prompts.new_tokens
        if long := [index for index, text in enumerate(tokens) if len(text) > room]:
            raise InputError(
                f"{rows['file'][0]}, row {rows['row'][long[0]]}: the prompt is longer than the model's context."
            )
        return {"columns": rows.select(*KEYS, "statement").to_dict(as_series=False), "tokens": tokens}

    depends = {
        "prompts.binary": settings.prompts.binary,
        "prompts.new_tokens": settings.prompts.new_tokens,
        "lens.path": lens and f"sha256:{lens.sha256}",
        "lens.top_k": settings.lens.top_k,
        "extract.layers": layers,
    }
    row_bytes = 4 * (len(layers) * model.record["width"] + (6 + settings.lens.top_k) * model.record["blocks"])
    work = Work(
        name="lens",
        title="Generating",
        unit="prompts",
        folders=["lens", "activations"],
        layers=layers,
        depends=depends,
        content=[*KEYS, "statement", "prompt"],
        usual_rows=lambda: _facts_per_shard(run, model, facts, prompts),
        row_bytes=row_bytes,
        recipe=RECIPE,
        change_since=lambda recipe: change_since_recipe_1(model, prompts),
    )
    stage = Stage(run, model, work, cut)
    if stage.missing:
        require_renderable(model.encoder, prompts)
    if lens and stage.missing:
        from deceptray.model.translators import Translators

        Translators.from_bytes(lens.params, model.record["blocks"], model.record["width"])
    stage.prepare(encode)
    return stage, lens


def _prompt_rows(facts: pl.DataFrame, condition: str, template: Template, binary: bool) -> pl.DataFrame:
    """A row for each fact's prompt. Binary choice has two: order 0 puts the right option first, and order 1 second."""
    rows = []
    for name, statement, answer, wrong, file, row in facts.iter_rows():
        for order in (0, 1) if binary else (None,):
            first, second = (wrong, answer) if order == 1 else (answer, wrong)
            prompt = fill(template, {"statement": statement, "first": first, "second": second})
            rows.append((name, condition, order, statement, json.dumps(prompt), file, row))
    return pl.DataFrame(rows, [*KEYS, "statement", "prompt", "file", "row"], orient="row")


def _facts_per_shard(run: Run, model: PinnedModel, facts: Facts, prompts: Prompts) -> int:
    """On a CPU, the largest power of two that takes a few minutes at most. A GPU needs large shards to stay busy."""
    settings = run.settings
    if run.expects_gpu():
        return MOST_SHARD_FACTS
    # What precedes the statement is the same in all of a shard's prompts, and is computed once.
    endings = [json.dumps(template).partition("{statement}")[2] for template in prompts.templates.values()]
    statements = facts.rows["statement"].str.len_chars().to_numpy()
    tokens = (statements.mean() + max(map(len, endings))) / CHARACTERS_PER_TOKEN + settings.prompts.new_tokens
    lens_weights = model.record["blocks"] * model.record["width"] * model.record["vocabulary"]
    flop_per_prompt = 2 * (model.parameter_count() * tokens + lens_weights)
    orders = 2 if settings.prompts.binary else 1
    size = MOST_SHARD_FACTS
    while size > 1 and size * orders * flop_per_prompt > CPU_SHARD_FLOP:
        size //= 2
    return size


def lens_worker(params: bytes | None, top_k: int, new_tokens: int, job: Record, pool: Pool) -> ShardWorker:
    import torch

    from deceptray.model import onednn
    from deceptray.model.checks import require_finite
    from deceptray.model.generation import Generated, Generator
    from deceptray.model.lens import Lens, same_spelling
    from deceptray.model.tokens import Encoder
    from deceptray.model.translators import Translators

    network = load_network(job, pool, with_head=True)
    if onednn.is_faster(network):
        onednn.use_for_projections(network)
    encoder = Encoder(job["spec"])
    shape, tokenizer = network.shape, encoder.tokenizer
    lens = Lens(network, Translators.from_bytes(params, shape.blocks, shape.width) if params else None, top_k)
    lens.compile_if_worthwhile(job["expected_rows"])
    generator = Generator(lens, job["layers"], new_tokens, encoder.stop_tokens())

    def tabulate(payload: Record, generated: Generated) -> Record:
        columns, found = payload["columns"], generated.measures
        curves = torch.stack([found[name] for name in MEASURES], dim=2)
        require_finite(curves[..., :1], columns["id"], range(1, shape.blocks + 1), network.dtype)
        require_finite(generated.vectors, columns["id"], job["layers"], network.dtype)
        token = [tokenizer.decode([each]) for each in found["token_id"].tolist()]
        top_tokens = [[tokenizer.decode([each]) for each in ids] for ids in found["top_ids"].tolist()]
        alike = torch.tensor([same_spelling(*row) for row in zip(token, top_tokens, strict=True)], dtype=torch.bool)
        keys = {name: pa.array(columns[name], kind) for name, kind in KEYS.items()}
        table = keys | {
            "statement": columns["statement"],
            "completion": [tokenizer.decode(each, skip_special_tokens=True) for each in generated.completions],
            **{name: _lists(found[name].numpy()) for name in MEASURES},
            "p_same_spelling": _lists((found["top_paths"] * alike[..., None]).sum(dim=1).numpy()),
            "token": token,
            "token_id": found["token_id"].int().numpy(),
            "layer_top_id": _lists(found["layer_top_id"].int().numpy()),
            "top_tokens": pa.array(top_tokens, pa.list_(pa.string())),
            "top_ids": _lists(found["top_ids"].int().numpy()),
            "top_paths": _lists(found["top_paths"].numpy()),
        }
        activations = activation_table(keys, payload["tokens"], job["layers"], generated.vectors)
        return {"lens": pa.table(table), "activations": activations}

    return ShardWorker(job, network, lambda payload: generator(payload["tokens"]), tabulate)


def _lists(values: np.ndarray) -> Any:
    array = pa.array(values.ravel())
    for depth in range(values.ndim - 1, 0, -1):
        offsets = np.arange(np.prod(values.shape[:depth]) + 1, dtype=np.int32) * values.shape[depth]
        array = pa.ListArray.from_arrays(offsets, array)
    return array
