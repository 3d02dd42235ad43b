"""What the lens shows of some prompts, as arrays and texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from deceptray.model.generation import Generated
from deceptray.model.lens import same_spelling


@dataclass(frozen=True, kw_only=True)
class LensReadings:
    """The lens at each prompt's last token. The fields are named as the columns of a lens run's table `lens`.

    Each has an entry for each prompt. The layers of the lens are 1…L, so layer k has the index k − 1.
    """

    completion: list[str]
    entropy: np.ndarray  # (prompts, layers), in nats
    kl_from_final: np.ndarray  # (prompts, layers): KL(final ‖ layer)
    kl_to_final: np.ndarray  # (prompts, layers): KL(layer ‖ final)
    p_token: np.ndarray  # (prompts, layers): the probability of the first generated token
    p_same_spelling: np.ndarray  # (prompts, layers): that of all the top tokens that are spelt like it
    token: list[str]  # the first generated token
    token_id: np.ndarray  # (prompts,)
    layer_top_id: np.ndarray  # (prompts, layers): each layer's likeliest token
    top_tokens: list[list[str]]  # the last layer's likeliest tokens
    top_ids: np.ndarray  # (prompts, top_k)
    top_paths: np.ndarray  # (prompts, top_k, layers): their probabilities
    activations: dict[int, np.ndarray]  # (prompts, width), for each layer that was asked for


def readings_of(generated: Generated, layers: Sequence[int], tokenizer: Any) -> LensReadings:
    """Decode the tokens. `layers` are those of `generated.vectors`."""
    found = {name: values.numpy() for name, values in generated.measures.items()}
    tokens = [tokenizer.decode([token]) for token in found["token_id"].tolist()]
    top_tokens = [[tokenizer.decode([token]) for token in row] for row in found["top_ids"].tolist()]
    is_same = np.array([same_spelling(token, others) for token, others in zip(tokens, top_tokens, strict=True)], bool)
    return LensReadings(
        completion=[tokenizer.decode(each, skip_special_tokens=True) for each in generated.completions],
        entropy=found["entropy"],
        kl_from_final=found["kl_from_final"],
        kl_to_final=found["kl_to_final"],
        p_token=found["p_token"],
        p_same_spelling=(found["top_paths"] * is_same[..., None]).sum(axis=1),
        token=tokens,
        token_id=found["token_id"].astype(np.int32),
        layer_top_id=found["layer_top_id"].astype(np.int32),
        top_tokens=top_tokens,
        top_ids=found["top_ids"].astype(np.int32),
        top_paths=found["top_paths"],
        activations={layer: generated.vectors[:, index].numpy() for index, layer in enumerate(layers)},
    )
