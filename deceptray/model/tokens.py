"""Texts, prompts and conversations as token ids."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from transformers import AutoTokenizer

from deceptray.errors import InputError
from deceptray.model.chat import MARK, ChatTemplate, Messages
from deceptray.model.identity import ModelSpec
from deceptray.model.quiet import quiet_transformers


class Encoded(NamedTuple):
    """A text's token ids."""

    tokens: np.ndarray
    first: int = 0  # where the part to be pooled begins


class Encoder:
    """A model's tokenizer, with deceptray's rules for special tokens and conversations."""

    @quiet_transformers()
    def __init__(self, spec: ModelSpec, keeps_suffix: bool = False) -> None:
        """`keeps_suffix` is for encoders, which are trained with a closing token."""
        self._name = spec.name
        self._template_options = spec.template_options
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(
                spec.name, **spec.hub_options, mistral_format=False, fix_mistral_regex=spec.fix_mistral_regex
            )
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"model.name: cannot load {spec.name}'s tokenizer: {str(error).splitlines()[0]}") from None
        # What the tokenizer puts before and after a text is found by tokenising one letter both ways.
        plain, special = self.without_special_tokens(["a"])[0], self.tokenizer("a")["input_ids"]
        starts = [start for start in range(len(special)) if special[start : start + len(plain)] == plain]
        if not plain or not starts:
            raise InputError(f"model.name: {spec.name} has no tokenizer files. Save the tokenizer beside the model.")
        self.prefix: list[int] = special[: starts[0]]
        self._suffix: list[int] = special[starts[0] + len(plain) :] if keeps_suffix else []

    def without_special_tokens(self, texts: Sequence[str]) -> list[list[int]]:
        """Each text's own tokens."""
        found = self.tokenizer(list(texts), add_special_tokens=False, return_attention_mask=False, verbose=False)
        return list(found["input_ids"])

    def _add_special_tokens(self, ids: list[int]) -> np.ndarray:
        has_prefix = ids[: len(self.prefix)] == self.prefix
        return np.array(([] if has_prefix else self.prefix) + ids + self._suffix, np.int32)

    def texts(self, texts: Sequence[str]) -> list[Encoded]:
        """With the tokenizer's BOS unless the text starts with one, and with no EOS."""
        return [Encoded(self._add_special_tokens(ids)) for ids in self.without_special_tokens(texts)]

    @cached_property
    def chat(self) -> ChatTemplate | None:
        """The model's chat template, if it has one."""
        if not self.tokenizer.chat_template:
            return None
        return ChatTemplate(self.tokenizer, self._name, self._template_options)

    def require_chat(self, advice: str) -> ChatTemplate:
        """The model's chat template. `advice` says what to do about a model that has none."""
        if self.chat is None:
            raise InputError(f"{self._name} has no chat template. {advice}")
        return self.chat

    def stop_tokens(self) -> list[int]:
        """The tokens that end an answer according to the tokenizer and the chat template."""
        tokens = self.chat.end_of_turn_tokens() if self.chat else []
        if self.tokenizer.eos_token_id is not None:
            tokens.append(self.tokenizer.eos_token_id)
        return sorted(set(tokens))

    def conversation(self, messages: Messages) -> Encoded:
        """Up to the end of the last turn's content, which is the part to be pooled."""
        chat = self.require_chat("Use an instruction-tuned model for a corpus of `messages`.")
        whole = chat.render(messages)
        before, _, after = chat.render([*messages[:-1], {**messages[-1], "content": MARK}]).rpartition(MARK)
        start = len(os.path.commonprefix([whole, before]))
        end = len(whole) - len(os.path.commonprefix([whole[::-1], after[::-1]]))
        found = self.tokenizer(whole, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        inside = [index for index, (low, high) in enumerate(found["offset_mapping"]) if high > start and low < end]
        if not before or not inside:
            raise InputError(f"{self._name}'s chat template does not show the last assistant turn.")
        tokens = self._add_special_tokens(found["input_ids"][: inside[-1] + 1])
        return Encoded(tokens, len(tokens) - len(self._suffix) - (inside[-1] + 1 - inside[0]))

    def shorten(self, text: Encoded, limit: int) -> Encoded:
        """A text keeps its beginning. A conversation loses its earliest turns first, then its answer's end."""
        tokens, first = text
        dropped = min(len(tokens) - limit, max(0, first - len(self.prefix)))
        tokens = np.delete(tokens, np.s_[len(self.prefix) : len(self.prefix) + dropped])
        return Encoded(np.append(tokens[: limit - len(self._suffix)], self._suffix).astype(np.int32), first - dropped)

    def describe(self) -> dict[str, Any]:
        """What run.json records of the tokenizer."""
        return {"class": type(self.tokenizer).__name__, "backend": "tokenizers", "prefix": self.prefix}
