"""Load only the weights that a job runs, and refuse a checkpoint that does not supply them all."""

from collections.abc import Callable
from typing import Any

import torch

from deceptray.errors import InputError, some
from deceptray.model import adapters, placement, widening
from deceptray.model.checkpoint import require_scales, stored_tensors
from deceptray.model.checks import require_finite_trial
from deceptray.model.devices import why_no_cuda
from deceptray.model.hub import fetch_optional_files
from deceptray.model.identity import ModelSpec
from deceptray.model.network import Network
from deceptray.model.quantization import config_for_loading, finish_loading, quantization_of
from deceptray.model.quiet import quiet_transformers
from deceptray.model.structure import find_blocks, read_config, shape_of, skeleton, trim

# Loading, oneDNN's copies and the batches take about as much again as float32 weights, so larger ones stay narrow.
COMFORTABLE_SHARE_OF_FREE = 0.5


@quiet_transformers()
def load(
    spec: ModelSpec,
    dtype: str,
    device: str,
    depth: int | None = None,
    with_head: bool = False,
    gpus: float = 1,
    lens_bytes: int = 0,
) -> Network:
    """`gpus` is the share of one GPU, or the number of GPUs, that this copy may fill.

    `lens_bytes` is the memory that must be left beside the head for a tuned lens, or for training one.
    """
    if device == "cuda" and (reason := why_no_cuda()):
        raise InputError(f"A worker was given a GPU, but {reason}. Install a torch that fits, or set model.device=cpu.")
    config = read_config(spec)
    quantization = quantization_of(config)
    depth = shape_of(config).blocks if depth is None else depth
    free = placement.free_memory(device, gpus)
    free[0] -= lens_bytes

    # The room is checked before any weight is downloaded, and again if the files are not as narrow as the config said.
    wide = Layout(spec, config, depth, with_head, dtype, narrow=None)
    narrow = narrow_dtype(spec, config, dtype) if wide.bytes > COMFORTABLE_SHARE_OF_FREE * sum(free) else None
    layout = Layout(spec, config, depth, with_head, dtype, narrow) if narrow else wide
    device_map = layout.device_map(device, free, lens_bytes)
    tensors = stored_tensors(spec)
    require_scales(tensors, quantization, spec.name)
    if narrow and {widening.HALF_DTYPES.get(t.dtype) for t in tensors.values() if len(t.shape) == 2} != {narrow}:
        layout = wide
        device_map = layout.device_map(device, free, lens_bytes)

    model = _from_pretrained(spec, layout.empty_model, layout.prepare, dtype, device_map)
    if quantization:
        finish_loading(model, quantization, getattr(torch, dtype))
    if layout.narrow:
        widening.widen(model)
    if spec.adapter:
        may_merge = dtype == "float32" and not layout.narrow and not quantization
        model = adapters.apply(model, spec.adapter, may_merge)
        trim(model, depth)
    network = Network(model, share=min(1, gpus))
    if network.dtype != getattr(torch, dtype):
        raise InputError(f"model.name: transformers loads {spec.name} in {network.dtype}, where {dtype} was asked for.")
    if dtype == "float16":
        require_finite_trial(network)
    return network


