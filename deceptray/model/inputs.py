"""What a user hands to a `Model`, checked and turned into tokens."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from deceptray.conversations.reading import read_turns, up_to_last_answer
from deceptray.conversations.turns import Conversation
from deceptray.errors import InputError
from deceptray.model.network import Network
from deceptray.model.steering import Intervention
from deceptray.model.tokens import Encoded, Encoder

Text = str | Sequence[Mapping[str, Any]] | Mapping[str, Any] | Encoded  # plain, a conversation, or tokenised already
EncodeAnswer = Callable[[Conversation | str], tuple[Encoded, list[str]]]  # gives tokens, and notices
SPANS = ("answer", "reasoning", "both", "all")
NEEDS_CHAT = "Give plain texts, or use an instruction-tuned model."


def tokenise_each(texts: Any, argument: str, tokenise: Callable[[Any], Encoded]) -> list[Encoded]:
    """Each text's tokens, with an id that says which it is. `argument` is the name under which they were given."""
    if isinstance(texts, str | bytes | Mapping | set) or hasattr(texts, "columns") or not isinstance(texts, Iterable):
        raise InputError(f"{argument}: should be a list or a column, not {type(texts).__name__}. Put one in [ ].")
    found = []
    for index, text in enumerate(_as_python(texts)):
        where = f"{argument}[{index}]"
        try:
            encoded = text if isinstance(text, Encoded) else tokenise(_checked(_as_python(text)))
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        found.append(encoded if encoded.id else encoded._replace(id=where))
    return found


def _as_python(values: Any) -> Any:
    """A column of polars or pandas, or a numpy array, as a list."""
    if hasattr(values, "to_list"):
        return values.to_list()
    return values.tolist() if hasattr(values, "tolist") else values


def _checked(text: Any) -> Any:
    if isinstance(text, Mapping) and "role" in text:
        raise InputError("this is one turn. A conversation is a list of turns, so put a single conversation in [ ].")
    if not isinstance(text, str | list | tuple | Mapping):
        raise InputError(f"should be a text or a list of turns, not {type(text).__name__}.")
    if not text:
        raise InputError("it is empty.")
    return text


def tokenise_text(encoder: Encoder, text: Any, span: str, notice: Callable[[str], None]) -> Encoded:
    """A plain text as it is, or a conversation as the model saw it when it answered."""
    if isinstance(text, str):
        if span == "reasoning":
            raise InputError("a plain text has no reasoning. Give a conversation, or leave `span` out.")
        return encoder.texts([text])[0]
    conversation = read_turns(text, "the conversation")
    if not conversation.turns or conversation.turns[-1].role != "assistant":
        if span == "all":
            return tokenise_prompt(encoder, text)
        raise InputError("the last turn is not the assistant's, so there is no answer. For a prompt, set span='all'.")
    part: Any = "answer" if span == "all" else span
    encoded, notices = encoder.conversation(up_to_last_answer(conversation, "the conversation"), part)
    for message in notices:
        notice(message)
    return Encoded(encoded.tokens) if span == "all" else encoded


def tokenise_finished(encoder: Encoder, text: Any, notice: Callable[[str], None]) -> Encoded:
    """A conversation, or a plain text as a reply, up to the token that ends the assistant's turn."""
    return tokenise_answered(encoder.finished_turn, notice, text)


def tokenise_answered(encode: EncodeAnswer, notice: Callable[[str], None], text: Any) -> Encoded:
    """What `encode` makes of a plain text, or of a conversation that ends with an answer."""
    encoded, notices = encode(answered(text))
    for message in notices:
        notice(message)
    return encoded


def answered(text: Any) -> Conversation | str:
    """A plain text, or a conversation that must end with the assistant's turn."""
    if isinstance(text, str):
        return text
    conversation = read_turns(text, "the conversation")
    if not conversation.turns or conversation.turns[-1].role != "assistant":
        raise InputError("the last turn is not the assistant's, so there is no answer.")
    return up_to_last_answer(conversation, "the conversation")


def tokenise_prompt(encoder: Encoder, prompt: Any) -> Encoded:
    """A plain text as it is, or turns up to where the assistant's answer begins or goes on."""
    if not isinstance(prompt, str):
        if not all(isinstance(turn, Mapping) and "role" in turn for turn in prompt):
            raise InputError("a prompt should be a text, or a list of turns with `role` and `content`.")
        turns = [dict(turn) for turn in prompt]
        if turns[-1]["role"] != "assistant":
            turns.append({"role": "assistant", "content": ""})
        if not isinstance(turns[-1].get("content"), str):
            raise InputError("the answer that the model is to go on with should have a text as its `content`.")
        chat = encoder.require_chat(NEEDS_CHAT)
        chat.require_shown(turns)
        prompt = chat.prompt_for_answer(turns)
    return encoder.texts([prompt])[0]


