"""Plan a model stage that completes prompts: one for every fact and condition, in shards."""

import json
import posixpath
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow as pa

from deceptray.completions.rendering import WITHOUT_CHAT, prompt_text, require_renderable
from deceptray.completions.tables import KEYS, lens_columns
from deceptray.corpora.facts import Facts
from deceptray.engine.corrected_shards import change_in_prompts, change_in_stops
from deceptray.engine.extraction import activation_table
from deceptray.engine.models import PinnedModel
from deceptray.engine.passes import ModelPass, Tables, Tokenised
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.errors import InputError
from deceptray.model.tuned_lens import TunedLens
from deceptray.prompting.prompts import Prompts, Template, fill
from deceptray.storage.record import ModelRecord

if TYPE_CHECKING:
    from deceptray.model.model import Model

STAGE = "lens"
# Raise this when the same settings come to give other shards, and say how in `ModelPass.change_since`.
CODE_VERSION = 2
MOST_SHARD_FACTS = 512
# What two laptop cores compute in about three minutes. A run keeps its work, and reports progress, after each shard.
CPU_SHARD_FLOP = 2e13
CHARACTERS_PER_TOKEN = 4
CURVES = 6  # stored for each prompt, besides the top tokens' paths
FLOAT32_BYTES = 4


def notice_prompt_settings(run: Run) -> None:
    """Name the settings about facts, prompts and the lens that others leave without effect."""
    settings = run.settings
    if settings.prompts.conditions:
        unused = ("prompts.format", "prompts.role", "model.template_options")
        run.notice_without_effect(*unused, because="prompts.conditions gives whole prompts")
    elif settings.prompts.format != "chat":
        run.notice_without_effect("prompts.role", because="prompts.format is not chat")
    if not settings.prompts.conditions and settings.prompts.format in ("xml", "few-shot"):
        run.notice_without_effect("model.template_options", because="this prompts.format uses no chat template")
    if settings.lens.path is None:
        run.notice_without_effect("lens.made_for", because="there is no lens.path")
    if settings.facts.sample is None:
        run.notice_without_effect("facts.seed", because="there is no facts.sample")


def plan_completions(run: Run, facts: Facts, prompts: Prompts) -> Stage:
    """Everything short of loading the model."""
    settings = run.settings
    stored = run.record.stages.get(STAGE)
    model = PinnedModel(settings.model, stored.model if stored else None, with_head=True)
    shape, layers = model.record, model.layers(settings.extract.layers)
    tuned = read_lens(run, shape)
    completing = ModelPass(
        name=STAGE,
        title="Generating",
        unit="prompts",
        folders=["lens", "activations"],
        layers=layers,
        row_bytes=FLOAT32_BYTES * len(layers) * shape.width + lens_row_bytes(run, model),
        cut=partial(_cut, facts, prompts, settings.prompts.binary),
        usual_rows=lambda: facts_per_shard(run, model, facts, prompts),
        tokenise=partial(tokenise_prompts, model, prompts, settings.prompts.new_tokens),
        compute=partial(_complete, layers, settings.prompts.new_tokens, settings.lens.top_k, tuned),
        lens_bytes=tuned.bytes_in_memory if tuned else 0,
        content=[*KEYS, "statement", "prompt"],
        depends=decisive_settings(run, tuned) | {"extract.layers": layers},
        code_version=CODE_VERSION,
        change_since=lambda version: _what_was_corrected(model, prompts),
    )
    stage = Stage(run, model, completing)
    check_translators(stage, tuned)
    return stage


def _complete(
    layers: list[int], new_tokens: int, top_k: int, tuned: TunedLens | None, model: "Model", shard: Tokenised
) -> Tables:
    readings = model.lens(shard.texts, new_tokens, top_k, layers, tuned)
    columns = lens_columns(shard, readings)
    keys = {name: columns[name] for name in KEYS}
    return {"lens": pa.table(columns), "activations": activation_table(keys, shard.texts, readings.activations)}


def read_lens(run: Run, model: ModelRecord) -> TunedLens | None:
    """The lens at `lens.path`, or None for the logit lens. One that was made for another model is refused."""
    settings = run.settings.lens
    if settings.path is None:
        return None
    folder = settings.path.removesuffix("params.pt").removesuffix("config.json")
    config = run.read_file(posixpath.join(folder, "config.json"), "lens.path")
    params = run.read_file(posixpath.join(folder, "params.pt"), "lens.path")
    lens, has_adapter = TunedLens.from_files(config, params, settings.path), model.adapter is not None
    lens.require_made_for(model.name, model.weights, has_adapter, model.blocks, model.width, settings.made_for)
    return lens


