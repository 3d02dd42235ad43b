"""How much memory a model's weights take, and where each part of the model goes."""

from collections.abc import Sequence
from typing import Any

import psutil
import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from deceptray.model.quantization import Quantization
from deceptray.model.structure import find_blocks

MOST_OF_FREE_MEMORY = 0.95  # that the weights alone may fill


def free_memory(device: str, gpus: float) -> list[float]:
    """The bytes that weights may fill: one number for the CPU, or one for each card of an actor that has `gpus`."""
    if device == "cpu":
        return [MOST_OF_FREE_MEMORY * psutil.virtual_memory().available]
    cards = [torch.cuda.mem_get_info(index) for index in range(min(max(1, int(gpus)), torch.cuda.device_count()))]
    return [MOST_OF_FREE_MEMORY * min(free, total * min(1, gpus)) for free, total in cards]


def weight_sizes(model: Any, quantization: Quantization | None) -> dict[str, float]:
    """The bytes that each parameter of an empty model will take once it is loaded. A tied one counts once."""
    sizes = {}
    for name, weight in model.named_parameters():
        layer = name.rpartition(".")[0]
        is_linear = weight.ndim == 2 and isinstance(model.get_submodule(layer), nn.Linear | Conv1D)
        packed = quantization.bytes_per_weight(layer) if quantization and is_linear else None
        sizes[name] = weight.numel() * (packed or weight.element_size())
    return sizes


def spread(model: Any, sizes: dict[str, float], free: Sequence[float]) -> dict[str, int] | None:
    """A `device_map` over cards with this much free memory each, or None if the model does not fit on them.

    The embeddings and the head go on the first card, where the lens is computed. The blocks follow in order, and are
    shared out so that each card keeps about as much room for its batches.
    """
    blocks = find_blocks(model)[1]
    path = next(name for name, module in model.named_modules() if module is blocks)
    block_sizes = [
        sum(size for name, size in sizes.items() if name.startswith(f"{path}.{index}.")) for index in range(len(blocks))
    ]
    left = [free[0] - (sum(sizes.values()) - sum(block_sizes)), *free[1:]]
    counts = [0] * len(left)
    for _ in block_sizes:
        roomiest = left.index(max(left))
        counts[roomiest] += 1
        left[roomiest] -= max(block_sizes)
    if min(left) < 0:
        return None
    cards = [card for card, count in enumerate(counts) for _ in range(count)]
    return dict.fromkeys(_beside(model, path), 0) | {f"{path}.{index}": card for index, card in enumerate(cards)}


def _beside(model: nn.Module, path: str) -> list[str]:
    """The names of the modules and tensors that together make up all of the model but the module at `path`."""
    names, prefix = [], ""
    for step in path.split("."):
        parts = [*model.named_children(), *model.named_parameters(recurse=False), *model.named_buffers(recurse=False)]
        names += [prefix + name for name, _ in parts if name != step]
        model, prefix = model.get_submodule(step), f"{prefix}{step}."
    return names
