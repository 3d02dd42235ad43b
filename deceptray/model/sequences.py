"""A batch of prompts that is being decoded, with the keys and values of all that the model has read of each."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from deceptray.model import attention
from deceptray.model.beginnings import shared_with_previous, sorted_by_tokens, token_paths
from deceptray.model.checks import Texts
from deceptray.model.network import Network

MOST_TOKENS_AT_ONCE = 512  # of one sequence, so that the mask of a pass is linear in its length


class Sequences:
    """Any beginning that prompts share is computed once. That of all of them may come from `known_prefixes`."""

    def __init__(
        self, network: Network, prompts: Texts, new_tokens: int, known_prefixes: dict[bytes, attention.Cached]
    ) -> None:
        self.network = network
        shared = shared_prefix(prompts)
        key = prompts[0][:shared].astype(np.int64).tobytes()
        if shared and key not in known_prefixes:
            self._cache, self._lengths = attention.Cached(1, shared), np.zeros(1, int)
            self._rests = [prompts[0][:shared]]
            self.prefill([len(network.blocks)])
            known_prefixes.clear()  # only the latest is kept, which bounds the memory
            known_prefixes[key] = self._cache
        self._cache = attention.Cached(len(prompts), max(map(len, prompts)) + new_tokens, known_prefixes.get(key))
        self._lengths = np.full(len(prompts), shared)
        self._rests = [prompt[shared:] for prompt in prompts]

    def prefill(self, layers: Sequence[int]) -> Tensor:
        """Feed the rest of each prompt, and give the states at its last token: (prompts, layers, width)."""
        rests = self._rests
        order = sorted_by_tokens(range(len(rests)), rests)
        last_states: dict[int, Tensor] = {}
        for start in range(0, max(map(len, rests)), MOST_TOKENS_AT_ONCE):
            rows = [row for row in order if len(rests[row]) > start]
            so_far = [rests[row][: start + MOST_TOKENS_AT_ONCE] for row in rows]
            shared = (shared_with_previous(so_far) - start).clip(min=0)
            states = self.feed(rows, [text[start:] for text in so_far], layers, shared)
            last_states.update(zip(rows, states, strict=True))
        return torch.stack([last_states[row] for row in range(len(rests))])

    def feed(
        self,
        rows: Sequence[int] | np.ndarray,
        texts: Texts | np.ndarray,
        layers: Sequence[int],
        shared: np.ndarray | None = None,
    ) -> Tensor:
        """Extend the given sequences; returns the states at each one's last token: (rows, layers, width).

        `shared` says for how many of its tokens each sequence goes on being the same as the one before it.
        """
        tensor = self.network.tensor
        lengths = np.array([len(text) for text in texts])
        all_rows = np.repeat(rows, lengths)
        all_ranks = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        all_positions = self._lengths[all_rows] + all_ranks
        self._lengths[rows] += lengths
        if shared is None:
            slots, numbers = all_ranks, np.arange(len(all_rows))
        else:
            slots = all_ranks - np.repeat(shared, lengths)
            numbers = np.concatenate(token_paths(lengths.tolist(), shared.tolist()))
        is_computed = slots >= 0
        positions = tensor(all_positions[is_computed])
        self._cache.place(
            rows=tensor(all_rows[is_computed]),
            slots=tensor(slots[is_computed]),
            positions=positions,
            entries=attention.Entries(tensor(all_rows), tensor(all_positions), tensor(numbers)),
            most_new=int(slots.max()) + 1,
            filled=int(self._lengths.max()),
        )
        lasts = tensor(numbers[np.cumsum(lengths) - 1])
        inputs = {"input_ids": tensor(np.concatenate(texts)[None, is_computed]), "position_ids": positions[None]}
        return self.network.run(layers, lambda states: states[lasts], **inputs, attend=self._cache)

    def branch(
        self,
        rows: np.ndarray,
        branches: np.ndarray,
        count: int,
        step: int,
        tokens: np.ndarray,
        layers: Sequence[int],
        groups: np.ndarray | None = None,
    ) -> Tensor:
        """Give some of each sequence's `count` branches their token number `step`; returns those tokens' states.

        `groups` numbers the branches from 0, alike where they have had all the same tokens. Each group is then
        computed once, and has one row in the result.
        """
        tensor, start = self.network.tensor, int(self._lengths.max())
        groups = np.arange(len(rows)) if groups is None else groups
        entries = attention.Entries(tensor(rows), tensor(start + step * count + branches), tensor(groups))
        _, firsts = np.unique(groups, return_index=True)
        rows, branches, tokens = rows[firsts], branches[firsts], tokens[firsts]
        self._cache.place_branches(tensor(rows), tensor(branches), entries, tensor(self._lengths), start, count, step)
        inputs = {"input_ids": tensor(tokens[None]), "position_ids": tensor(self._lengths[rows][None] + step)}
        return self.network.run(layers, lambda states: states, **inputs, attend=self._cache)


def shared_prefix(prompts: Texts) -> int:
    """How many leading tokens all prompts share, leaving each at least one of its own."""
    most = min(map(len, prompts)) - 1
    heads = np.stack([prompt[:most] for prompt in prompts])
    return int(np.cumprod((heads == heads[0]).all(axis=0)).sum())
