"""Texts, prompts and conversations as token ids."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from tokenizers.decoders import DecodeStream
from transformers import AutoTokenizer

from deceptray.conversations.turns import Conversation, Span
from deceptray.errors import InputError
from deceptray.model.chat import ChatTemplate
from deceptray.model.hub import fetch_optional_files, model_file
from deceptray.model.identity import ModelSpec
from deceptray.model.quiet import quiet_transformers
from deceptray.model.splitting import Splitter
from deceptray.model.structure import read_config
from deceptray.model.tekken import correct_splitting
from deceptray.model.transcripts import Transcriber, Transcript
from deceptray.model.turn_endings import ending_of_turn, with_whole_answer


class Encoded(NamedTuple):
    """A text's token ids."""

    tokens: np.ndarray
    pooled: np.ndarray | None = None  # the places of the tokens to be pooled, unless that is all of them
    id: str | None = None  # what a message calls the text

    def places(self) -> np.ndarray:
        """The places of the tokens to be pooled."""
        return np.arange(len(self.tokens)) if self.pooled is None else self.pooled


def _load_tokenizer(spec: ModelSpec, config: Any) -> Any:
    fetch_optional_files(spec.name, spec.revision)
    try:
        tokenizer = AutoTokenizer.from_pretrained(
            spec.name, **spec.hub_options, config=config, mistral_format=False, fix_mistral_regex=spec.fix_mistral_regex
        )
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"model.name: cannot load {spec.name}'s tokenizer: {str(error).splitlines()[0]}") from None
    if spec.fix_mistral_regex:
        correct_splitting(tokenizer)
    return tokenizer


