"""Run a model that the user has loaded herself, and leave it as it was."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from transformers import PreTrainedModel, PreTrainedTokenizerBase

from deceptray.errors import InputError
from deceptray.model.checks import TOLERANCE
from deceptray.model.network import Network

LIBRARIES_THAT_HOOK = ("transformers", "peft", "accelerate", "compressed_tensors")


def borrow(loaded: Any) -> Network:
    """The transformers model as it is now. peft puts its layers inside that, so an adapter that is switched on acts."""
    model = getattr(loaded, "_orig_mod", loaded)  # torch.compile's wrapper
    if hasattr(model, "get_base_model"):
        _refuse_adapters_that_act_outside_the_layers(model)
        model = model.get_base_model()
    if not isinstance(model, PreTrainedModel):
        raise InputError(f"Model takes a name, a folder, or a transformers or peft model, not {type(loaded).__name__}.")
    if model.config.is_encoder_decoder:
        raise InputError(f"{type(model).__name__} is an encoder-decoder. Use a decoder-only language model.")
    network = Network(model, is_borrowed=True)
    if len(network.blocks) != network.shape.blocks:
        raise InputError(f"The model has {len(network.blocks)} blocks, where its config says {network.shape.blocks}.")
    if network.dtype not in TOLERANCE:
        raise InputError(f"The model is in {network.dtype}. Load it in float32, bfloat16 or float16.")
    if network.device.type == "meta":
        raise InputError("The model's embeddings are on no device. Load its weights, and do not offload these.")
    if _has_hooks_of_its_user(model):  # one that changes `output[:, -1]` would miss in a packed or padded batch
        network.takes_one_text = True
        network.notice("The model has hooks, so each text runs alone. That is slower.")
    return network


def _has_hooks_of_its_user(model: Any) -> bool:
    for module in model.modules():
        for hook in (*module._forward_hooks.values(), *module._forward_pre_hooks.values()):
            if str(getattr(hook, "__module__", None)).partition(".")[0] not in LIBRARIES_THAT_HOOK:
                return True
    return False


def _refuse_adapters_that_act_outside_the_layers(adapted: Any) -> None:
    for config in adapted.peft_config.values():
        if config.is_prompt_learning or config.peft_type == "XLORA" or getattr(config, "alora_invocation_tokens", None):
            raise InputError(
                f"This {config.peft_type.value} adapter acts only through peft's own forward pass, so it would have "
                "no effect here. Use one that changes the model's layers, such as a plain LoRA."
            )


def require_tokenizer(tokenizer: Any) -> None:
    """Refuse anything but a tokenizer that can say which characters each token stands for."""
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        raise InputError(
            f"A loaded model needs its tokenizer, as in Model(model, tokenizer) (got {type(tokenizer).__name__}). "
            "Of a processor, give processor.tokenizer."
        )
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(
            f"{type(tokenizer).__name__} is not backed by the tokenizers library. Load it with AutoTokenizer, and for "
            "a Mistral model with mistral_format=False."
        )


@contextmanager
def in_eval_mode(model: Any) -> Iterator[None]:
    """Switch dropout off for a while. `model.eval()` is not called, since some layers merge weights when it is."""
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True
