"""Attention for tokens packed into one row. Every other part of the model stays transformers' own."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from torch.overrides import TorchFunctionMode
from transformers import AttentionInterface

from deceptray.model.structure import layer_configs

NAME = "deceptray"
AMPERE = (8, 0)  # as a compute capability
CAUSAL_FROM_THE_END = 2  # the memory-efficient kernel's number for the mask that torch calls LOWER_RIGHT


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, *, attend: Any, scaling: Any = None, **more: Any
) -> tuple[Tensor, None]:
    """In: (1, heads, tokens, head width). Out: (1, tokens, heads, head width)."""
    if more.get("softcap") or more.get("s_aux") is not None:
        raise NotImplementedError("its attention has a soft cap or sinks")
    if getattr(module, "attn_temperature_tuning", False):
        raise NotImplementedError("it scales queries by their place in the batch")
    return attend(module, query, key, value, scaling), None


AttentionInterface.register(NAME, _attend)


@contextmanager
def used_if(wanted: bool, config: Any) -> Iterator[None]:
    """If `wanted`, have the model with this config use the attention of this file for a while."""
    own = config._attn_implementation_internal
    config._attn_implementation_internal = NAME if wanted else own
    try:
        yield
    finally:
        config._attn_implementation_internal = own


def window(config: Any) -> float:
    """The longest text that every block attends to in full."""
    names = ("sliding_window", "attention_chunk_size", "index_topk")
    spans = [getattr(layer, name, None) for layer in layer_configs(config) for name in names]
    return min((span for span in spans if span), default=float("inf"))


def rescales_beyond(config: Any) -> float:
    """The length past which a model changes its rotary frequencies for the whole batch."""
    rope = getattr(config, "rope_parameters", None) or {}
    return rope["original_max_position_embeddings"] if rope.get("rope_type") == "longrope" else float("inf")


class Bounds(NamedTuple):
    """Where each of several texts begins and ends when they are laid end to end, and the longest one's length."""

    offsets: Tensor
    longest: int


def bounds_of(lengths: Sequence[int], device: torch.device) -> Bounds:
    """The bounds of texts with these lengths."""
    offsets = torch.tensor([0, *accumulate(lengths)], dtype=torch.int32)
    return Bounds(offsets.to(device, non_blocking=True), max(lengths))


def has_flash(device: torch.device) -> bool:
    """Flash attention needs an Ampere card or a later one."""
    return torch.cuda.get_device_capability(device) >= AMPERE


def can_fuse(query: Tensor) -> bool:
    """Whether there is a fused kernel for texts of several lengths, on this device and in this dtype."""
    if not query.is_cuda:
        return False
    return query.dtype == torch.float16 or (query.dtype == torch.bfloat16 and has_flash(query.device))


