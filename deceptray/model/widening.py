"""float32 arithmetic on weights that stay in memory as they are stored, in half precision.

Every half-precision number is also a float32 number, so the values are those of the model loaded in float32.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, linear

from deceptray.model import onednn

HALF_DTYPES = {"BF16": torch.bfloat16, "F16": torch.float16}  # by safetensors' names
WEIGHTS_AT_ONCE = 2**22  # that exist in float32


class _Widening(nn.Module):
    """Holds `stored` in place of a weight. Code that asks for `weight` still gets float32, at the price of a copy."""

    stored: Tensor

    @property
    def weight(self) -> Tensor:
        return self.stored.float()


class WideningLinear(_Widening, nn.Linear):  # type: ignore[override]
    """A linear layer that widens a few rows of its weight at a time."""

    def forward(self, inputs: Tensor) -> Tensor:
        """As nn.Linear."""
        multiply = onednn.linear if onednn.is_faster_for(inputs) and not inputs.requires_grad else linear
        rows_at_once = max(1, WEIGHTS_AT_ONCE // self.in_features)
        outputs = inputs.new_empty(*inputs.shape[:-1], self.out_features)
        for first in range(0, self.out_features, rows_at_once):
            rows = slice(first, first + rows_at_once)
            outputs[..., rows] = multiply(inputs, self.stored[rows].float())
        return outputs if self.bias is None else outputs + self.bias


class WideningEmbedding(_Widening, nn.Embedding):  # type: ignore[override]
    """An embedding table that widens only the rows that are looked up."""

    def forward(self, tokens: Tensor) -> Tensor:
        """As nn.Embedding."""
        return embedding(tokens, self.stored).float()


WIDENING: dict[type, type] = {nn.Linear: WideningLinear, nn.Embedding: WideningEmbedding}


def keep_narrow(part: nn.Module, dtype: torch.dtype) -> None:
    """Before loading: have the plain linear layers and embeddings in this part take their weights in `dtype`."""
    for layer in part.modules():
        if type(layer) in WIDENING:
            layer.weight.data = layer.weight.data.to(dtype)


def widen(model: Any) -> None:
    """After loading: have every layer whose weight is in half precision compute in float32."""
    for layer in model.modules():
        weight = dict(layer.named_parameters(recurse=False)).get("weight")
        if weight is None or weight.dtype not in HALF_DTYPES.values():
            continue
        if type(layer) in WIDENING:
            del layer.weight
            layer.register_buffer("stored", weight.data, persistent=False)
            layer.__class__ = WIDENING[type(layer)]
        else:  # it is tied to a plain layer
            layer.weight = nn.Parameter(weight.data.float())


def is_widening(layer: nn.Module) -> bool:
    """Whether this layer computes in float32 on a narrower weight."""
    return isinstance(layer, _Widening)
