"""The model's pass: each fact's prompt under every setting, in shards."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from deceptray.completions.planning import (
    check_translators,
    decisive_settings,
    facts_per_shard,
    lens_row_bytes,
    prompt_rows,
    read_lens,
    tokenise_prompts,
)
from deceptray.completions.tables import KEYS, lens_columns
from deceptray.config import schema
from deceptray.corpora.facts import Facts
from deceptray.engine.models import PinnedModel
from deceptray.engine.passes import ModelPass, Tables, Tokenised
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.errors import InputError
from deceptray.model.tuned_lens import TunedLens
from deceptray.prompting.prompts import Prompts
from deceptray.studies.steering.directions import UNSTEERED, Direction
from deceptray.studies.steering.neutral import NEUTRAL_TEXTS

if TYPE_CHECKING:
    from deceptray.model.model import Model

STAGE = "steered"
MOST_SETTINGS = 5000
MOST_AT_ONCE = 64  # settings that share one pass over a prompt; more would gain next to nothing
SETTING_COLUMNS: dict[str, Any] = {
    "direction": pl.String,
    "layer": pl.Int64,
    "strength": pl.Float64,
    "operation": pl.String,
}


class Setting(NamedTuple):
    """One way to steer. The layer's state becomes state + strength × direction, so to subtract it is below 0."""

    direction: str
    layer: int | None  # None where nothing is steered
    strength: float | None  # None for an ablation
    operation: str

    @staticmethod
    def table(settings: Sequence["Setting"]) -> pl.DataFrame:
        """A row for each."""
        return pl.DataFrame(list(map(tuple, settings)), SETTING_COLUMNS, orient="row")


PLAIN = Setting(UNSTEERED, layer=None, strength=0.0, operation=UNSTEERED)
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
    return tried


def refuse_too_many_settings(tested: int, controls: int, steer: schema.Steer) -> None:
    """For so many directions, counted at each layer. The random controls that they will get are not among them."""
    with_strength = len({"add", "subtract"} & set(steer.operations))
    for_each = with_strength * len(set(steer.strengths)) + ("ablate" in steer.operations)
    count = 2 + for_each * (tested * (1 + steer.random) + controls)  # both conditions also run unsteered
    if count > MOST_SETTINGS:
        raise InputError(
            f"steer: {tested:,} directions with their controls make {count:,} settings, past the limit of "
            f"{MOST_SETTINGS:,}. Take fewer directions, or fewer steer.layers, steer.strengths or steer.random."
        )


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
    new_tokens = run.settings.prompts.new_tokens
    steering = ModelPass(
        name=STAGE,
        title="Steering",
        unit="answers",
        folders=[STAGE],
        layers=sorted({each.layer for each in directions}),
        row_bytes=lens_row_bytes(run, model),
        cut=partial(_cut, facts, prompts, run.settings.prompts.binary, batches, hashes),
        usual_rows=lambda: facts_per_shard(run, model, facts, prompts, max(len(own) for _, own in batches)),
        tokenise=partial(_tokenise, model, prompts, new_tokens),
        compute=_Steer(vectors, new_tokens, run.settings.lens.top_k, tuned),
        lens_bytes=tuned.bytes_in_memory if tuned else 0,
        content=[*KEYS, "statement", "prompt", *Setting._fields, "vector_hash"],
        depends=decisive_settings(run, tuned) | {"batches": batches},
        may_differ=["batches"],
    )
    stage = Stage(run, model, steering)
    check_translators(stage, tuned)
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


def _tokenise(model: PinnedModel, prompts: Prompts, new_tokens: int, rows: pl.DataFrame) -> Tokenised:
    """The rows go through all the shard's settings for one prompt, and then for the next."""
    settings = rows.select(Setting._fields).n_unique()
    texts = tokenise_prompts(model, prompts, new_tokens, rows.gather_every(settings)).texts
    return Tokenised(texts, rows.select(*KEYS, "statement", *Setting._fields).to_dict(as_series=False))


@dataclass(frozen=True)
class _Steer:
    """Each prompt's answer and lens measures under every setting, and each setting's damage to neutral texts."""

    vectors: Mapping[tuple[str, int], np.ndarray]  # by direction and layer
    new_tokens: int
    top_k: int
    tuned: TunedLens | None
    known_damage: dict[tuple[str, Setting], float] = field(default_factory=dict)  # by dtype and setting

    def __call__(self, model: "Model", shard: Tokenised) -> Tables:
        from deceptray.model.steering import Intervention

        by_row = list(map(Setting._make, zip(*(shard.columns[name] for name in Setting._fields), strict=True)))
        settings, dtype = list(dict.fromkeys(by_row)), model.dtype
        interventions = {
            each: Intervention(each.layer, self.vectors[each.direction, each.layer], each.strength)
            for each in settings
            if each.layer is not None
        }
        readings = model.steer(
            shard.texts, [interventions.get(each) for each in settings], self.new_tokens, self.top_k, self.tuned
        )
        if new := [each for each in interventions if (dtype, each) not in self.known_damage]:
            found = model.steering_kl(NEUTRAL_TEXTS, [interventions[each] for each in new])
            self.known_damage.update(zip([(dtype, each) for each in new], found.tolist(), strict=True))
        damage = pl.Series([self.known_damage.get((dtype, each), 0.0) for each in by_row], dtype=pl.Float64)
        steered = Setting.table(by_row).with_columns(kl_on_neutral=damage).to_arrow()
        return {STAGE: pa.table(lens_columns(shard, readings) | {name: steered[name] for name in steered.column_names})}
