"""Load only the weights that a job runs, and refuse a checkpoint that does not supply them all."""

from typing import Any

import psutil
import torch

from deceptray.errors import InputError, some
from deceptray.model import adapters
from deceptray.model.devices import why_no_cuda
from deceptray.model.identity import ModelSpec
from deceptray.model.network import Network
from deceptray.model.quiet import quiet_transformers
from deceptray.model.structure import read_config, shape_of, skeleton, trim, weight_bytes

MOST_OF_FREE_MEMORY = 0.95  # that the weights alone may fill


@quiet_transformers()
def load(
    spec: ModelSpec,
    dtype: str,
    device: str,
    depth: int | None = None,
    with_head: bool = False,
    gpus: float = 1,
    training_bytes: int = 0,
) -> Network:
    """`gpus` is the share of one GPU, or the number of GPUs, that this copy may fill.

    `training_bytes` is the memory that must be left beside the weights for training a lens.
    """
    if device == "cuda" and (reason := why_no_cuda()):
        raise InputError(f"A worker was given a GPU, but {reason}. Install a torch that fits, or set model.device=cpu.")
    config = read_config(spec)
    depth = shape_of(config).blocks if depth is None else depth
    # An adapter is checked against the whole model that it was trained on, which is cut only afterwards.
    loaded = (shape_of(config).blocks, spec.adapter.has_head) if spec.adapter else (depth, with_head)
    _check_room(spec, weight_bytes(spec, config, *loaded, dtype), training_bytes, dtype, device, gpus)
    model = _from_pretrained(spec, config, dtype, device, *loaded, gpus)
    if spec.adapter:
        model = adapters.merge(model, spec.adapter)
        trim(model, depth)
    return Network(model, share=min(1, gpus))


def _from_pretrained(
    spec: ModelSpec, config: Any, dtype: str, device: str, depth: int, with_head: bool, gpus: float
) -> Any:
    whole = type(skeleton(spec, config, with_head))

    def build(self: Any, *args: Any, **kwargs: Any) -> None:
        whole.__init__(self, *args, **kwargs)
        trim(self, depth)

    # Trimming as the model is built leaves the config whole, which some families scale by. transformers looks up
    # checkpoint key conversions by class name, so the name is kept.
    trimmed: Any = type(whole.__name__, (whole,), {"__init__": build, "__module__": whole.__module__})
    # PyTorch's fused attention ignores a soft cap.
    capped = getattr(config.get_text_config(), "attn_logit_softcapping", None)
    device_map = None
    if device != "cpu":
        device_map = "balanced" if gpus > 1 else device
    try:
        with adapters.without_adapter(spec.name) as name:
            model, report = trimmed.from_pretrained(
                name,
                revision=spec.revision,
                config=config,
                dtype=getattr(torch, dtype),
                device_map=device_map,
                attn_implementation="eager" if capped else None,
                output_loading_info=True,
            )
    except OSError as error:
        raise InputError(
            f"model.name: cannot load {spec.name}: {str(error).splitlines()[0]} On a cluster, every worker needs "
            "the model's folder, or HF_TOKEN for a gated model."
        ) from None
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(f"model.name: {spec.name} lacks weights that would be left random: {some(missing, most=3)}.")
    if scales := sorted(key for key in report["unexpected_keys"] if "weight_scale" in key):
        raise InputError(f"model.name: {spec.name} holds FP8 scales ({scales[0]}). Use the BF16 or FP16 release.")
    return model


def _check_room(spec: ModelSpec, weights: int, training: int, dtype: str, device: str, gpus: float) -> None:
    if device == "cuda":
        cards = [torch.cuda.mem_get_info(index) for index in range(torch.cuda.device_count())]
        free = sum(min(free, total * min(1, gpus)) for free, total in cards[: max(1, int(gpus))])
        advice = "Raise cluster.gpus_per_actor"
    else:
        free = psutil.virtual_memory().available
        advice = "Use a GPU, or model.dtype=bfloat16" if dtype == "float32" else "Use a GPU"
    if weights + training > MOST_OF_FREE_MEMORY * free:
        for_training = f" and {training / 1e9:,.1f} GB to train its lens" if training else ""
        raise InputError(
            f"model.name: {spec.name} needs {weights / 1e9:,.1f} GB in {dtype}{for_training}, but the {device} device "
            f"has {free / 1e9:,.1f} GB free. {advice}, or choose a smaller model or an earlier layer."
        )