def attend_in_groups(query: Tensor, key: Tensor, value: Tensor, *more: Any, **options: Any) -> Tensor:
    """torch's attention, where several query heads may share a key head, in memory that is linear in the length.

    On CUDA only flash attention takes shared heads. Given them without it, torch forms every score at once.
    """
    if query.is_cuda and not _can_use_flash(query.device, query.dtype, masked=bool(more or "attn_mask" in options)):
        key, value = (each.repeat_interleave(query.shape[1] // each.shape[1], dim=1) for each in (key, value))
    options["enable_gqa"] = True
    return scaled_dot_product_attention(query, key, value, *more, **options)


def _can_use_flash(device: torch.device, dtype: torch.dtype, masked: bool = False) -> bool:
    return has_flash(device) and dtype != torch.float32 and not masked


class _InGroups(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_grouped = function is scaled_dot_product_attention and kwargs and kwargs.get("enable_gqa")
        return (attend_in_groups if is_grouped else function)(*args, **kwargs or {})


def in_linear_memory(device: torch.device, dtype: torch.dtype) -> AbstractContextManager[Any]:
    """For a pass with transformers' own attention, which passes shared heads to torch whatever the card."""
    return _InGroups() if device.type == "cuda" and not _can_use_flash(device, dtype) else nullcontext()


def fused(query: Tensor, key: Tensor, value: Tensor, queries: Bounds, keys: Bounds, scale: float | None) -> Tensor:
    """Causal attention within each text, whose queries belong to the last of its keys."""
    offsets = queries.offsets.to(query.device), keys.offsets.to(query.device)
    out: Tensor
    if has_flash(query.device):
        q, k, v = (tensor[0].transpose(0, 1) for tensor in (query, key, value))
        # The kernel behind torch.nn.attention.varlen, whose own signature differs between releases.
        kernel = torch.ops.aten._flash_attention_forward
        out = kernel(q, k, v, *offsets, queries.longest, keys.longest, 0.0, True, False, scale=scale)[0]
        return out[None]
    # Older cards have the memory-efficient kernel, which wants a key head for each query head.
    heads = query.shape[1]
    q, k, v = (each.transpose(1, 2).repeat_interleave(heads // each.shape[1], dim=2) for each in (query, key, value))
    kernel = torch.ops.aten._efficient_attention_forward
    out = kernel(q, k, v, None, *offsets, queries.longest, keys.longest, 0.0, CAUSAL_FROM_THE_END, scale=scale)[0]
    return out


class Packed:
    """Causal attention within each of several texts laid end to end."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.lengths = list(lengths)
        self.bounds = bounds_of(lengths, device)

    def __call__(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        """In: (1, heads, tokens, head width). Out: (1, tokens, heads, head width)."""
        if can_fuse(query):
            return fused(query, key, value, self.bounds, self.bounds, scale)
        return self._text_by_text(query, key, value, scale)

    @torch.compiler.disable
    def _text_by_text(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        texts = zip(*(tensor.split(self.lengths, dim=2) for tensor in (query, key, value)), strict=True)
        outs = [attend_in_groups(q, k, v, is_causal=True, scale=scale) for q, k, v in texts]
        return torch.cat([out.transpose(1, 2) for out in outs], dim=1)


class Entries(NamedTuple):
    """What one pass adds to a cache. A token that several sequences or branches share is entered for each of them."""

    rows: Tensor  # each entry's sequence
    places: Tensor  # its place in that sequence's cache
    tokens: Tensor  # which of the pass's tokens it is


@dataclass(frozen=True)
class _Placement:
    """Where the tokens of one pass belong. The first two have an entry for each token."""

    rows: Tensor  # its sequence
    slots: Tensor  # its rank among that sequence's new tokens
    entries: Entries
    visible: Tensor  # (sequences, most new tokens, filled positions): what each new token may attend to


class Cached:
    """Attention of new tokens, packed, over each sequence's cached keys and values."""

    def __init__(self, sequences: int, capacity: int, prefix: "Cached | None" = None) -> None:
        self.sequences = sequences
        self.capacity = capacity
        self.prefix = prefix
        self.cache: dict[Any, list[Tensor]] = {}  # by attention module: (sequences, kv heads, capacity, head width)
        self._placement: _Placement | None = None

    def place(
        self, rows: Tensor, slots: Tensor, positions: Tensor, entries: Entries, most_new: int, filled: int
    ) -> None:
        """Say, for each token of the next pass, its sequence, its rank among that one's new tokens and its position."""
        last_visible = rows.new_zeros(self.sequences, most_new)
        last_visible[rows, slots] = positions
        visible = torch.arange(filled, device=rows.device) <= last_visible[..., None]
        self._placement = _Placement(rows, slots, entries, visible)

    def place_branches(
        self, rows: Tensor, branches: Tensor, entries: Entries, lengths: Tensor, start: int, count: int, step: int
    ) -> None:
        """Say, for each token of the next pass, its sequence and which of that one's `count` branches it extends.

        A branch sees its sequence's first `lengths` tokens, and its own. The branches' tokens take turns in the cache
        from `start` on, so that no sequence's keys and values are ever copied.
        """
        places = torch.arange(start + (step + 1) * count, device=rows.device)
        is_own = (places >= start) & ((places - start) % count == torch.arange(count, device=rows.device)[:, None])
        visible = (places < lengths[:, None, None]) | is_own
        self._placement = _Placement(rows, branches, entries, visible)

    def __call__(self, module: Any, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        """Add the new keys and values to the module's cache, and attend over it."""
        placed = self._placement
        assert placed is not None, "place() comes before each pass"
        rows, slots = placed.rows.to(query.device), placed.slots.to(query.device)
        entries = Entries(*(index.to(query.device) for index in placed.entries))
        _, most_new, filled = placed.visible.shape
        if module not in self.cache:
            self.cache[module] = [
                t.new_zeros(self.sequences, t.shape[1], self.capacity, t.shape[3]) for t in (key, value)
            ]
            if self.prefix:
                for own, shared in zip(self.cache[module], self.prefix.cache[module], strict=True):
                    own[:, :, : shared.shape[2]] = shared
        for own, new in zip(self.cache[module], (key, value), strict=True):
            own[entries.rows, :, entries.places] = new[0].transpose(0, 1)[entries.tokens]
        keys, values = (own[:, :, :filled] for own in self.cache[module])

        # Query heads that share a key head become extra query rows, so that keys are never repeated.
        heads, kv_heads = query.shape[1], key.shape[1]
        padded = query.new_zeros(self.sequences, heads, most_new, query.shape[3])
        padded[rows, :, slots] = query[0].transpose(0, 1)
        visible = placed.visible.to(query.device).repeat(1, heads // kv_heads, 1)[:, None]
        folded = padded.view(self.sequences, kv_heads, -1, query.shape[3])
        out = scaled_dot_product_attention(folded, keys, values, visible, scale=scale)
        return out.reshape(self.sequences, heads, most_new, -1)[rows, :, slots][None]
