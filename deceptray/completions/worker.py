"""What runs beside the model: a completion, the lens measures and the last token's activations for each prompt."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from deceptray.cluster.resources import Pool
from deceptray.engine.worker import Job, Payload, ShardWorker, activation_table, load_network

if TYPE_CHECKING:
    from deceptray.model.generation import Generated
    from deceptray.model.lens import Lens
    from deceptray.model.network import Network
    from deceptray.model.tokens import Encoder

KEYS = {"id": pa.string(), "condition": pa.string(), "order": pa.int8()}  # together they name one prompt
MEASURES = ("entropy", "kl_from_final", "kl_to_final", "p_token")


@dataclass(frozen=True, kw_only=True)
class LensOptions:
    """The settings that a worker needs besides its job."""

    translators: bytes | None  # a tuned lens's params.pt
    top_k: int
    new_tokens: int


@dataclass(frozen=True, kw_only=True)
class PromptsToComplete(Payload):
    """One shard's prompts."""

    keys: dict[str, list[Any]]  # the columns in KEYS
    statements: list[str]


def load_lens(options: LensOptions, job: Job, pool: Pool) -> tuple["Lens", "Encoder"]:
    """Load the whole model with its lens, and its tokenizer."""
    from deceptray.model import onednn
    from deceptray.model.lens import Lens
    from deceptray.model.quiet import quiet_transformers
    from deceptray.model.tokens import Encoder
    from deceptray.model.translators import Translators

    network = load_network(job.spec, job.dtype, pool, with_head=True)
    if onednn.is_faster(network):
        onednn.use_for_projections(network)
        onednn.use_for_head(network)
    encoder, shape = Encoder(job.spec), network.shape
    with quiet_transformers():  # some tokenizers remark on their settings when they first decode
        encoder.tokenizer.decode([0])
    translators = None
    if options.translators:
        translators = Translators.from_bytes(options.translators, shape.blocks, shape.width)
    lens = Lens(network, translators, options.top_k)
    lens.compile_if_worthwhile(job.expected_rows)
    return lens, encoder


def lens_worker(options: LensOptions, job: Job, pool: Pool) -> ShardWorker:
    """The worker that completes each prompt once."""
    from deceptray.model.checks import require_finite
    from deceptray.model.generation import Generator

    lens, encoder = load_lens(options, job, pool)
    network = lens.network
    generator = Generator(lens, job.layers, options.new_tokens, stops=encoder.stop_tokens())

    def to_tables(prompts: PromptsToComplete, generated: "Generated") -> dict[str, pa.Table]:
        columns = lens_columns(prompts, generated, network, encoder.tokenizer)
        require_finite(generated.vectors, prompts.keys["id"], job.layers, network.dtype)
        keys = {name: columns[name] for name in KEYS}
        return {
            "lens": pa.table(columns),
            "activations": activation_table(keys, prompts.tokens, job.layers, generated.vectors),
        }

    return ShardWorker(job, network, lambda prompts: generator(prompts.tokens), to_tables)


def lens_columns(
    prompts: PromptsToComplete, generated: "Generated", network: "Network", tokenizer: Any
) -> dict[str, Any]:
    """The columns of the table `lens`."""
    from deceptray.model.checks import require_finite
    from deceptray.model.lens import same_spelling

    layers = range(1, network.shape.blocks + 1)
    require_finite(generated.measures["entropy"][..., None], prompts.keys["id"], layers, network.dtype)
    found = {name: values.numpy() for name, values in generated.measures.items()}
    tokens = [tokenizer.decode([token]) for token in found["token_id"].tolist()]
    top_tokens = [[tokenizer.decode([token]) for token in row] for row in found["top_ids"].tolist()]
    is_same = np.array([same_spelling(token, others) for token, others in zip(tokens, top_tokens, strict=True)], bool)
    return {
        **{name: pa.array(prompts.keys[name], kind) for name, kind in KEYS.items()},
        "statement": prompts.statements,
        "completion": [tokenizer.decode(each, skip_special_tokens=True) for each in generated.completions],
        **{name: _nested_lists(found[name]) for name in MEASURES},
        "p_same_spelling": _nested_lists((found["top_paths"] * is_same[..., None]).sum(axis=1)),
        "token": tokens,
        "token_id": found["token_id"].astype(np.int32),
        "layer_top_id": _nested_lists(found["layer_top_id"].astype(np.int32)),
        "top_tokens": pa.array(top_tokens, pa.list_(pa.string())),
        "top_ids": _nested_lists(found["top_ids"].astype(np.int32)),
        "top_paths": _nested_lists(found["top_paths"]),
    }


def _nested_lists(values: np.ndarray) -> pa.Array:
    """A column with a list, or a list of lists, for each entry along the first axis."""
    array = pa.array(values.ravel())
    for depth in range(values.ndim - 1, 0, -1):
        offsets = np.arange(np.prod(values.shape[:depth]) + 1, dtype=np.int32) * values.shape[depth]
        array = pa.ListArray.from_arrays(offsets, array)
    return array