class Layout:
    """Which of a model's weights are loaded, and in what type, worked out on a model that takes no memory.

    `narrow` is the half-precision type in which the large weights of a float32 model stay, if they do.
    """

    def __init__(
        self, spec: ModelSpec, config: Any, depth: int, with_head: bool, dtype: str, narrow: torch.dtype | None
    ) -> None:
        if spec.adapter:  # it is checked against the whole model that it was trained on, which is cut afterwards
            depth, with_head = shape_of(config).blocks, spec.adapter.has_head
        self._spec, self._depth, self._dtype, self.narrow = spec, depth, dtype, narrow
        self.empty_model = skeleton(spec, config, with_head).to(getattr(torch, dtype))
        self.prepare(self.empty_model)
        self._sizes = placement.weight_sizes(self.empty_model, quantization_of(config))
        self.bytes = int(sum(self._sizes.values()))

    def prepare(self, model: Any) -> None:
        """Cut a model that has no weights yet, and mark the weights that stay narrow."""
        trim(model, self._depth)
        if self.narrow:  # an adapter may bring embeddings and a head of its own, in float32
            widening.keep_narrow(find_blocks(model)[1] if self._spec.adapter else model, self.narrow)

    def device_map(self, device: str, free: list[float], lens_bytes: int) -> str | dict[str, int]:
        """Where the weights go, given the free memory of the CPU or of each card. Refuses a model that does not fit."""
        if len(free) == 1 and self.bytes <= free[0]:
            return device
        if len(free) > 1 and (cards := placement.spread(self.empty_model, self._sizes, free)):
            return cards
        if device == "cuda":
            place, advice = "the actor's GPUs have", "Raise cluster.gpus_per_actor, use larger GPUs"
        elif self._dtype == "float32" and not self.narrow:
            place, advice = "this machine has", "Use a GPU or model.dtype=bfloat16"
        else:
            place, advice = "this machine has", "Use a GPU"
        for_the_lens = f", and {lens_bytes / 1e9:,.1f} GB on one device for its tuned lens" if lens_bytes else ""
        amounts = " + ".join(f"{amount / 1e9:,.1f}" for amount in (free[0] + lens_bytes, *free[1:]))
        raise InputError(
            f"model.name: {self._spec.name} needs {self.bytes / 1e9:,.1f} GB in {self._dtype}{for_the_lens}, but "
            f"{place} {amounts} GB free. {advice}, or choose a smaller model or an earlier layer."
        )


def weight_bytes(spec: ModelSpec, config: Any, depth: int, with_head: bool, dtype: str) -> int:
    """The memory that the weights take, where there is plenty, when the model is cut after `depth` blocks."""
    return Layout(spec, config, depth, with_head, dtype, narrow=None).bytes


def narrow_dtype(spec: ModelSpec, config: Any, dtype: str) -> torch.dtype | None:
    """The type in which the config says that the weights are stored, if float32 sums can be done on them as it is."""
    stored = config.dtype or config.get_text_config().dtype
    if dtype != "float32" or quantization_of(config) or (spec.adapter and not spec.adapter.is_plain_lora):
        return None
    return stored if stored in widening.HALF_DTYPES.values() else None


def _from_pretrained(
    spec: ModelSpec, empty_model: Any, prepare: Callable[[Any], None], dtype: str, device_map: str | dict[str, int]
) -> Any:
    whole, config = type(empty_model), empty_model.config

    def build(self: Any, *args: Any, **kwargs: Any) -> None:
        whole.__init__(self, *args, **kwargs)
        prepare(self)

    # Trimming as the model is built leaves the config whole, which some families scale by. transformers looks up
    # checkpoint key conversions by class name, so the name is kept.
    prepared: Any = type(whole.__name__, (whole,), {"__init__": build, "__module__": whole.__module__})
    if quantization := quantization_of(config):
        config = config_for_loading(config, quantization, dtype)
    # PyTorch's fused attention ignores a soft cap.
    capped = getattr(config.get_text_config(), "attn_logit_softcapping", None)
    fetch_optional_files(spec.name, spec.revision)
    try:
        with adapters.without_adapter(spec.name) as name:
            model, report = prepared.from_pretrained(
                name,
                revision=spec.revision,
                config=config,
                dtype=getattr(torch, dtype),
                device_map=device_map,
                attn_implementation="eager" if capped else None,
                use_kernels=False,  # on CUDA, transformers would otherwise download code from the hub and run it
                output_loading_info=True,
            )
    except OSError as error:
        raise InputError(
            f"model.name: cannot load {spec.name}: {str(error).splitlines()[0]} On a cluster, every worker needs "
            "the model's folder, or HF_TOKEN for a gated model."
        ) from None
    if missing := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise InputError(f"model.name: {spec.name} lacks weights that would be left random: {some(missing, most=3)}.")
    if not quantization and (scales := sorted(key for key in report["unexpected_keys"] if "weight_scale" in key)):
        raise InputError(f"model.name: {spec.name} holds FP8 scales ({scales[0]}). Use the BF16 or FP16 release.")
    return model
