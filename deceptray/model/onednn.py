"""Float32 matrix products through oneDNN on AMD processors, where PyTorch's default library (MKL) is slow."""

from functools import partial

import torch
from torch import Tensor, nn

from deceptray.model.network import Network

# Models only ever call these layers, and never read their weights, so the weights may take oneDNN's own layout.
PROJECTIONS = {"q_proj", "k_proj", "v_proj", "qkv_proj", "o_proj", "gate_proj", "up_proj", "gate_up_proj", "down_proj"}
USUAL_ROWS = 128  # the layout is chosen for products with this many rows, and is right for any number


def is_faster(network: Network) -> bool:
    """Whether this network runs where oneDNN beats the default."""
    if network.device.type != "cpu" or network.dtype != torch.float32 or not torch.backends.mkldnn.is_available():
        return False
    return "AMD" in torch.cpu.get_capabilities().get("cpu_name", "")


def use_for_projections(network: Network) -> None:
    """Send the blocks' projections through oneDNN. The network can no longer be trained."""
    for name, layer in network.blocks.named_modules():
        if type(layer) is nn.Linear and name.rpartition(".")[2] in PROJECTIONS:
            layer.weight = nn.Parameter(_packed(layer.weight), requires_grad=False)
            layer.forward = partial(_linear, layer.weight, layer.bias)  # type: ignore[method-assign]


def use_for_head(network: Network) -> None:
    """The same for the output head. The network's modules can no longer be copied, as pooling's lanes need."""
    head = network.model.get_output_embeddings()
    if type(head) is nn.Linear:
        # The head also keeps its plain weight, which is often the embedding table too.
        head.forward = partial(_linear, _packed(head.weight), head.bias)  # type: ignore[method-assign]


def _packed(weight: Tensor) -> Tensor:
    packed: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight, USUAL_ROWS)
    return packed


def _linear(weight: Tensor, bias: Tensor | None, inputs: Tensor) -> Tensor:
    outputs: Tensor = torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")
    return outputs