class Encoder:
    """A model's tokenizer, with deceptray's rules for special tokens and conversations."""

    @quiet_transformers()
    def __init__(self, spec: ModelSpec, keeps_suffix: bool = False, tokenizer: Any = None) -> None:
        """`keeps_suffix` is for encoders, which are trained with a closing token. A given `tokenizer` is not loaded."""
        config = None
        if spec.adapter and spec.adapter.has_tokenizer:  # fine-tuning may have changed the chat template
            config = read_config(spec)  # an adapter has none, and a mirror's way of saying so fails in transformers
            spec = replace(spec, name=spec.adapter.name, revision=spec.adapter.hub_revision)
        self._name, self._revision = spec.name, spec.revision
        self._template_options = spec.template_options
        self._has_files = tokenizer is None
        self.tokenizer = _load_tokenizer(spec, config) if tokenizer is None else tokenizer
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

    def _add_special_tokens(self, ids: list[int] | np.ndarray) -> np.ndarray:
        has_prefix = list(ids[: len(self.prefix)]) == self.prefix
        return np.concatenate([[] if has_prefix else self.prefix, ids, self._suffix]).astype(np.int32)

    def texts(self, texts: Sequence[str]) -> list[Encoded]:
        """With the tokenizer's BOS unless the text starts with one, and with no EOS."""
        return [Encoded(self._add_special_tokens(ids)) for ids in self.without_special_tokens(texts)]

    @cached_property
    def chat(self) -> ChatTemplate | None:
        """The model's chat template, if it has one."""
        if not self.tokenizer.chat_template:
            # Vision models may keep it in this file, which only their processor reads.
            file = model_file(self._name, "chat_template.json", self._revision) if self._has_files else None
            if file is None:
                return None
            self.tokenizer.chat_template = json.loads(file.read_text(encoding="utf-8"))["chat_template"]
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

    @cached_property
    def _transcriber(self) -> Transcriber:
        return Transcriber(self.require_chat("Use an instruction-tuned model for a corpus of conversations."))

    def conversation(self, conversation: Conversation, span: Span = "answer") -> tuple[Encoded, list[str]]:
        """Its tokens up to the last that is pooled, and any notices about how its turns had to be given."""
        transcript = self._transcriber(conversation, span)
        encoded = self._tokenise(transcript)
        if len(encoded.places()) == 0:
            raise InputError("the part of the conversation to be pooled gives no token.")
        return encoded, transcript.notices

    @cached_property
    def _ending(self) -> str:
        chat = self.require_chat("It has no token that ends a turn, so pool by `last` or `mean`.")
        return ending_of_turn(chat, self.tokenizer.get_added_vocab(), self.tokenizer.eos_token)

    def finished_turn(
        self, said: Conversation | str, limit: int | None = None, with_answer: bool = False
    ) -> tuple[Encoded, list[str]]:
        """As `conversation`, with the whole answer, and then the token that ends the turn, which alone is pooled.

        To fit a `limit` it is cut as by `shorten`, but keeps its ending. `with_answer` pools the answer too.
        """
        ending = self._ending
        transcript = self._transcriber(with_whole_answer(said), "answer")
        rest_of_call, own_ending, _ = transcript.closing.partition(ending.strip())
        encoded = self._tokenise(replace(transcript, text=transcript.text + rest_of_call + (own_ending or ending)))
        if limit is not None and len(encoded.tokens) > limit:
            encoded = self._shorten_before_ending(encoded, limit)
        end = np.array([len(encoded.tokens) - len(self._suffix) - 1])
        return Encoded(encoded.tokens, np.union1d(encoded.places(), end) if with_answer else end), transcript.notices

    def _shorten_before_ending(self, text: Encoded, limit: int) -> Encoded:
        end = len(text.tokens) - len(self._suffix)
        answer = text.places()[text.places() < end - 1]
        if len(answer) == 0:  # the turn has only reasoning
            answer = np.array([end - 2])
        ending = np.arange(answer[-1] + 1, end)
        if limit <= len(self.prefix) + len(ending) + len(self._suffix):
            raise InputError(f"{limit} tokens leave no room for an answer. Raise extract.max_tokens.")
        kept = self.shorten(Encoded(np.delete(text.tokens, ending), answer), limit - len(ending))
        return kept._replace(tokens=np.insert(kept.tokens, len(kept.tokens) - len(self._suffix), text.tokens[ending]))

    @cached_property
    def _splitter(self) -> Splitter:
        return Splitter(self.tokenizer)

    def _tokenise(self, transcript: Transcript) -> Encoded:
        ids, starts, ends = self._splitter(transcript.text)
        is_pooled = np.zeros(len(starts), bool)
        for start, end in transcript.pooled:
            # A tokenizer may give a token of white space no width.
            is_pooled |= ((ends > start) & (starts < end)) | ((starts > start) & (ends <= end))
        tokens = self._add_special_tokens(ids)
        added_before = len(tokens) - len(self._suffix) - len(is_pooled)
        return Encoded(tokens, added_before + np.flatnonzero(is_pooled))

    def shorten(self, text: Encoded, limit: int) -> Encoded:
        """A text keeps its beginning. A conversation loses its earliest turns first, then its answer's end."""
        tokens, pooled = text.tokens, text.pooled
        first = 0 if pooled is None else pooled[0]
        dropped = min(len(tokens) - limit, max(0, first - len(self.prefix)))
        tokens = np.delete(tokens, np.s_[len(self.prefix) : len(self.prefix) + dropped])[: limit - len(self._suffix)]
        if pooled is not None:
            pooled = pooled[pooled - dropped < len(tokens)] - dropped
        return Encoded(np.append(tokens, self._suffix).astype(np.int32), pooled, text.id)

    def pieces(self, tokens: np.ndarray, with_special: bool = False) -> list[str]:
        """The text of each token. A character that takes several tokens belongs to the last of them."""
        stream = DecodeStream(skip_special_tokens=not with_special)
        return [stream.step(self.tokenizer.backend_tokenizer, token) or "" for token in tokens.tolist()]

    def describe(self) -> dict[str, Any]:
        """What run.json records of the tokenizer."""
        return {"class": type(self.tokenizer).__name__, "backend": "tokenizers", "prefix": self.prefix}
