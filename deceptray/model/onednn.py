"""Float32 matrix products through oneDNN on AMD processors, where it beats PyTorch's default library (MKL).

That is so for products with few rows, as in decoding, and wherever the processor has AVX-512, which MKL leaves unused.
"""

from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeGuard

import torch
from torch import Tensor, nn

if TYPE_CHECKING:
    from deceptray.model.network import Network

# Models only ever call these layers, and never read their weights, so the weights may take oneDNN's own layout.
PROJECTIONS = {"q_proj", "k_proj", "v_proj", "qkv_proj", "o_proj", "gate_proj", "up_proj", "gate_up_proj", "down_proj"}
USUAL_ROWS = 128  # the layout is chosen for products with this many rows, and is right for any number
FEW_ROWS = 256  # from which on MKL is the faster without AVX-512


def is_faster(network: "Network", decodes: bool) -> bool:
    """Whether oneDNN beats the default for this network. One that `decodes` has few rows in most of its products."""
    return _beats_default(network.device, network.dtype, has_few_rows=decodes)


def is_faster_for(inputs: Tensor) -> bool:
    """The same for one product."""
    return _beats_default(inputs.device, inputs.dtype, has_few_rows=inputs.shape[:-1].numel() < FEW_ROWS)


def _beats_default(device: torch.device, dtype: torch.dtype, has_few_rows: bool) -> bool:
    if device.type != "cpu" or dtype != torch.float32 or not _is_on_amd():
        return False
    return has_few_rows or torch.backends.cpu.get_cpu_capability() == "AVX512"


@cache
def _is_on_amd() -> bool:
    return torch.backends.mkldnn.is_available() and "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")


def use_for_projections(network: "Network") -> None:
    """Send the blocks' projections through oneDNN. The network can no longer be trained."""
    for name, layer in network.blocks.named_modules():
        if _is_plain(layer) and name.rpartition(".")[2] in PROJECTIONS:
            layer.weight = nn.Parameter(_packed(layer.weight), requires_grad=False)
            layer.forward = partial(linear, weight=layer.weight, bias=layer.bias)


def use_for_head(network: "Network") -> None:
    """The same for the output head, which also keeps its plain weight, since that is often the embedding table too."""
    head = network.model.get_output_embeddings()
    if _is_plain(head):
        head.register_buffer("packed", _packed(head.weight), persistent=False)
        head.forward = partial(linear, weight=head.packed, bias=head.bias)


def _is_plain(layer: nn.Module | None) -> TypeGuard[Any]:
    """A library that quantizes a layer's input gives the layer a `forward` of its own."""
    return type(layer) is nn.Linear and "forward" not in vars(layer)


def _packed(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight, USUAL_ROWS)
    return packed


def linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As torch's function of this name, but without gradients."""
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs
