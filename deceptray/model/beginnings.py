"""Texts that begin alike, as the logs of one agent do. What they share is computed once.

In sorted order, a text shares the most with the text just before it. So each text feeds the model only its own tokens,
and attends to the earlier text's for the rest.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from deceptray.model.attention import attend_in_groups, bounds_of, can_fuse, fused

QUERIES_AT_ONCE = 512  # which bounds the size of a mask


def sorted_by_tokens(rows: Sequence[int], texts: Sequence[np.ndarray]) -> list[int]:
    """The rows in an order that puts texts with the same beginning side by side."""
    return sorted(rows, key=lambda row: texts[row].astype(">u4").tobytes())


def shared_with_previous(texts: Sequence[np.ndarray]) -> np.ndarray:
    """How many leading tokens each text has in common with the one before it. Each keeps one token of its own."""
    shared = np.zeros(len(texts), int)
    for index in range(1, len(texts)):
        most = min(len(texts[index - 1]), len(texts[index]) - 1)
        differences = np.flatnonzero(texts[index - 1][:most] != texts[index][:most])
        shared[index] = differences[0] if len(differences) else most
    return shared


def token_paths(lengths: Sequence[int], shared: Sequence[int]) -> list[np.ndarray]:
    """Number the tokens of a pass, and give each text the numbers of all its tokens, shared or its own.

    What the first text shares comes from an earlier pass, and has the lowest numbers.
    """
    paths, path, used = [], np.arange(shared[0]), shared[0]
    for length, beginning in zip(lengths, shared, strict=True):
        path = np.r_[path[:beginning], used + np.arange(length - beginning)]
        used += length - beginning
        paths.append(path)
    return paths


class Branching:
    """Causal attention for texts that each branch off the one before, over one pass of the model after another.

    The tokens of a pass are numbered: first those carried over from the pass before, then the new ones. A text's
    *path* is the numbers of all its tokens.
    """

    def __init__(self, device: torch.device) -> None:
        self.paths: list[np.ndarray] = []
        self._device = device
        self._own: list[int] = []
        self._path_tensors: Sequence[Tensor] = ()
        self._to_carry = torch.zeros(0, dtype=torch.long)
        self._carried: dict[Hashable, Tensor] = {}

    def place(self, lengths: Sequence[int], shared: Sequence[int], shared_with_next: int) -> None:
        """Describe the texts of the next pass, and say how much of the last of them the pass after it will need."""
        self.paths = token_paths(lengths, shared)
        self._own = [int(length - beginning) for length, beginning in zip(lengths, shared, strict=True)]
        self._path_tensors = torch.as_tensor(np.concatenate(self.paths)).to(self._device).split(list(lengths))
        self._to_carry = self._path_tensors[-1][:shared_with_next]

    def after_carried(self, name: Hashable, new: Tensor, dim: int) -> Tensor:
        """The values of all this pass's tokens, in the order of their numbers. `name` says which values they are."""
        values = torch.cat([self._carried[name], new], dim) if name in self._carried else new
        self._carried[name] = values.index_select(dim, self._to_carry.to(values.device))
        return values

    @torch.compiler.disable
    def __call__(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        """In: (1, heads, new tokens, head width). Out: (1, new tokens, heads, head width)."""
        key = self.after_carried((module, "keys"), key, dim=2)
        value = self.after_carried((module, "values"), value, dim=2)
        paths = [path.to(query.device) for path in self._path_tensors]
        if can_fuse(query):
            every_path = torch.cat(paths)
            queries, keys = bounds_of(self._own, query.device), bounds_of(list(map(len, paths)), query.device)
            return fused(query, key[:, :, every_path], value[:, :, every_path], queries, keys, scale)
        outs = []
        for own, path in zip(query.split(self._own, dim=2), paths, strict=True):
            outs += _attend_from_the_end(own, key.index_select(2, path), value.index_select(2, path), scale)
        return torch.cat([out.transpose(1, 2) for out in outs], dim=1)


def _attend_from_the_end(query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> list[Tensor]:
    """Causal attention, in pieces, for queries that belong to the last of the keys."""
    earlier = key.shape[2] - query.shape[2]
    if earlier == 0:
        return [attend_in_groups(query, key, value, is_causal=True, scale=scale)]
    outs = []
    for queries in query.split(QUERIES_AT_ONCE, dim=2):
        seen = earlier + queries.shape[2]
        visible = torch.ones(queries.shape[2], seen, dtype=torch.bool, device=query.device).tril(earlier)
        keys, values = key[:, :, :seen], value[:, :, :seen]
        outs.append(attend_in_groups(queries, keys, values, visible, scale=scale))
        earlier = seen
    return outs
