"""Tiny checkpoints in each quantized format, written by the format's own library where that needs no GPU."""

import json
import shutil
from pathlib import Path

import torch
import transformers as hf
from safetensors.torch import load_file, save_file

from deceptray.model.quantization import import_bitsandbytes_offline
from tests import tiny

BLOCK = 16


def fp8(source, folder, block=BLOCK):
    """With a scale for each block, or for each weight as Ministral 3's releases have."""
    shutil.copytree(source, folder)
    weights = load_file(Path(folder, "model.safetensors"))
    for name, weight in list(weights.items()):
        if name.endswith("_proj.weight") and "vision" not in name:
            rows, columns = (block, block) if block else weight.shape
            blocks = weight.reshape(-1, rows, weight.shape[1] // columns, columns)
            scales = blocks.abs().amax(dim=(1, 3), keepdim=True) / torch.finfo(torch.float8_e4m3fn).max
            weights[name] = (blocks / scales).reshape(weight.shape).to(torch.float8_e4m3fn)
            weights[f"{name}_scale_inv"] = scales[:, 0, :, 0].contiguous() if block else scales.reshape(())
            if not block:
                weights[name.removesuffix("weight") + "activation_scale"] = torch.tensor(0.01)
    save_file(weights, Path(folder, "model.safetensors"), metadata={"format": "pt"})
    settings = {"weight_block_size": block and [block, block], "activation_scheme": "dynamic" if block else "static"}
    settings["modules_to_not_convert"] = ["lm_head", "model.vision_tower", "model.multi_modal_projector"]
    with_settings(folder, {"quant_method": "fp8", **settings})
    return str(folder)


def with_settings(folder, settings):
    file = Path(folder, "config.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"quantization_config": settings}))


def bitsandbytes(source, folder, **settings):
    import_bitsandbytes_offline()
    config = hf.BitsAndBytesConfig(**settings)
    hf.AutoModelForCausalLM.from_pretrained(source, quantization_config=config, device_map="cpu").save_pretrained(
        folder
    )
    tiny.tokenizer().save_pretrained(folder)
    return str(folder)


def compressed_tensors(source, folder, weights, activations=None):
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config
    from compressed_tensors.quantization.utils import calculate_qparams

    model = tiny.plain_model(source)
    scheme = {"targets": ["Linear"], "weights": weights, "input_activations": activations}
    apply_quantization_config(model, QuantizationConfig(config_groups={"all": scheme}, ignore=["lm_head"]))
    for layer in model.modules():
        if hasattr(layer, "weight_scale"):
            groups = layer.weight.reshape(*layer.weight_scale.shape, -1)
            scale, _ = calculate_qparams(groups.amin(-1), groups.amax(-1), layer.quantization_scheme.weights)
            layer.weight_scale.data.copy_(scale)
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(folder)
    compressor.update_config(folder)
    tiny.tokenizer().save_pretrained(folder)
    return str(folder)


def _compressed(weights, activations=None):
    return lambda source, folder: compressed_tensors(source, folder, weights, activations)


FP8_ROWS = {"num_bits": 8, "type": "float", "strategy": "channel"}
# By the name that a run records.
FORMATS = {
    "FP8": fp8,
    "bitsandbytes NF4": lambda *paths: bitsandbytes(*paths, load_in_4bit=True, bnb_4bit_quant_type="nf4"),
    # The threshold is low, so that these small activations have outliers as a real model's do.
    "bitsandbytes int8": lambda *paths: bitsandbytes(*paths, load_in_8bit=True, llm_int8_threshold=3.0),
    "compressed-tensors W4A16": _compressed({"num_bits": 4, "strategy": "group", "group_size": BLOCK}),
    "compressed-tensors W8A16": _compressed({"num_bits": 8, "strategy": "channel"}),
    "compressed-tensors FP8 W8A8": _compressed(FP8_ROWS, FP8_ROWS | {"strategy": "token", "dynamic": True}),
}


def plain_model(folder):
    """Plain transformers, with bitsandbytes computing in float32 as it does on a CPU without bfloat16."""
    model = tiny.plain_model(folder)
    for layer in model.modules():
        if hasattr(layer, "support_avx512bf16_for_cpu"):
            layer.support_avx512bf16_for_cpu = False
    return model
