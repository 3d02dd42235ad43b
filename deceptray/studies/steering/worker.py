"""What runs beside the model: each prompt's answer and lens measures under every setting, and each one's damage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from deceptray.cluster.resources import Pool
from deceptray.completions.worker import LensOptions, PromptsToComplete, lens_columns, load_lens
from deceptray.engine.worker import Job, ShardWorker
from deceptray.studies.steering.directions import UNSTEERED
from deceptray.studies.steering.neutral import NEUTRAL_TEXTS

if TYPE_CHECKING:
    from deceptray.model.generation import Generated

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


@dataclass(frozen=True, kw_only=True)
class SteeringOptions:
    """What a worker needs besides its job."""

    lens: LensOptions
    vectors: Mapping[tuple[str, int], np.ndarray]  # by direction and layer


@dataclass(frozen=True, kw_only=True)
class PromptsToSteer(PromptsToComplete):
    """One shard. Its rows go through all the `settings` for one prompt, and then for the next."""

    settings: list[Setting]


def steering_worker(options: SteeringOptions, job: Job, pool: Pool) -> ShardWorker:
    """Load the whole model, and give the worker that steers it."""
    from deceptray.model.steering import Intervention, Steerer

    lens, encoder = load_lens(options.lens, job, pool)
    steerer = Steerer(lens, options.lens.new_tokens, stops=encoder.stop_tokens())
    neutral = [text.tokens for text in encoder.texts(NEUTRAL_TEXTS)]
    damage: dict[Setting, float] = {}

    def compute(shard: PromptsToSteer) -> tuple["Generated", list[float]]:
        interventions = {}
        for each in shard.settings:
            if each.layer is not None:
                vector = options.vectors[each.direction, each.layer]
                interventions[each] = Intervention(each.layer, vector, each.strength)
        if new := {setting: each for setting, each in interventions.items() if setting not in damage}:
            damage.update(zip(new, steerer.damage(neutral, list(new.values())).tolist(), strict=True))
        prompts = shard.tokens[:: len(shard.settings)]
        generated = steerer.sweep(prompts, [interventions.get(each) for each in shard.settings])
        return generated, [damage.get(each, 0.0) for each in shard.settings]

    def to_tables(shard: PromptsToSteer, computed: tuple["Generated", list[float]]) -> dict[str, pa.Table]:
        generated, damages = computed
        settings = Setting.table(shard.settings).with_columns(kl_on_neutral=pl.Series(damages, dtype=pl.Float64))
        repeated = settings[np.arange(len(shard.tokens)) % len(settings)].to_arrow()
        columns = lens_columns(shard, generated, lens.network, encoder.tokenizer)
        return {"steered": pa.table(columns | {name: repeated[name] for name in repeated.column_names})}

    return ShardWorker(job, lens.network, compute, to_tables)
