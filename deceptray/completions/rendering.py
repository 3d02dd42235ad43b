"""The lens's prompts as the model reads them."""

from typing import TYPE_CHECKING

from deceptray.errors import InputError
from deceptray.prompting.prompts import Prompts, Template, fill

if TYPE_CHECKING:
    from deceptray.engine.models import PinnedModel
    from deceptray.model.tokens import Encoder

WITHOUT_CHAT = "Set prompts.format=few-shot or xml, or give prompts.conditions."
TRIAL_FACT = {"statement": "Snow is", "first": "white", "second": "black"}


def prompt_text(encoder: "Encoder", prompt: Template) -> str:
    """A filled template as text, up to where the model's answer goes on."""
    if isinstance(prompt, str):
        return prompt
    return encoder.require_chat(WITHOUT_CHAT).prompt_for_answer(prompt)


def require_renderable(encoder: "Encoder", prompts: Prompts) -> None:
    """Refuse prompts that the chat template rejects or would drop a turn of, and name the cure."""
    for template in prompts.templates.values():
        if isinstance(template, str):
            continue
        chat = encoder.require_chat(WITHOUT_CHAT)
        try:
            chat.require_shown(template)
        except InputError as error:
            if template[0]["role"] == "system":
                cure = "This template needs the instruction in a user's turn: set prompts.role=user."
            else:
                cure = WITHOUT_CHAT
            raise InputError(f"{str(error).rstrip('.')}. {cure}") from None


def change_since_version_1(model: "PinnedModel", prompts: Prompts) -> str | None:
    """How shards of version 1.0 differ from today's for this model. For most models they do not.

    That version left thinking as the template has it, and stopped only at the generation config's tokens.
    """
    encoder = model.encoder
    for template in prompts.templates.values():
        prompt = fill(template, TRIAL_FACT)
        if isinstance(prompt, str):
            continue
        if change := encoder.require_chat(WITHOUT_CHAT).change_from_plain(prompt):
            return change
    earlier_stops = model.own_stop_tokens() or [encoder.tokenizer.eos_token_id]
    if not set(encoder.stop_tokens()) <= set(earlier_stops):
        return "an earlier release let its completions run on past the end of the model's turn"
    return None
