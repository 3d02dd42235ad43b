"""A tuned lens's affine maps, in the tuned-lens package's file layout."""

import io
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from deceptray.errors import InputError


@dataclass(frozen=True)
class Translators:
    """Translator i belongs to layer i, where 0 is the embeddings. The last layer has none."""

    weights: list[Tensor]
    biases: list[Tensor]

    def one_layer(self, layer: int, states: Tensor) -> Tensor:
        """h + W h + b, in float32."""
        states = states.float()
        return states + linear(states, self.weights[layer], self.biases[layer])

    def all_layers(self, states: Tensor) -> Tensor:
        """`states` is (prompts, layers 1…L, width)."""
        moved = [self.one_layer(layer, states[:, layer - 1]) for layer in range(1, len(self.weights))]
        return torch.stack([*moved, states[:, -1].float()], dim=1)

    def to(self, device: torch.device) -> "Translators":
        """A copy on this device."""
        return Translators([w.to(device) for w in self.weights], [b.to(device) for b in self.biases])

    def to_bytes(self) -> bytes:
        """The content of params.pt."""
        state = {f"{i}.weight": w for i, w in enumerate(self.weights)}
        state |= {f"{i}.bias": b for i, b in enumerate(self.biases)}
        return save({name: tensor.detach().cpu().clone() for name, tensor in state.items()})

    @classmethod
    def from_bytes(cls, data: bytes, blocks: int, width: int) -> "Translators":
        """Read params.pt, and refuse it unless it fits a model of this shape."""
        try:
            state = dict(restore(data))
        except Exception:  # pickle, zip and torch each raise their own
            raise InputError("lens.path: params.pt is damaged or holds more than tensors; it was not run.") from None
        layers = range(blocks)
        wanted = {f"{i}.weight": (width, width) for i in layers}
        if "0.bias" in state:
            wanted |= {f"{i}.bias": (width,) for i in layers}  # type: ignore[misc]
        if {name: tuple(getattr(tensor, "shape", ())) for name, tensor in state.items()} != wanted:
            raise InputError(f"lens.path: params.pt does not hold {blocks} translators of width {width}.")
        biases = [state.get(f"{i}.bias", torch.zeros(width)).float() for i in layers]
        return cls([state[f"{i}.weight"].float() for i in layers], biases)


def save(state: Any) -> bytes:
    """Tensors as the bytes of a torch file."""
    buffer = io.BytesIO()
    torch.save(state, buffer)
    return buffer.getvalue()


def restore(data: bytes) -> Any:
    """The tensors in a torch file. No code in it is run."""
    return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
