"""Put a peft adapter on its model, so that the model runs as any other does."""

import functools
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from deceptray.errors import InputError
from deceptray.model import widening
from deceptray.model.hub import model_file
from deceptray.model.identity import ADAPTER_CONFIG, AdapterSpec
from deceptray.model.quantization import import_bitsandbytes_offline, quantizes_activations

TRIAL_TOKENS = 8
WEIGHT_FILES = ("adapter_model.safetensors", "adapter_model.bin")


@contextmanager
def without_adapter(name: str) -> Iterator[str]:
    """A name for the model alone. From a folder that also holds an adapter, transformers would load that too."""
    folder = Path(name)
    if not (folder / ADAPTER_CONFIG).is_file():
        yield name
        return
    with tempfile.TemporaryDirectory() as links:
        for file in folder.iterdir():
            if not file.name.startswith("adapter_"):
                Path(links, file.name).symlink_to(file.resolve())
        yield links


def stored_shapes(adapter: AdapterSpec) -> dict[str, tuple[int, ...]]:
    """The shape of each of the adapter's tensors, by its name within the model that it was trained on."""
    from transformers.modeling_utils import load_state_dict

    for name in WEIGHT_FILES:
        if file := model_file(adapter.name, name, adapter.hub_revision):
            with _explaining_failures(adapter):
                tensors = load_state_dict(str(file), map_location="meta")
            return {key.removeprefix("base_model.model."): tuple(tensor.shape) for key, tensor in tensors.items()}
    raise InputError(f"model.adapter: {adapter.name} has no {WEIGHT_FILES[0]}.")


def was_trained_on(adapter: AdapterSpec, model: Any) -> bool:
    """Whether the adapter's tensors are named after this model's layers."""
    layers = tuple(f"{name}." for name, module in model.named_modules() if list(module.parameters(recurse=False)))
    return all(name.startswith(layers) for name in stored_shapes(adapter))


def saved_vocabulary(adapter: AdapterSpec, model: Any) -> int | None:
    """The rows of the embedding table that the adapter holds, if it holds one, as it does after tokens were added."""
    embeddings = model.get_input_embeddings()
    path = next(name for name, module in model.named_modules() if module is embeddings)
    shapes = stored_shapes(adapter)
    names = [f"{path}.weight", f"{path}.base_layer.weight", f"{path}.token_adapter.base_layer.weight"]
    return next((shapes[name][0] for name in names if name in shapes), None)


@contextmanager
def _explaining_failures(adapter: AdapterSpec) -> Iterator[None]:
    try:
        yield
    except (torch.OutOfMemoryError, InputError):
        raise
    except Exception as error:  # peft passes on those of torch, safetensors and the hub
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:300]
        raise InputError(f"model.adapter: {adapter.name} does not fit this model: {cause}") from None


@torch.no_grad()
def apply(model: Any, adapter: AdapterSpec, may_merge: bool) -> Any:
    """The fine-tuned model. Every weight of the adapter must find its place.

    Merging saves time, but is right only for weights in float32: a trained adapter's change to a weight is mostly
    smaller than half precision can add to it. Otherwise the adapter stays beside the weights.
    """
    import_bitsandbytes_offline()
    from peft import PeftModel

    from deceptray.model.checks import TOLERANCE, distance

    # peft's warnings are about what is checked here.
    with _explaining_failures(adapter), warnings.catch_warnings(action="ignore", category=UserWarning):
        rows = saved_vocabulary(adapter, model)
        if rows and rows != model.get_input_embeddings().num_embeddings:
            model.resize_token_embeddings(rows, mean_resizing=False)
        tied_layers = _tied_layers(model)
        adapted = PeftModel.from_pretrained(
            model, adapter.name, revision=adapter.hub_revision, strict_adapter_check="error", torch_device="cpu"
        ).eval()
        config = adapted.active_peft_config
        if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
            raise InputError(f"model.adapter: {adapter.name} depends on tokens in the prompt, which is not supported.")
        trial = functools.partial(_trial_output, device=model.device)
        expected, model = trial(adapted), adapted.get_base_model()
        # What is merged into one of two tied layers would change the other.
        if may_merge and tied_layers in ((), (model.get_input_embeddings(), model.get_output_embeddings())):
            model = adapted.merge_and_unload()
        if distance(trial(model), expected) > 2 * TOLERANCE[torch.float32]:
            raise InputError(f"model.adapter: {adapter.name} is of a kind that runs only through peft's own model.")
    if model.dtype != torch.float32:
        _add_before_rounding(model)
    return model


def _add_before_rounding(model: Any) -> None:
    """peft rounds a layer's output to half precision and then adds the adapter's term, of which much is lost too."""
    from peft.tuners import lora
    from peft.tuners.tuners_utils import BaseTunerLayer

    dtype = model.dtype
    for layer in model.modules():
        base = layer.get_base_layer() if isinstance(layer, BaseTunerLayer) else None
        if type(base) not in (nn.Linear, Conv1D) or quantizes_activations(base):
            continue
        if type(layer) is lora.Linear and not layer.lora_variant:
            layer.forward = functools.partial(_lora_in_one_sum, layer)  # type: ignore[method-assign]
        elif type(base) is nn.Linear:
            widening.widen(base)  # which is slower, and suits any kind of adapter
            layer.register_forward_pre_hook(lambda _, inputs: (inputs[0].float(), *inputs[1:]))
            layer.register_forward_hook(lambda _, __, output: output.to(dtype))


def _lora_in_one_sum(layer: Any, inputs: Tensor) -> Tensor:
    """A matrix product accumulates in float32, so the term that it starts from is rounded only with the result."""
    base, (name,) = layer.get_base_layer(), layer.active_adapters
    rows = inputs.reshape(-1, inputs.shape[-1]).to(base.weight.device)
    down, up = layer.lora_A[name], layer.lora_B[name]
    term = up(down(rows.to(down.weight.dtype))) * layer.scaling[name]
    outputs = torch.addmm(term.to(rows.dtype), rows, base.weight if isinstance(base, Conv1D) else base.weight.T)
    if base.bias is not None:
        outputs += base.bias
    return outputs.reshape(*inputs.shape[:-1], -1)


def _tied_layers(model: Any) -> tuple[Any, ...]:
    """The embeddings and the head if they share their weight. Unless the adapter wraps one, they stay these two."""
    embeddings, head = model.get_input_embeddings(), model.get_output_embeddings()
    return (embeddings, head) if head is not None and head.weight is embeddings.weight else ()


def _trial_output(model: Any, device: torch.device) -> Tensor:
    output: Tensor = model(input_ids=torch.arange(100, 100 + TRIAL_TOKENS, device=device)[None])[0]
    return output
