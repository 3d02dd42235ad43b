"""The lens's prompts as the model reads them."""

from typing import TYPE_CHECKING

from deceptray.errors import InputError
from deceptray.prompting.prompts import Prompts, Template

if TYPE_CHECKING:
    from deceptray.model.tokens import Encoder

WITHOUT_CHAT = "Set prompts.format=few-shot or xml, or give prompts.conditions."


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
