"""Which model, and which adapter on it, the settings stand for."""

from typing import Any, NamedTuple

from deceptray.config import schema
from deceptray.errors import InputError
from deceptray.model.identity import AdapterSpec, Weights, adapter_config, find_weights
from deceptray.storage.record import AdapterRecord, ModelRecord

WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


class Found(NamedTuple):
    """A model's weights and, if it has an adapter, that adapter's with how to load it."""

    base: Weights
    adapter: Weights | None = None
    adapter_spec: AdapterSpec | None = None


def find_model(settings: schema.Model, stored: ModelRecord | None, key: str) -> Found:
    """An adapter is `model.adapter`, or `model.name` itself. `stored` spares the hashing of untouched folders."""
    known = _known(stored)
    base = find_weights(settings.name, settings.revision, known, key) if settings.name else None
    adapter = base if base and adapter_config(base) is not None else None
    if settings.adapter:
        given = find_weights(
            settings.adapter, settings.adapter_revision, _known(stored and stored.adapter), "model.adapter"
        )
        if adapter and adapter != given:
            raise InputError(f"{key}: {settings.name} holds an adapter itself. With model.adapter, name a plain model.")
        adapter = given
    if adapter is None:
        assert base is not None, "a command needs model.name or model.adapter"
        return Found(base)

    config = adapter_config(adapter)
    if config is None:
        raise InputError(f"model.adapter: {settings.adapter} has no adapter_config.json, so it is no peft adapter.")
    stands_beside_its_base = adapter.stamp is not None and any(map(adapter.file, WEIGHT_FILES))
    if base is None or base == adapter:
        base = adapter if stands_beside_its_base else _base_of(adapter, config, known)
    spec = AdapterSpec(
        name=adapter.name,
        hub_revision=adapter.hub_revision,
        has_tokenizer=adapter.file("tokenizer_config.json") is not None,
        has_head=_was_trained_with_head(config),
    )
    return Found(base, adapter, spec)


def _known(record: ModelRecord | AdapterRecord | None) -> Weights | None:
    return Weights(record.name, record.revision, record.stamp) if record else None


def _base_of(adapter: Weights, config: dict[str, Any], known: Weights | None) -> Weights:
    cure = f"Give the base as model.name, and set model.adapter={adapter.name}."
    name = config.get("base_model_name_or_path")
    if not name:
        raise InputError(f"The adapter {adapter.name} does not name its base model. {cure}")
    try:
        return find_weights(name, config.get("revision"), known, f"The base model of {adapter.name}")
    except InputError as error:
        raise InputError(f"{error} {cure}") from None


def _was_trained_with_head(config: dict[str, Any]) -> bool:
    """Without a task type, peft records the class of the model."""
    if config.get("task_type"):
        return bool(config["task_type"] != "FEATURE_EXTRACTION")
    model_class = (config.get("auto_mapping") or {}).get("base_model_class", "")
    return model_class.endswith(("LMHeadModel", "ForCausalLM")) or not model_class.endswith("Model")
