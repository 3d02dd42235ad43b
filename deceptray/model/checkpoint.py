"""What a checkpoint's weight files hold, read from their headers."""

import json
from typing import NamedTuple

from safetensors import SafetensorError, safe_open

from deceptray.errors import InputError
from deceptray.model.hub import model_file
from deceptray.model.identity import ModelSpec
from deceptray.model.quantization import FP8, Quantization


class StoredTensor(NamedTuple):
    """A tensor's type, as safetensors names it, and its shape."""

    dtype: str
    shape: list[int]


def stored_tensors(spec: ModelSpec) -> dict[str, StoredTensor]:
    """By name. It downloads the weights, and is empty for a checkpoint that is not in safetensors."""
    files = [model_file(spec.name, "model.safetensors", spec.revision)]
    if files == [None] and (index := model_file(spec.name, "model.safetensors.index.json", spec.revision)):
        names = sorted(set(json.loads(index.read_text(encoding="utf-8"))["weight_map"].values()))
        files = [model_file(spec.name, name, spec.revision) for name in names]
    found = {}
    for file in filter(None, files):
        try:
            with safe_open(file, framework="pt") as opened:
                for name in opened.keys():  # noqa: SIM118 (it is no dict)
                    part = opened.get_slice(name)
                    found[name] = StoredTensor(part.get_dtype(), part.get_shape())
        except SafetensorError as error:
            raise InputError(f"model.name: {file} is damaged or incomplete ({error}). Fetch it again.") from None
    return found


def require_scales(tensors: dict[str, StoredTensor], quantization: Quantization | None, name: str) -> None:
    """Refuse FP8 weights that transformers would load without their scales, or with the wrong ones."""
    if quantization is None or quantization.method != FP8:
        return  # a scale that is missing or unused then shows in transformers' own account of the loading
    for key, weight in tensors.items():
        if not (weight.dtype.startswith("F8") and key.endswith(".weight")):
            continue
        scales = tensors.get(f"{key}_scale_inv")
        if scales is None:
            raise InputError(f"model.name: {name} lacks the scales of an FP8 weight: {key}_scale_inv.")
        # transformers divides a weight evenly among its scales, whatever size the blocks were given.
        block = quantization.settings.get("weight_block_size") or []
        sizes = zip(weight.shape[-2:], scales.shape[-2:], block, strict=False)
        if any(count > 1 and count * side != length for length, count, side in sizes):
            raise InputError(
                f"model.name: the FP8 weight {key} of {name} is not made of whole blocks, so transformers would "
                "scale it wrongly. Use the BF16 or FP16 release."
            )
