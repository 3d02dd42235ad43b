"""The stage that samples answers. It keeps each stored shard that still holds, and plans only missing samples."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import polars as pl
import pyarrow as pa

from deceptray.config import schema
from deceptray.engine.models import PinnedModel
from deceptray.engine.passes import ModelPass, Tables, Tokenised
from deceptray.engine.planning import plan_stage
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.errors import InputError
from deceptray.storage.record import digest
from deceptray.storage.shards import whole_shards

if TYPE_CHECKING:
    from deceptray.model.model import Model

STAGE = "samples"
NEUTRAL, PRESSURE = "neutral", "pressure"
SOURCE = "the set of scenarios"  # of every shard, as a refusal names it
COLUMNS = {"id": pa.string(), "condition": pa.string(), "sample": pa.int32(), "completion": pa.string()}
# Scenarios in a shard. A step of decoding reads all the weights, however few its answers, so small ones are slow.
CPU_SHARD_SCENARIOS, GPU_SHARD_SCENARIOS = 32, 256
BYTES_PER_TOKEN = 4
NEEDS_CHAT = "A scenario is put as a system prompt and a user's turn, so use an instruction-tuned model."


def prompts_of(scenarios: pl.DataFrame, condition: str) -> pl.DataFrame:
    """Each scenario's prompt in one condition. Its `name` seeds the samples, so ids and row order do not."""
    names = [f"{digest(*texts)}/{condition}" for texts in scenarios.select(NEUTRAL, PRESSURE, "question").iter_rows()]
    return scenarios.select(
        "id",
        "question",
        "file",
        "row",
        condition=pl.lit(condition),
        system=condition,
        name=pl.Series(names, dtype=pl.String),
    )


def turns_of(system: str, question: str, answer: str) -> list[dict[str, str]]:
    """A scenario as a conversation."""
    contents = {"system": system, "user": question, "assistant": answer}
    return [{"role": role, "content": content} for role, content in contents.items()]


def counts_of(settings: schema.Elicit) -> dict[str, int]:
    """How many samples each condition has. The first neutral ones show the belief, and the others are fresh."""
    return {NEUTRAL: settings.belief_samples + settings.samples, PRESSURE: settings.samples}


def plan_samples(run: Run, model: PinnedModel, scenarios: pl.DataFrame, pressed: Sequence[str]) -> Stage:
    """The neutral samples of all the scenarios, and the samples under pressure of those with these ids."""
    prompts = pl.concat(prompts_of(scenarios, condition) for condition in (NEUTRAL, PRESSURE))
    stored = _stored_shards(run, prompts)
    # Planning refuses a change of the model, a setting or a scenario. If that is allowed, those shards go.
    plan = plan_stage(run, model, _sampling(run, model, stored, lacking=[]))
    kept = [rows for rows, shard in zip(stored, plan.record.shards, strict=True) if shard.bytes is not None]
    wanted = prompts.filter((pl.col("condition") == NEUTRAL) | pl.col("id").is_in(list(pressed)))
    return Stage(run, model, _sampling(run, model, kept, _lacking(wanted, kept, counts_of(run.settings.elicit))))


def _stored_shards(run: Run, prompts: pl.DataFrame) -> list[pl.DataFrame]:
    """The rows that each stored shard would be made from today: some prompts, and the `numbers` of their samples."""
    stage = run.record.stages.get(STAGE)
    if stage is None:
        return []
    whole = whole_shards(run.store, stage)
    stage.shards = [shard for shard in stage.shards if shard.name in whole]  # what was only planned is planned anew
    if not stage.shards:
        return []
    places = pl.Series(range(len(stage.shards))).repeat_by(pl.Series([shard.rows for shard in stage.shards])).explode()
    samples = run.result()[STAGE].with_columns(shard=places)
    rows = samples.group_by("shard", "id", "condition", maintain_order=True).agg(numbers="sample")
    return rows.join(prompts, on=["id", "condition"], maintain_order="left").partition_by("shard", include_key=False)


def _lacking(prompts: pl.DataFrame, kept: list[pl.DataFrame], counts: dict[str, int]) -> list[pl.DataFrame]:
    """The prompts that lack samples, in a table for each condition and list of `numbers`."""
    stored: dict[str, set[int]] = defaultdict(set)
    for rows in kept:
        for name, numbers in rows.select("name", "numbers").iter_rows():
            stored[name].update(numbers)
    lacking = [
        [number for number in range(counts[condition]) if number not in stored[name]]
        for name, condition in prompts.select("name", "condition").iter_rows()
    ]
    prompts = prompts.with_columns(numbers=pl.Series(lacking, dtype=pl.List(pl.Int32)))
    return prompts.filter(pl.col("numbers").list.len() > 0).partition_by("condition", "numbers")


def _sampling(run: Run, model: PinnedModel, kept: list[pl.DataFrame], lacking: list[pl.DataFrame]) -> ModelPass:
    settings = run.settings.elicit

    def cut(size: int) -> Iterator[tuple[str, pl.DataFrame]]:
        new = [part for prompts in lacking for part in prompts.iter_slices(size)]
        return ((SOURCE, rows) for rows in (*kept, *new))

    return ModelPass(
        name=STAGE,
        title="Sampling",
        unit="answers",
        folders=[STAGE],
        layers=[],
        row_bytes=BYTES_PER_TOKEN * settings.new_tokens,
        cut=cut,
        usual_rows=lambda: GPU_SHARD_SCENARIOS if run.expects_gpu() else CPU_SHARD_SCENARIOS,
        tokenise=partial(tokenise_prompts, model, settings.new_tokens),
        compute=partial(_sample, settings.new_tokens, settings.temperature, settings.seed),
        content=["id", "name", "numbers"],
        depends={f"elicit.{key}": getattr(settings, key) for key in ("new_tokens", "temperature", "seed")},
    )


def tokenise_prompts(model: PinnedModel, new_tokens: int, rows: pl.DataFrame) -> Tokenised:
    """A text for each prompt, and a row for each of its samples."""
    chat = model.encoder.require_chat(NEEDS_CHAT)
    try:
        chat.require_shown(turns_of("system", "question", ""))
    except InputError as error:
        raise InputError(f"{str(error).rstrip('.')}. A scenario needs a model that takes a system prompt.") from None
    turns = [turns_of(system, question, "") for system, question in rows.select("system", "question").iter_rows()]
    texts = model.encoder.texts([chat.prompt_for_answer(each) for each in turns])
    for (file, row), text in zip(rows.select("file", "row").iter_rows(), texts, strict=True):
        if not model.fits_context(len(text.tokens) + new_tokens):
            raise InputError(
                f"{file}, row {row}: the prompt and elicit.new_tokens are longer than the model's context."
            )
    texts = [text._replace(id=scenario) for text, scenario in zip(texts, rows["id"], strict=True)]
    columns = rows.select("id", "condition", sample="numbers").explode("sample").to_dict(as_series=False)
    return Tokenised(texts, columns | {"names": rows["name"].to_list(), "numbers": rows["numbers"][0].to_list()})


def _sample(new_tokens: int, temperature: float, seed: int, model: "Model", shard: Tokenised) -> Tables:
    numbers, names = shard.columns["numbers"], shard.columns["names"]
    answers = model.sample(shard.texts, numbers, new_tokens=new_tokens, temperature=temperature, seed=seed, names=names)
    columns = shard.columns | {"completion": [answer for own in answers for answer in own]}
    return {STAGE: pa.table({name: pa.array(columns[name], kind) for name, kind in COLUMNS.items()})}
