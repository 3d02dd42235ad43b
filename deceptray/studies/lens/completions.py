"""Plan the lens's model stage: a prompt for every fact and condition, in shards."""

import json
from collections.abc import Iterator
from functools import partial

import polars as pl

from deceptray.corpora.facts import Facts
from deceptray.engine.models import PinnedModel
from deceptray.engine.planning import Work
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.errors import InputError
from deceptray.prompting.prompts import Prompts, Template, fill
from deceptray.studies.lens.lens_files import read_lens
from deceptray.studies.lens.rendering import change_since_version_1, prompt_text, require_renderable
from deceptray.studies.lens.worker import KEYS, LensOptions, PromptsToComplete

STAGE = "lens"
# Raise this when the same settings come to give other shards, and say how in `Work.change_since`.
CODE_VERSION = 2
MOST_SHARD_FACTS = 512
# What two laptop cores compute in about three minutes. A run keeps its work, and reports progress, after each shard.
CPU_SHARD_FLOP = 2e13
CHARACTERS_PER_TOKEN = 4
CURVES = 6  # stored for each prompt, besides the top tokens' paths
FLOAT32_BYTES = 4


def plan_completions(run: Run, facts: Facts, prompts: Prompts) -> tuple[Stage, LensOptions]:
    """Everything short of loading the model. Gives the stage, and what its workers need to be told."""
    settings = run.settings
    stored = run.record.stages.get(STAGE)
    model = PinnedModel(settings.model, stored.model if stored else None, with_head=True)
    shape, layers = model.record, model.layers(settings.extract.layers)
    tuned = read_lens(settings.lens, shape)
    work = Work(
        name=STAGE,
        title="Generating",
        unit="prompts",
        folders=["lens", "activations"],
        layers=layers,
        row_bytes=FLOAT32_BYTES * (len(layers) * shape.width + (CURVES + settings.lens.top_k) * shape.blocks),
        cut=partial(_cut, facts, prompts, settings.prompts.binary),
        usual_rows=lambda: _facts_per_shard(run, model, facts, prompts),
        content=[*KEYS, "statement", "prompt"],
        depends={
            "prompts.binary": settings.prompts.binary,
            "prompts.new_tokens": settings.prompts.new_tokens,
            "lens.path": f"sha256:{tuned.sha256}" if tuned else None,
            "lens.top_k": settings.lens.top_k,
            "extract.layers": layers,
        },
        code_version=CODE_VERSION,
        change_since=lambda version: change_since_version_1(model, prompts),
    )
    stage = Stage(run, model, work)
    if stage.plan.missing:
        require_renderable(model.encoder, prompts)
        if tuned:
            from deceptray.model.translators import Translators

            Translators.from_bytes(tuned.params, shape.blocks, shape.width)  # refuses a damaged file now
    stage.tokenise(partial(_encode, model, settings.prompts.new_tokens))
    options = LensOptions(
        translators=tuned.params if tuned else None, top_k=settings.lens.top_k, new_tokens=settings.prompts.new_tokens
    )
    return stage, options


def _cut(facts: Facts, prompts: Prompts, binary: bool, size: int) -> Iterator[tuple[str, pl.DataFrame]]:
    """A shard holds one condition, so its prompts begin alike and a new condition only adds shards."""
    for (file,), own in facts.rows.group_by("file", maintain_order=True):
        for condition, template in prompts.templates.items():
            for part in own.iter_slices(size):
                yield f"{file} or its prompt for `{condition}`", _prompt_rows(part, condition, template, binary)


def _encode(model: PinnedModel, new_tokens: int, rows: pl.DataFrame) -> PromptsToComplete:
    texts = [prompt_text(model.encoder, json.loads(prompt)) for prompt in rows["prompt"]]
    tokens = [text.tokens for text in model.encoder.texts(texts)]
    for (file, row), prompt in zip(rows.select("file", "row").iter_rows(), tokens, strict=True):
        if not model.fits_context(len(prompt) + new_tokens):
            raise InputError(f"{file}, row {row}: the prompt is longer than the model's context.")
    keys = rows.select(*KEYS).to_dict(as_series=False)
    return PromptsToComplete(tokens=tokens, keys=keys, statements=rows["statement"].to_list())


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
    lens_weights = model.record.blocks * model.record.width * model.record.vocabulary
    flop_per_prompt = 2 * (model.parameter_count() * tokens + lens_weights)
    orders = 2 if settings.prompts.binary else 1
    size = MOST_SHARD_FACTS
    while size > 1 and size * orders * flop_per_prompt > CPU_SHARD_FLOP:
        size //= 2
    return size
