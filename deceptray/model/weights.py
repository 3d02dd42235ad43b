"""Which model, and which adapter on it, the settings stand for."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from deceptray.errors import InputError
from deceptray.model.identity import AdapterSpec, ModelSpec, Weights, adapter_config, find_weights
from deceptray.model.tekken import has_wrong_splitting

NO_ADAPTER = "none"  # as `model.adapter`: the folder's weights have their adapter merged into them already
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


class Found(NamedTuple):
    """How to load a model, and the exact weights of the model and of its adapter."""

    spec: ModelSpec
    base: Weights
    adapter: Weights | None


def find_model(
    name: str | None,
    *,
    revision: str | None = None,
    adapter: str | None = None,
    adapter_revision: str | None = None,
    trust_remote_code: bool = False,
    fix_mistral_regex: bool | None = None,
    template_options: dict[str, Any] | None = None,
    known: Sequence[Weights] = (),
    key: str = "model.name",
) -> Found:
    """The arguments are the settings of the same names. An adapter is `adapter`, or `name` itself.

    `known` are earlier answers, which spare the hashing of untouched folders. `key` is for messages.
    """
    named = find_weights(name, revision, known, key) if name else None
    given = None
    if adapter and adapter.lower() != NO_ADAPTER:
        given = find_weights(adapter, adapter_revision, known, "model.adapter")
        if adapter_config(given) is None:
            raise InputError(f"model.adapter: {adapter} has no adapter_config.json, so it is no peft adapter.")
    if named and adapter_config(named) is not None:
        base, given = _from_name_with_adapter(named, given, adapter_is_unset=adapter is None, known=known, key=key)
    elif named:
        base = named
    elif given:
        base = _base_of(given, known)
    else:
        raise InputError("model.name is missing.")

    adapter_spec = _adapter_spec(given) if given else None
    spec = ModelSpec(
        name=base.name,
        revision=base.hub_revision,
        trust_remote_code=trust_remote_code,
        template_options=template_options or {},
        adapter=adapter_spec,
    )
    if fix_mistral_regex is None:
        has_own_tokenizer = adapter_spec is not None and adapter_spec.has_tokenizer
        fix_mistral_regex = has_wrong_splitting(given if given and has_own_tokenizer else base)
    return Found(replace(spec, fix_mistral_regex=fix_mistral_regex), base, given)


def _from_name_with_adapter(
    named: Weights, given: Weights | None, adapter_is_unset: bool, known: Sequence[Weights], key: str
) -> tuple[Weights, Weights | None]:
    """The base and the adapter, where the model's own name stands for something that holds an adapter."""
    if given and given != named:
        raise InputError(f"{key}: {named.name} holds an adapter itself. With model.adapter, name a plain model.")
    if _holds_both(named):
        if adapter_is_unset:
            raise InputError(f"{key}: {_how_to_choose(named)}")
        return named, given
    if not given and not adapter_is_unset:
        raise InputError(f"{key}: {named.name} is an adapter, so model.adapter cannot be {NO_ADAPTER}.")
    return _base_of(named, known), named


def _holds_both(weights: Weights) -> bool:
    """Whether this is a folder with a whole model's weights beside an adapter's."""
    is_folder = weights.stamp is not None
    return is_folder and adapter_config(weights) is not None and any(map(weights.file, WEIGHT_FILES))


def _how_to_choose(folder: Weights) -> str:
    return (
        f"{folder.name} holds both a model and an adapter, and nothing says whether the adapter has been merged into "
        f"those weights. With model.name={folder.name}, set model.adapter={NO_ADAPTER} if it has, and "
        f"model.adapter={folder.name} if it is still to be applied."
    )


def _base_of(adapter: Weights, known: Sequence[Weights]) -> Weights:
    config = adapter_config(adapter) or {}
    cure = f"Give the base as model.name, and set model.adapter={adapter.name}."
    name = config.get("base_model_name_or_path")
    if not name:
        raise InputError(f"The adapter {adapter.name} does not name its base model. {cure}")
    try:
        base = find_weights(name, config.get("revision"), known, f"The base model of {adapter.name}")
    except InputError as error:
        raise InputError(f"{error} {cure}") from None
    if _holds_both(base):
        raise InputError(f"The base model of {adapter.name}: {_how_to_choose(base)}")
    return base


def _adapter_spec(adapter: Weights) -> AdapterSpec:
    config = adapter_config(adapter) or {}
    touches_weights = any(config.get(name) for name in ("use_dora", "modules_to_save", "target_parameters"))
    # Other ways to begin a LoRA, such as PiSSA, change the model's own weights as the adapter loads.
    begins_plainly = config.get("init_lora_weights", True) in (True, False, "gaussian")
    return AdapterSpec(
        name=adapter.name,
        hub_revision=adapter.hub_revision,
        has_tokenizer=adapter.file("tokenizer_config.json") is not None,
        has_head=_was_trained_with_head(config),
        is_plain_lora=config.get("peft_type") == "LORA" and begins_plainly and not touches_weights,
    )


def _was_trained_with_head(config: dict[str, Any]) -> bool:
    """Without a task type, peft records the class of the model."""
    if config.get("task_type"):
        return bool(config["task_type"] != "FEATURE_EXTRACTION")
    model_class = (config.get("auto_mapping") or {}).get("base_model_class", "")
    return model_class.endswith(("LMHeadModel", "ForCausalLM")) or not model_class.endswith("Model")
