"""Checkpoints whose weights are stored in fewer than 16 bits: which are read, and how transformers is to load them.

bitsandbytes weights stay packed in memory. FP8 and compressed-tensors weights are expanded to the model's dtype, since
the kernels that multiply them as they are run on few cards, and are code that transformers would download.
"""

import copy
import importlib
import importlib.util
import logging
import sys
from dataclasses import dataclass
from typing import Any

import torch

from deceptray.errors import InputError

FP8, BITSANDBYTES, COMPRESSED_TENSORS = "fp8", "bitsandbytes", "compressed-tensors"
LIBRARIES = {BITSANDBYTES: "bitsandbytes", COMPRESSED_TENSORS: "compressed_tensors"}  # each extra has the method's name
WEIGHTS_PER_SCALE = 64  # in bitsandbytes' 4-bit formats


@dataclass(frozen=True)
class Quantization:
    """How a checkpoint is quantized."""

    method: str
    settings: dict[str, Any]  # the config's `quantization_config`

    @property
    def name(self) -> str:
        """The format as a paper would give it, such as "bitsandbytes NF4" or "compressed-tensors W4A16"."""
        if self.method == FP8:
            return "FP8"
        if self.method == BITSANDBYTES:
            kind = self.settings.get("bnb_4bit_quant_type", "fp4").upper() if self._is_4_bit else "int8"
            return f"bitsandbytes {kind}"
        schemes = sorted({_scheme_name(group) for group in self._groups})
        return f"compressed-tensors {' and '.join(schemes)}".strip()

    @property
    def _is_4_bit(self) -> bool:
        return bool(self.settings.get("load_in_4bit"))

    @property
    def _groups(self) -> list[dict[str, Any]]:
        return list((self.settings.get("config_groups") or {}).values())

    @property
    def mixes_texts(self) -> bool:
        """Whether it quantizes activations by statistics of the whole batch, so that texts affect each other."""
        if self.method == BITSANDBYTES:
            return not self._is_4_bit and self.settings.get("llm_int8_threshold", 6.0) > 0
        activations = [
            group.get(side) for group in self._groups for side in ("input_activations", "output_activations")
        ]
        return any(each and each.get("dynamic") and each.get("strategy") == "tensor" for each in activations)

    def bytes_per_weight(self, linear_layer: str) -> float | None:
        """What a weight of the linear layer with this name takes in memory, or None if that is the dtype's size."""
        from transformers.quantizers.quantizers_utils import should_convert_module

        left_as_they_are = self.settings.get("llm_int8_skip_modules") or ["lm_head"]
        if self.method != BITSANDBYTES or not should_convert_module(linear_layer, left_as_they_are):
            return None
        if not self._is_4_bit:
            return 1
        scale_bytes = 1 if self.settings.get("bnb_4bit_use_double_quant") else 4
        return 0.5 + scale_bytes / WEIGHTS_PER_SCALE


def _scheme_name(group: dict[str, Any]) -> str:
    weights, activations = group.get("weights") or {}, group.get("input_activations") or {}
    name = f"W{weights.get('num_bits', 16)}A{activations.get('num_bits', 16)}"
    return f"FP{weights['num_bits']} {name}" if weights.get("type") == "float" else name


def quantization_of(config: Any) -> Quantization | None:
    """How the model with this transformers config is quantized, if it is."""
    found = getattr(config, "quantization_config", None)
    found = found or getattr(config.get_text_config(), "quantization_config", None)
    if not found:
        return None
    settings = found if isinstance(found, dict) else found.to_dict()
    settings = settings.get("quantization_config") or settings  # compressed-tensors may nest them
    method = settings.get("quant_method", "an unnamed format")
    if settings.get("load_in_4bit") or settings.get("load_in_8bit"):  # older checkpoints name no method
        method = BITSANDBYTES
    return Quantization(str(getattr(method, "value", method)), settings)


def quantizes_activations(layer: Any) -> bool:
    """Whether compressed-tensors rounds this layer's input or output, so that it is more than a matrix product."""
    scheme = getattr(layer, "quantization_scheme", None)
    return scheme is not None and bool(scheme.input_activations or scheme.output_activations)


def require_readable(quantization: Quantization, name: str) -> None:
    """Refuse a format that is not read, or whose library is not installed."""
    method = quantization.method
    if method not in (FP8, *LIBRARIES):
        raise InputError(
            f"model.name: {name} is quantized with {method}, which cannot be read. Use its BF16 or FP16 release, or "
            "one in FP8, bitsandbytes or compressed-tensors."
        )
    if method in LIBRARIES and importlib.util.find_spec(LIBRARIES[method]) is None:
        raise InputError(f"model.name: {name} is quantized with {method}. Install deceptray with the extra {method}.")


def import_bitsandbytes_offline() -> None:
    """Call this before transformers or peft import it. With `kernels` in reach, its import runs code from the hub."""
    if "bitsandbytes" in sys.modules or importlib.util.find_spec("bitsandbytes") is None:
        return
    logger, kernels = logging.getLogger("bitsandbytes.backends.cpu.ops"), sys.modules.get("kernels")
    logger.disabled, sys.modules["kernels"] = True, None  # type: ignore[assignment]
    try:
        importlib.import_module("bitsandbytes")
    finally:
        logger.disabled = False
        del sys.modules["kernels"]
        if kernels:
            sys.modules["kernels"] = kernels


def config_for_loading(config: Any, quantization: Quantization, dtype: str) -> Any:
    """A copy of the config under which the quantized layers compute in `dtype`, with no kernel from the hub."""
    config = copy.deepcopy(config)
    if quantization.method == FP8:
        config.quantization_config = quantization.settings | {"dequantize": True}
    elif quantization.method == BITSANDBYTES:
        import_bitsandbytes_offline()
        config.quantization_config = quantization.settings | {"bnb_4bit_compute_dtype": dtype}
    return config


def finish_loading(model: Any, quantization: Quantization, dtype: torch.dtype) -> None:
    """Settle what each library otherwise leaves to the first pass of the whole model, or to the checkpoint."""
    if quantization.method == COMPRESSED_TENSORS and hasattr(model, "ct_decompress_hook"):
        model.hf_quantizer.compressor.decompress_model(model)
    # transformers leaves the weights that are not quantized in their stored dtype, and the model would compute in that.
    in_float32 = ["_scale", *model._get_dtype_plan(dtype)]
    for name, weight in model.named_parameters():
        is_plain = type(weight) is torch.nn.Parameter and weight.is_floating_point() and weight.element_size() > 1
        if is_plain and not (weight.dtype == torch.float32 and any(part in name for part in in_float32)):
            weight.data = weight.data.to(dtype)
    for layer in model.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):  # on such a CPU, bitsandbytes would compute in bfloat16
            layer.support_avx512bf16_for_cpu = False