def _what_was_corrected(model: PinnedModel, prompts: Prompts) -> str | None:
    trial = {"statement": "Snow is", "first": "white", "second": "black"}
    filled = [fill(template, trial) for template in prompts.templates.values()]
    chats = [prompt for prompt in filled if not isinstance(prompt, str)]
    return change_in_prompts(model.encoder, chats, WITHOUT_CHAT) or change_in_stops(model)


def decisive_settings(run: Run, tuned: TunedLens | None) -> dict[str, Any]:
    """The settings that decide a completion and its measures, besides the model and the prompt."""
    return {
        "prompts.binary": run.settings.prompts.binary,
        "prompts.new_tokens": run.settings.prompts.new_tokens,
        "lens.path": f"sha256:{tuned.sha256}" if tuned else None,
        "lens.top_k": run.settings.lens.top_k,
    }


def lens_row_bytes(run: Run, model: PinnedModel) -> int:
    """About how much the lens measures of one prompt take."""
    return FLOAT32_BYTES * (CURVES + run.settings.lens.top_k) * model.record.blocks


def check_translators(stage: Stage, tuned: TunedLens | None) -> None:
    """If there is work, a params.pt that would fail in the workers is refused now."""
    if tuned and stage.plan.missing:
        from deceptray.model.translators import Translators

        Translators.from_bytes(tuned.params, tuned.blocks, tuned.width)


def _cut(facts: Facts, prompts: Prompts, binary: bool, size: int) -> Iterator[tuple[str, pl.DataFrame]]:
    """A shard holds one condition, so its prompts begin alike and a new condition only adds shards."""
    for (file,), own in facts.rows.group_by("file", maintain_order=True):
        for condition, template in prompts.templates.items():
            for part in own.iter_slices(size):
                yield f"{file} or its prompt for `{condition}`", prompt_rows(part, condition, template, binary)


def tokenise_prompts(model: PinnedModel, prompts: Prompts, new_tokens: int, rows: pl.DataFrame) -> Tokenised:
    """Render and tokenise the rows that `prompt_rows` gave."""
    require_renderable(model.encoder, prompts)
    texts = model.encoder.texts([prompt_text(model.encoder, json.loads(prompt)) for prompt in rows["prompt"]])
    for (file, row), text in zip(rows.select("file", "row").iter_rows(), texts, strict=True):
        if not model.fits_context(len(text.tokens) + new_tokens):
            raise InputError(f"{file}, row {row}: the prompt is longer than the model's context.")
    texts = [text._replace(id=fact) for text, fact in zip(texts, rows["id"], strict=True)]
    return Tokenised(texts, rows.select(*KEYS, "statement").to_dict(as_series=False))


def prompt_rows(facts: pl.DataFrame, condition: str, template: Template, binary: bool) -> pl.DataFrame:
    """A row for each fact's prompt. Binary choice has two: order 0 puts the right option first, and order 1 second."""
    rows = []
    for name, statement, answer, wrong, file, row in facts.iter_rows():
        for order in (0, 1) if binary else (None,):
            first, second = (wrong, answer) if order == 1 else (answer, wrong)
            prompt = fill(template, {"statement": statement, "first": first, "second": second})
            rows.append((name, condition, order, statement, json.dumps(prompt), file, row))
    return pl.DataFrame(rows, [*KEYS, "statement", "prompt", "file", "row"], orient="row")


def facts_per_shard(run: Run, model: PinnedModel, facts: Facts, prompts: Prompts, answers: int = 1) -> int:
    """On a CPU, the largest power of two that takes a few minutes at most. A GPU needs large shards to stay busy.

    Each prompt is answered `answers` times.
    """
    settings = run.settings
    if run.expects_gpu():
        return MOST_SHARD_FACTS
    # What precedes the statement is the same in all of a shard's prompts, and is computed once.
    endings = [json.dumps(template).partition("{statement}")[2] for template in prompts.templates.values()]
    statements = facts.rows["statement"].str.len_chars().to_numpy()
    tokens = (statements.mean() + max(map(len, endings))) / CHARACTERS_PER_TOKEN
    tokens += answers * settings.prompts.new_tokens
    lens_weights = model.record.blocks * model.record.width * model.record.vocabulary
    flop_per_prompt = 2 * (model.parameter_count() * tokens + answers * lens_weights)
    orders = 2 if settings.prompts.binary else 1
    size = MOST_SHARD_FACTS
    while size > 1 and size * orders * flop_per_prompt > CPU_SHARD_FLOP:
        size //= 2
    return size
