"""The log-probabilities of given tokens, from the same pass that pools vectors."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from deceptray.model import attention
from deceptray.model.batching import Batch
from deceptray.model.beginnings import sorted_by_tokens
from deceptray.model.checks import Texts
from deceptray.model.lens import BYTES_PER_LOGIT, MOST_CPU_LOGITS, MOST_GPU_LOGITS
from deceptray.model.network import Network
from deceptray.model.runner import Runner
from deceptray.model.tokens import Encoded
from deceptray.model.unembedding import Unembedding


class Prediction(NamedTuple):
    """Asks for the log-probability of each of `targets`, as the token after the one at its place in `tokens`."""

    tokens: np.ndarray
    places: np.ndarray
    targets: np.ndarray

    @classmethod
    def of_own_tokens(cls, tokens: np.ndarray, places: np.ndarray) -> "Prediction":
        """For a text's own tokens at these places. The last of them need not be read."""
        return cls(tokens[: places[-1]], places - 1, tokens[places])


def containing_texts(texts: Texts, longest: float = np.inf) -> list[int]:
    """For each text, the number of one that begins with all of it, and that no other of up to `longest` continues."""
    containing = list(range(len(texts)))
    for row, following in reversed(list(pairwise(sorted_by_tokens(containing, texts)))):
        own, other = texts[row], texts[containing[following]]
        if (len(other) <= longest or len(other) == len(own)) and np.array_equal(own, other[: len(own)]):
            containing[row] = containing[following]
    return containing


def pool_and_predict(
    runner: Runner, pooled: Sequence[Encoded], layers: Sequence[int], predictions: Sequence[Prediction]
) -> tuple[Tensor, list[np.ndarray]]:
    """The (pooled, layers, width) means, and each prediction's log-probabilities. Call it `on_device`.

    A text that another begins with is not run at all, on any architecture: its states are read from the other's.
    """
    network = runner.network
    read_layers = sorted({*layers, network.shape.blocks})
    pooler, unembed = runner.pooler(read_layers), runner.lens().unembed
    texts = [text.tokens for text in pooled] + [each.tokens for each in predictions]
    wanted = [text.places() for text in pooled] + [each.places for each in predictions]
    # In these two cases a later token changes the states of earlier ones.
    longest = 0 if network.takes_one_text else attention.rescales_beyond(network.config)
    inside: dict[int, list[int]] = defaultdict(list)
    for number, container in enumerate(containing_texts(texts, longest)):
        inside[container].append(number)
    groups = list(inside.values())
    spans = [np.unique(np.concatenate([wanted[number] for number in group])) for group in groups]

    vectors = torch.empty(len(pooled), len(layers), network.shape.width, device=network.device)
    pooled_layers = network.tensor([read_layers.index(layer) for layer in layers])
    log_probabilities = [np.empty(0, np.float32)] * len(predictions)

    def take(rows: Batch, states: Tensor) -> None:
        start, asked, asked_places = 0, [], []
        for row in rows:
            for number in groups[row]:
                places = start + np.searchsorted(spans[row], wanted[number])
                if number < len(pooled):
                    vectors[number] = states[network.tensor(places)].mean(dim=0, dtype=torch.float32)[pooled_layers]
                else:
                    asked.append(number - len(pooled))
                    asked_places.append(places)
            start += len(spans[row])
        if asked:
            targets = np.concatenate([predictions[number].targets for number in asked])
            found = _log_probabilities(network, unembed, states[:, -1], np.concatenate(asked_places), targets)
            for number, own in zip(asked, found.split([len(each) for each in asked_places]), strict=True):
                log_probabilities[number] = own.numpy()

    pooler.run_all([texts[container] for container in inside], spans, take, average=False)
    return vectors.cpu(), log_probabilities


def _log_probabilities(
    network: Network, unembed: Unembedding, states: Tensor, places: np.ndarray, targets: np.ndarray
) -> Tensor:
    """Each state is unembedded once, a few at a time, and its vocabulary is summed over in float32."""
    most_logits: float = MOST_CPU_LOGITS
    if network.device.type == "cuda":
        most_logits = min(MOST_GPU_LOGITS, network.free_bytes() / BYTES_PER_LOGIT)
    at_once = max(1, int(most_logits // network.shape.vocabulary))
    distinct, which = np.unique(places, return_inverse=True)
    found = torch.empty(len(places), device=network.device)
    for first in range(0, len(distinct), at_once):
        logits = unembed(states[network.tensor(distinct[first : first + at_once])]).float()
        own = np.flatnonzero((first <= which) & (which < first + at_once))
        rows = network.tensor(which[own] - first)
        found[network.tensor(own)] = logits[rows, network.tensor(targets[own])] - logits.logsumexp(dim=-1)[rows]
    return found.cpu()
