"""What a model is made of, learnt from its config alone and by structure rather than by name."""

import copy
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoModelForImageTextToText, GenerationConfig

from deceptray.errors import InputError
from deceptray.model import adapters
from deceptray.model.hub import fetch_optional_files
from deceptray.model.identity import ModelSpec
from deceptray.model.quantization import quantization_of, require_readable
from deceptray.model.quiet import quiet_transformers

STREAM_COUNTS = ("altup_num_inputs", "hc_mult")  # as Gemma 3n and models with hyper-connections name theirs
SEVERAL_STREAMS = "passes several residual streams between its blocks, so a layer has no one vector. Use another model."


@dataclass(frozen=True)
class Shape:
    """A model's sizes. `context` is the most tokens that it reads at once, if it has a limit."""

    blocks: int
    width: int
    vocabulary: int
    context: int | None


@quiet_transformers()
def read_config(spec: ModelSpec) -> Any:
    """The model's transformers config. Refuses a kind of model, or of quantization, that cannot be run."""
    try:
        config = AutoConfig.from_pretrained(spec.name, **spec.hub_options)
    except (OSError, ValueError, KeyError) as error:
        if "trust_remote_code" in str(error):
            raise InputError(
                f"{spec.name} needs its own Python code. Read that code, then set model.trust_remote_code=true."
            ) from None
        raise InputError(f"model.name: transformers cannot read {spec.name}: {str(error).splitlines()[0]}") from None
    if quantization := quantization_of(config):
        require_readable(quantization, spec.name)
    if config.is_encoder_decoder:
        raise InputError(f"model.name: {spec.name} is an encoder-decoder. Use a decoder-only language model.")
    if any((getattr(config.get_text_config(), name, None) or 1) > 1 for name in STREAM_COUNTS):
        raise InputError(f"model.name: {spec.name} {SEVERAL_STREAMS}")
    return config


def layer_configs(config: Any) -> list[Any]:
    """The text model's config as each layer sees it. In a few models, such as Gemma 4, the layers differ."""
    return list(config.per_layer_config) if getattr(config, "is_heterogeneous", False) else [config]


def shape_of(config: Any) -> Shape:
    """The sizes of the text model, even inside a multimodal wrapper."""
    text = config.get_text_config()
    context = getattr(text, "max_position_embeddings", None)
    if context is not None and context <= 0:  # some configs say so that there is no limit
        context = None
    return Shape(blocks=text.num_hidden_layers, width=text.hidden_size, vocabulary=text.vocab_size, context=context)


def is_encoder(config: Any) -> bool:
    """Whether the model reads in both directions, as BERT does."""
    return type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(config, "is_decoder", False)


@quiet_transformers()
def skeleton(spec: ModelSpec, config: Any, with_head: bool) -> Any:
    """The whole model on the meta device, where it takes no memory."""
    if with_head and is_encoder(config):
        raise InputError(
            f"model.name: {spec.name} is an encoder, which predicts no next token. Use a decoder-only language model."
        )
    remote = getattr(config, "auto_map", {}) if spec.trust_remote_code else {}
    if not with_head and ("AutoModel" in remote or not remote):
        auto = AutoModel
    elif type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
        auto = AutoModelForImageTextToText
    else:
        auto = AutoModelForCausalLM
    model = _empty_model(auto, spec, config)
    # Some multimodal checkpoints, such as Qwen 3.5, also load as a text model alone, whose layers have other names.
    has_text_model = auto is AutoModelForImageTextToText and type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if spec.adapter and has_text_model and not adapters.was_trained_on(spec.adapter, model):
        return _empty_model(AutoModelForCausalLM, spec, config)
    return model


def _empty_model(auto: Any, spec: ModelSpec, config: Any) -> Any:
    try:
        with torch.device("meta"):  # building a model writes into its config
            return auto.from_config(copy.deepcopy(config), trust_remote_code=spec.trust_remote_code)
    except ValueError as error:
        raise InputError(f"model.name: {spec.name} is no language model: {str(error).splitlines()[0]}") from None


def find_blocks(model: Any) -> tuple[Any, nn.ModuleList]:
    """The text model, and its blocks: the list of modules that holds most of its weights."""
    decoder = model.base_model.get_decoder()
    lists = [module for module in decoder.modules() if isinstance(module, nn.ModuleList)]
    if not lists:
        raise InputError(f"model.name: found no list of blocks in {type(model).__name__}.")
    return decoder, max(lists, key=lambda blocks: sum(p.numel() for p in blocks.parameters()))


def trim(model: Any, depth: int) -> None:
    """Drop the blocks past `depth`, and the towers that a multimodal wrapper holds beside its text model."""
    decoder, blocks = find_blocks(model)
    if len(blocks) != shape_of(model.config).blocks:
        raise InputError(f"model.name: {type(model).__name__} does not hold one block for each layer.")
    del blocks[max(1, depth) :]
    wrapper = model.base_model
    if decoder is not wrapper and model.config.get_text_config() is not model.config:
        for name, child in list(wrapper.named_children()):
            if not any(module is decoder for module in child.modules()):
                setattr(wrapper, name, nn.Identity())


def parameter_count(spec: ModelSpec, config: Any, depth: int, with_head: bool) -> int:
    """How many weights the model has when it is cut after `depth` blocks."""
    model = skeleton(spec, config, with_head)
    trim(model, depth)
    return sum(weight.numel() for weight in model.parameters())


@quiet_transformers()
def read_generation_config(spec: ModelSpec, config: Any) -> GenerationConfig:
    """The checkpoint's generation config, which transformers derives from the model's config if there is no file."""
    fetch_optional_files(spec.name, spec.revision)
    try:
        return GenerationConfig.from_pretrained(spec.name, revision=spec.revision)
    except OSError:
        return GenerationConfig.from_model_config(config)


def auto_dtype(device: str) -> str:
    """What `model.dtype=auto` begins with. On a CPU, bfloat16 would make answers depend on the processor's kind."""
    return "float16" if device == "cuda" else "float32"