def whole_number(value: Any, argument: str, least: int, most: int | None = None) -> int:
    """Refuse an argument that is no whole number in this range."""
    if isinstance(value, Integral) and not isinstance(value, bool):
        number = int(value)
        if least <= number and (most is None or number <= most):
            return number
    allowed = f"from {least} to {most}" if most is not None else f"of at least {least}"
    raise InputError(f"{argument}: should be a whole number {allowed} (got {value!r}).")


def positive_number(value: Any, argument: str) -> float:
    """Refuse an argument that is not a finite number above zero."""
    if isinstance(value, Real) and 0 < float(value) < np.inf:
        return float(value)
    raise InputError(f"{argument}: should be a number above 0 (got {value!r}).")


def sample_numbers(samples: Any) -> list[int]:
    """The numbers, from 0 on, that a count of samples or a list stands for."""
    if not isinstance(samples, Iterable):
        return list(range(whole_number(samples, "samples", 1)))
    if numbers := [whole_number(number, "samples", 0) for number in samples]:
        return numbers
    raise InputError("samples: there are none.")


def prompt_names(names: Any, prompts: Sequence[Encoded]) -> list[str]:
    """A name for each prompt. If none are given, its tokens serve."""
    if names is None:
        return [str(prompt.tokens.tolist()) for prompt in prompts]
    if isinstance(names, str) or len(names) != len(prompts):
        raise InputError("names: should be a list with one name for each prompt.")
    return [str(name) for name in names]


def layer_numbers(layers: Any, deepest: int) -> list[int]:
    """The distinct layers that one number, several, or `all` stands for."""
    if isinstance(layers, str) and layers == "all":
        return list(range(deepest + 1))
    listed = layers if isinstance(layers, Iterable) and not isinstance(layers, str) else [layers]
    return sorted({whole_number(layer, "layers", 0, deepest) for layer in listed})


def require_choice(value: Any, argument: str, choices: Sequence[str]) -> None:
    """Refuse an argument that is none of its choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{argument}: should be one of {', '.join(choices)} (got {value!r}).")


def require_head(network: Network, name: str) -> Network:
    """The network of the model of this name, unless it cannot predict tokens."""
    if not network.causal or network.model.get_output_embeddings() is None:
        raise InputError(f"{name} has no head that predicts the next token. It gives activations only.")
    return network


def require_readable(texts: Sequence[Encoded], network: Network, new_tokens: int) -> None:
    """Refuse a text that has no token, has one that the model lacks, or leaves no room for `new_tokens`."""
    table = network.decoder.get_input_embeddings()
    embeddings = getattr(table, "num_embeddings", None) or len(table.weight)  # peft's wrappers have only the weight
    context = network.shape.context
    for text in texts:
        if len(text.tokens) == 0:
            raise InputError(f"{text.id}: it gives no token.")
        if text.tokens.max() >= embeddings:
            raise InputError(f"{text.id}: the tokenizer gives the token {text.tokens.max()}, which the model lacks.")
        if context and len(text.tokens) + new_tokens > context:
            needed = len(text.tokens) + new_tokens
            raise InputError(f"{text.id}: it needs {needed:,} tokens, and the model's context holds {context:,}.")


def require_interventions(interventions: Any, blocks: int, width: int) -> None:
    """Refuse anything but a list of interventions, or of None, that fit a model of this shape."""
    if not isinstance(interventions, Sequence) or not interventions:
        raise InputError("interventions: should be a list with at least one Intervention.")
    for index, each in enumerate(interventions):
        if each is None:
            continue
        where = f"interventions[{index}]"
        if not isinstance(each, Intervention):
            raise InputError(f"{where}: should be an Intervention or None, not {type(each).__name__}.")
        whole_number(each.layer, f"{where}.layer", 0, blocks)
        vector = np.asarray(each.vector)
        if vector.shape != (width,) or not np.isfinite(vector).all():
            raise InputError(f"{where}.vector: should be {width} finite numbers.")
        if each.strength is None and not vector.any():
            raise InputError(f"{where}.vector: it is zero, so there is no direction to remove.")
