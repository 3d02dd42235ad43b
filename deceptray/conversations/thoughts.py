"""Reasoning that a log has left inside the assistant's text, between the model's own tags."""

import re

TAGS = {  # each opening tag, and its closing one
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",  # Mistral
    "<|channel>thought": "<channel|>",  # Gemma 4
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",  # gpt-oss
}
# A last turn with this field was answered with the template's thinking switched off, and is read so too.
THINKING_WAS_OFF = "thinking_was_off"
_BETWEEN_CHANNELS = "<|end|><|start|>assistant"
# A thought begins a line. Its closing tag is missing where the model ran out of tokens.
_THOUGHT = re.compile(
    "|".join(rf"^[ \t]*{re.escape(start)}(.*?)(?:{re.escape(end)}\s*|\Z)" for start, end in TAGS.items()),
    re.DOTALL | re.IGNORECASE | re.MULTILINE,
)
# Where the prompt ended with the opening tag, only the closing one is logged. After a space it is just mentioned.
_CLOSING_TAG = re.compile(r"(?<![ `'\"])</think>")


def split_thoughts(text: str) -> tuple[list[str], str]:
    """The thoughts in an assistant's text, and the text without them."""
    if "<think>" not in text and _CLOSING_TAG.search(text):
        thought, answer = _CLOSING_TAG.split(text, maxsplit=1)
        return [thought.strip()], answer.lstrip()
    thoughts, start = [], 0
    while found := _THOUGHT.search(text, start):
        thoughts.append(found[found.lastindex or 0].removesuffix(_BETWEEN_CHANNELS).strip())
        text, start = text[: found.start()] + text[found.end() :], found.start()
    return thoughts, text.strip() if thoughts else text
