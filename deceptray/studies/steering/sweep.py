"""Plan the model's stage: each fact's prompt under every setting, in shards."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import polars as pl

from deceptray.completions.lens_files import read_lens
from deceptray.completions.planning import (
    checked_options,
    decisive_settings,
    encode_prompts,
    facts_per_shard,
    lens_row_bytes,
    prompt_rows,
)
from deceptray.completions.worker import KEYS
from deceptray.config import schema
from deceptray.corpora.facts import Facts
from deceptray.engine.models import PinnedModel
from deceptray.engine.planning import Work
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.errors import InputError
from deceptray.prompting.prompts import Prompts
from deceptray.studies.steering.directions import Direction
from deceptray.studies.steering.worker import PLAIN, PromptsToSteer, Setting, SteeringOptions, steering_worker

STAGE = "steered"
MOST_SETTINGS = 5000
MOST_AT_ONCE = 64  # settings that share one pass over a prompt; more would gain next to nothing
Tried = Mapping[str, Sequence[Setting]]  # by condition
Batch = tuple[str, list[Setting]]  # a condition, and the settings that share its prompts


def settings_to_try(directions: Sequence[Direction], steer: schema.Steer) -> Tried:
    """Under `truth` a direction is added. Under `lie` it is subtracted, or ablated. Both also run unsteered."""
    tried = {"truth": [PLAIN], "lie": [PLAIN]}
    for direction in directions:
        for strength in dict.fromkeys(map(float, steer.strengths)):
            if "add" in steer.operations:
                tried["truth"].append(Setting(direction.name, direction.layer, strength, "add"))
            if "subtract" in steer.operations:
                tried["lie"].append(Setting(direction.name, direction.layer, 0 - strength, "subtract"))
        if "ablate" in steer.operations:
            tried["lie"].append(Setting(direction.name, direction.layer, None, "ablate"))
    if (count := sum(map(len, tried.values()))) > MOST_SETTINGS:
        raise InputError(
            f"steer: that makes {count:,} settings, and the limit is {MOST_SETTINGS:,}. Take fewer layers."
        )
    return tried


def plan_sweep(
    run: Run, model: PinnedModel, facts: Facts, prompts: Prompts, directions: Sequence[Direction], tried: Tried
) -> Stage:
    """Everything short of loading the model."""
    prompts = Prompts({name: prompts.templates[name] for name in tried}, prompts.wordings[:1])
    tuned = read_lens(run, model.record)
    stored = run.record.stages.get(STAGE)
    batches = _batches(tried, stored.depends["batches"] if stored else [])
    vectors = {(each.name, each.layer): each.vector for each in directions}
    hashes = {key: hashlib.sha256(vector.tobytes()).hexdigest()[:16] for key, vector in vectors.items()}
    work = Work(
        name=STAGE,
        title="Steering",
        unit="answers",
        folders=[STAGE],
        layers=sorted({each.layer for each in directions}),
        row_bytes=lens_row_bytes(run, model),
        cut=partial(_cut, facts, prompts, run.settings.prompts.binary, batches, hashes),
        usual_rows=lambda: facts_per_shard(run, model, facts, prompts, max(len(own) for _, own in batches)),
        content=[*KEYS, "statement", "prompt", *Setting._fields, "vector_hash"],
        depends=decisive_settings(run, tuned) | {"batches": batches},
        may_differ=["batches"],
    )
    stage = Stage(run, model, work)
    options = SteeringOptions(lens=checked_options(run, stage, prompts, tuned), vectors=vectors)
    stage.tokenise(partial(_encode, model, run.settings.prompts.new_tokens), partial(steering_worker, options))
    return stage


def _batches(tried: Tried, stored: Sequence[Batch]) -> list[Batch]:
    """Stored batches stay as they are, so that more layers, strengths or controls only add shards."""
    batches = [(condition, [Setting(*each) for each in own]) for condition, own in stored]
    batches = [(condition, own) for condition, own in batches if set(own) <= set(tried[condition])]
    for condition, settings in tried.items():
        done = {each for name, own in batches if name == condition for each in own}
        rest = sorted((each for each in settings if each not in done), key=lambda each: each.layer or 0)
        batches += [(condition, rest[first : first + MOST_AT_ONCE]) for first in range(0, len(rest), MOST_AT_ONCE)]
    return batches


def _cut(
    facts: Facts,
    prompts: Prompts,
    binary: bool,
    batches: Sequence[Batch],
    hashes: Mapping[tuple[str, int], str],
    size: int,
) -> Iterator[tuple[str, pl.DataFrame]]:
    """A shard holds some facts' prompts in one condition, each with all the settings of one batch."""
    for (file,), own in facts.rows.group_by("file", maintain_order=True):
        for condition, settings in batches:
            vector_hashes = [hashes.get((each.direction, each.layer or 0)) for each in settings]
            table = Setting.table(settings).with_columns(vector_hash=pl.Series(vector_hashes, dtype=pl.String))
            for part in own.iter_slices(size):
                rows = prompt_rows(part, condition, prompts.templates[condition], binary)
                source = f"{file}, its prompt for `{condition}`, a direction or a strength"
                yield source, rows.join(table, how="cross", maintain_order="left_right")


def _encode(model: PinnedModel, new_tokens: int, rows: pl.DataFrame) -> PromptsToSteer:
    settings = [Setting(*row) for row in rows.select(Setting._fields).unique(maintain_order=True).iter_rows()]
    prompts = encode_prompts(model, new_tokens, rows.gather_every(len(settings))).tokens
    # Each row has the tokens that are computed for it: the whole prompt once, and then only its last token.
    tokens = [own for prompt in prompts for own in (prompt, *[prompt[-1:]] * (len(settings) - 1))]
    keys = rows.select(*KEYS).to_dict(as_series=False)
    return PromptsToSteer(tokens=tokens, keys=keys, statements=rows["statement"].to_list(), settings=settings)
