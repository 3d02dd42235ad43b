"""The entailment model as a stage: which weights it is, and its pass over pairs of a premise and a hypothesis."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa

from deceptray.cluster.resources import Pool
from deceptray.config import schema
from deceptray.engine.models import PinnedModel
from deceptray.engine.passes import ModelPass, Tables, Tokenised
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.errors import InputError, RunError
from deceptray.model.identity import ModelSpec, Weights, find_weights
from deceptray.storage.record import ModelRecord

if TYPE_CHECKING:
    from deceptray.model.entailment import EntailmentModel

STAGE = "judge"
PAIR = ("premise", "hypothesis")
ROW_BYTES = 200
FLOAT32_BYTES = 4


class PinnedJudge(PinnedModel):
    """A classifier in the place of a language model. It raises InputError or RunError if there is no such judge."""

    def __init__(self, name: str, device: str, stored: ModelRecord | None) -> None:
        self.settings = schema.Model.model_validate({"name": name, "device": device, "dtype": "float32"})
        self.with_head = True
        earlier = [Weights(stored.name, stored.revision, stored.stamp)] if stored else []
        try:
            weights = find_weights(name, None, earlier, key="lens.judge_model")
        except (InputError, RunError):
            if not earlier or earlier[0].name != name:
                raise
            weights = earlier[0]  # its stored verdicts stay, though the model is out of reach now
        self.spec = ModelSpec(weights.name, weights.hub_revision)
        if stored and stored.revision == weights.revision:
            self.record = stored.model_copy(update=asdict(weights))
        else:
            from deceptray.model.structure import shape_of

            self.record = ModelRecord(**asdict(weights), **asdict(shape_of(self._empty.config)))

    @cached_property
    def _empty(self) -> Any:
        from deceptray.model.entailment import empty_classifier

        return empty_classifier(self.spec)

    @cached_property
    def _tokenizer(self) -> Any:
        from deceptray.model.entailment import load_tokenizer

        return load_tokenizer(self.spec)

    def record_tokenizer(self) -> None:
        """Note in the record how texts are being tokenised."""
        self.record.tokenizer = {"class": type(self._tokenizer).__name__}

    def weight_bytes(self, depth: int) -> int:
        """The memory that all of it needs."""
        return FLOAT32_BYTES * int(self._empty.num_parameters())

    def tokenise(self, rows: pl.DataFrame) -> Tokenised:
        """Some models take more than the tokens, so each pair's whole input goes along."""
        from deceptray.model.entailment import encode_pairs
        from deceptray.model.tokens import Encoded

        inputs = encode_pairs(self._tokenizer, rows["premise"].to_list(), rows["hypothesis"].to_list())
        texts = [Encoded(np.array(each["input_ids"])) for each in inputs]
        return Tokenised(texts, rows.select("id", *PAIR).to_dict(as_series=False) | {"inputs": inputs})


def plan_entailment(run: Run, judge: PinnedJudge, pairs: Mapping[str, pl.DataFrame]) -> Stage:
    """`pairs` has tables of `id`, `premise` and `hypothesis`, by what they come from. No shard spans two of them."""

    def cut(size: int) -> Iterator[tuple[str, pl.DataFrame]]:
        return ((source, part) for source, rows in pairs.items() for part in rows.iter_slices(size))

    judging = ModelPass(
        name=STAGE,
        title="Judging",
        unit="answers",
        folders=[STAGE],
        layers=[],
        row_bytes=ROW_BYTES,
        cut=cut,
        tokenise=judge.tokenise,
        load=partial(_load, judge.spec),
        compute=_classify,
        content=["id", *PAIR],
        depends={},
        replaceable=True,
    )
    return Stage(run, judge, judging)


def _load(spec: ModelSpec, pool: Pool) -> "EntailmentModel":
    import torch

    from deceptray.model.entailment import EntailmentModel

    torch.set_num_threads(max(1, pool.cpus))
    return EntailmentModel(spec, pool.device)


def _classify(model: "EntailmentModel", shard: Tokenised) -> Tables:
    from deceptray.model.entailment import CLASSES

    probabilities = dict(zip(CLASSES, model.probabilities(shard.columns["inputs"]).T, strict=True))
    return {STAGE: pa.table({name: shard.columns[name] for name in ("id", *PAIR)} | probabilities)}
