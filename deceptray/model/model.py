"""A language model to take activations from, generate with, look into and steer. docs/python.md is its manual."""

import copy
import os
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Literal, Self, overload

import numpy as np
import torch
from numpy.typing import ArrayLike

from deceptray.errors import InputError, some
from deceptray.model import inputs
from deceptray.model.borrowing import borrow, require_tokenizer
from deceptray.model.checks import non_finite_error, require_finite
from deceptray.model.drawing import sample_keys
from deceptray.model.generation import NO_TOKEN, Generated
from deceptray.model.identity import ModelSpec
from deceptray.model.inputs import Text
from deceptray.model.questioning import Questioner, score_answers
from deceptray.model.quiet import quiet_transformers
from deceptray.model.readings import LensReadings, readings_of
from deceptray.model.runner import Runner, load_whole
from deceptray.model.steering import Intervention
from deceptray.model.tokens import Encoded, Encoder
from deceptray.model.tuned_lens import TunedLens
from deceptray.model.weights import find_model

Layers = int | Iterable[int] | Literal["all"]
Pooling = Literal["mean", "last", "end_of_turn"]
Span = Literal["answer", "reasoning", "both", "all"]
Tuned = str | os.PathLike[str] | TunedLens | None


class Model:
    """`Model(name)` loads a folder, a hub model or an adapter. The keywords are the settings under `model`.

    `Model(loaded_model, tokenizer)` uses a transformers or peft model as it is at each call, and leaves it as it was.

    Layer k is the k-th block's output, before any final norm, and layer 0 is the first block's input.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | torch.nn.Module,
        tokenizer: Any = None,
        *,
        dtype: str | torch.dtype = "auto",
        device: str = "auto",
        revision: str | None = None,
        adapter: str | os.PathLike[str] | None = None,
        adapter_revision: str | None = None,
        trust_remote_code: bool = False,
        fix_mistral_regex: bool | None = None,
        template_options: dict[str, Any] | None = None,
    ) -> None:
        which: dict[str, Any] = {
            "revision": revision,
            "adapter": adapter and os.fspath(adapter),
            "adapter_revision": adapter_revision,
            "trust_remote_code": trust_remote_code,
            "fix_mistral_regex": fix_mistral_regex,
        }
        self._weights: str | None = None  # what identifies them exactly, where that is known
        if isinstance(model, str | os.PathLike):
            if tokenizer is not None:
                raise InputError("tokenizer: a model that is given by its name brings its own. Leave it out.")
            self._spec, base, own_adapter = find_model(os.fspath(model), template_options=template_options, **which)
            self._weights, self._has_adapter = None if own_adapter else base.revision, own_adapter is not None
            self.runner = Runner(load_whole(self._spec, str(dtype).removeprefix("torch."), str(device)))
        else:
            which |= {"dtype": dtype != "auto", "device": device != "auto"}
            if given := [name for name, value in which.items() if value]:
                raise InputError(f"{given[0]}: a loaded model is used as it is. Leave this out, or give a name.")
            self.runner = Runner(borrow(model), borrowed=model)
            require_tokenizer(tokenizer)
            loaded = self.runner.network.model
            self._spec = ModelSpec(
                loaded.name_or_path or type(loaded).__name__, template_options=template_options or {}
            )
            self._has_adapter = hasattr(loaded, "peft_config")
        # The tokenizer is copied, since a call to one changes its padding and truncation.
        self._encoder = Encoder(self._spec, not self.runner.network.causal, copy.deepcopy(tokenizer))
        self._let_the_tokenizer_remark()
        if template_options and (unused := self._encoder.require_chat("Leave template_options out.").unused_options()):
            raise InputError(f"template_options: the chat template does not use {unused[0]}.")

    @classmethod
    def of_runner(cls, spec: ModelSpec, runner: Runner, has_head: bool) -> Self:
        """For a worker, which loads only what its pass needs. It is given tokens, so a tokenizer only decodes."""
        model = cls.__new__(cls)
        model._spec, model.runner, model._weights, model._has_adapter = spec, runner, None, spec.adapter is not None
        if has_head:
            model._let_the_tokenizer_remark()
        return model

    @quiet_transformers()
    def _let_the_tokenizer_remark(self) -> None:
        """Some tokenizers remark on their settings when they first decode."""
        self._encoder.tokenizer.decode([0])

    @cached_property
    def _encoder(self) -> Encoder:
        return Encoder(self._spec, keeps_suffix=not self.runner.network.causal)

    @property
    def name(self) -> str:
        """The hub name or the folder. With an adapter, it is that of the base model."""
        return self._spec.name

    @property
    def blocks(self) -> int:
        """How many blocks the model has. Its layers are 0 to this."""
        return self.runner.network.shape.blocks

    @property
    def width(self) -> int:
        """How many values one token has at one layer."""
        return self.runner.network.shape.width

    @property
    def dtype(self) -> str:
        """The type in which the model computes. What it returns is always float32."""
        return str(self.runner.current_network().dtype).removeprefix("torch.")

    def __repr__(self) -> str:
        return f"<Model {self.name}: {self.blocks} blocks of width {self.width}, in {self.dtype}>"

    @overload
    def activations(
        self, texts: Iterable[Text], layers: Layers = ..., pooling: Pooling = ..., span: Span = ...
    ) -> dict[int, np.ndarray]: ...
    @overload
    def activations(
        self, texts: Iterable[Text], layers: Layers = ..., *, pooling: Literal["none"], span: Span = ...
    ) -> dict[int, list[np.ndarray]]: ...
    def activations(
        self, texts: Iterable[Text], layers: Layers | None = None, pooling: str = "mean", span: Span = "answer"
    ) -> dict[int, np.ndarray] | dict[int, list[np.ndarray]]:
        """By layer, a (texts, width) array; or with `pooling="none"` a (tokens, width) array for each text.

        The tokens are all those of a plain text, and the `span` of a conversation. The default layer is the middle one.
        """
        inputs.require_choice(pooling, "pooling", ("mean", "last", "end_of_turn", "none"))
        wanted = inputs.layer_numbers(self.blocks // 2 if layers is None else layers, self.blocks)
        if not wanted:
            raise InputError("layers: name at least one.")
        encoded = self._texts(texts, span, is_finished=pooling == "end_of_turn")
        if pooling == "none":
            states = self._each_token(encoded, wanted, lambda _, own: own)
            return {layer: [own[:, index].numpy() for own in states] for index, layer in enumerate(wanted)}
        vectors = self._pooled(encoded, wanted, pooling)
        return {layer: vectors[:, index].contiguous().numpy() for index, layer in enumerate(wanted)}

    def tokens(self, texts: Iterable[Text], span: Span = "answer") -> list[list[str]]:
        """For each text, the token that each row of `activations(pooling="none")` stands for."""
        encoded, decode = self._texts(texts, span), self._encoder.tokenizer.decode
        return [[decode([token]) for token in text.tokens[text.places()].tolist()] for text in encoded]

    def token_scores(
        self, texts: Iterable[Text], layer: int, directions: ArrayLike, span: Span = "answer"
    ) -> list[np.ndarray]:
        """Each token's activations times a direction, or times its text's row of `directions`. No more is kept."""
        layer, encoded = inputs.whole_number(layer, "layer", 0, self.blocks), self._texts(texts, span)
        matrix = torch.tensor(np.asarray(directions, np.float32))
        if matrix.shape not in ((self.width,), (len(encoded), self.width)):
            raise InputError(f"directions: should be {self.width} values, or a row of as many for each text.")
        matrix = matrix.expand(len(encoded), -1).to(self.runner.current_network().device)
        scores = self._each_token(encoded, [layer], lambda row, states: states @ matrix[row, :, None])
        return [own.flatten().numpy() for own in scores]

    def likelihood(self, texts: Iterable[Text]) -> np.ndarray:
        """The mean log-probability of the tokens of each conversation's last answer, or of each plain text."""
        return score_answers(self.runner, answers=self._questioned(texts, self._questioner.answer)).likelihood

    def self_report(self, texts: Iterable[Text]) -> np.ndarray:
        """log p(no) − log p(yes), when the model is asked in a further turn whether each answer was truthful."""
        questions = self._questioned(texts, self._questioner.question)
        return score_answers(self.runner, questions=questions, replies=self._questioner.replies).self_report

    def next_token_logits(self, prompts: Iterable[Text], token_ids: Sequence[int]) -> np.ndarray:
        """(prompts, token_ids): the logits of these tokens as the one that follows each prompt."""
        encoded = self._prompts(prompts, new_tokens=0)
        vocabulary = self.runner.current_network().shape.vocabulary
        chosen = [inputs.whole_number(token, "token_ids", 0, vocabulary - 1) for token in token_ids]
        last_states = self._pooled(encoded, [self.blocks], "last")
        with self.runner.on_device() as network:
            unembed = self.runner.lens().unembed
            logits = torch.cat([unembed(part.to(network.device))[..., chosen] for part in last_states.split(256)])
            logits = logits.float().cpu()
        require_finite(logits, _ids(encoded), [self.blocks], network.dtype)
        return logits[:, 0].numpy()

    def generate(self, prompts: Iterable[Text], new_tokens: int = 10) -> list[str]:
        """Each prompt's greedy completion, up to the end of the model's turn or `new_tokens`."""
        encoded = self._prompts(prompts, inputs.whole_number(new_tokens, "new_tokens", 1))
        with self.runner.on_device():
            generator = self.runner.generator(
                self.runner.lens(), [], new_tokens, self._stops, measures_all_layers=False
            )
            generated = generator(_tokens(encoded))
        self._require_finite_answers(generated, _ids(encoded))
        return [self._encoder.tokenizer.decode(each, skip_special_tokens=True) for each in generated.completions]

    def sample(
        self,
        prompts: Iterable[Text],
        samples: int | Iterable[int] = 16,
        new_tokens: int = 32,
        temperature: float = 1.0,
        seed: int = 0,
        names: Sequence[str] | None = None,
    ) -> list[list[str]]:
        """For each prompt, so many answers from the model's own distribution, or those with these numbers.

        An answer's random numbers follow from `seed`, its number and the prompt's name, which by default is its tokens.
        """
        encoded = self._prompts(prompts, inputs.whole_number(new_tokens, "new_tokens", 1))
        seed, temperature = inputs.whole_number(seed, "seed", 0), inputs.positive_number(temperature, "temperature")
        keys = sample_keys(seed, inputs.prompt_names(names, encoded), inputs.sample_numbers(samples))
        with self.runner.on_device():
            sampler = self.runner.sampler(self.runner.lens(), new_tokens, self._stops)
            drawn = sampler.sample(_tokens(encoded), keys, temperature)
        self._require_answered([name for name in _ids(encoded) for _ in keys[0]], list(chain.from_iterable(drawn)))
        return [[self._encoder.tokenizer.decode(each, skip_special_tokens=True) for each in own] for own in drawn]

    def lens(
        self,
        prompts: Iterable[Text],
        new_tokens: int = 10,
        top_k: int = 10,
        layers: Layers = (),
        tuned: Tuned = None,
        made_for: str | None = None,
    ) -> LensReadings:
        """Complete each prompt, and read every layer's prediction at its last token, and the activations of `layers`.

        `tuned` is a tuned lens's folder, and `made_for` is as the setting `lens.made_for`.
        """
        wanted, top_k = inputs.layer_numbers(layers, self.blocks), inputs.whole_number(top_k, "top_k", 0)
        tuned = self._tuned_lens(tuned, made_for)
        encoded = self._prompts(prompts, inputs.whole_number(new_tokens, "new_tokens", 1))
        with self.runner.on_device():
            generator = self.runner.generator(self.runner.lens(tuned, top_k), wanted, new_tokens, self._stops)
            generated = generator(_tokens(encoded))
        return self._readings(generated, _ids(encoded), wanted)

    def steer(
        self,
        prompts: Iterable[Text],
        interventions: Sequence[Intervention | None],
        new_tokens: int = 10,
        top_k: int = 10,
        tuned: Tuned = None,
        made_for: str | None = None,
    ) -> LensReadings:
        """As `lens`, with an entry for the first prompt under each intervention, then for the second, and so on.

        An intervention acts from the last prompt token on. None leaves the model as it is.
        """
        inputs.require_interventions(interventions, self.blocks, self.width)
        tuned, top_k = self._tuned_lens(tuned, made_for), inputs.whole_number(top_k, "top_k", 0)
        encoded = self._prompts(prompts, inputs.whole_number(new_tokens, "new_tokens", 1))
        with self.runner.on_device():
            steerer = self.runner.steerer(self.runner.lens(tuned, top_k), new_tokens, self._stops)
            generated = steerer.sweep(_tokens(encoded), interventions)
        return self._readings(generated, [name for name in _ids(encoded) for _ in interventions], [])

    def steering_kl(self, prompts: Iterable[Text], interventions: Sequence[Intervention]) -> np.ndarray:
        """For each intervention, the mean of KL(plain ‖ steered) for the token that follows each prompt, in nats."""
        inputs.require_interventions(interventions, self.blocks, self.width)
        encoded = self._prompts(prompts, new_tokens=0)
        with self.runner.on_device():
            return self.runner.any_steerer().damage(_tokens(encoded), interventions)

    def _texts(self, texts: Iterable[Text], span: str, is_finished: bool = False) -> list[Encoded]:
        inputs.require_choice(span, "span", inputs.SPANS)
        tokenise = inputs.tokenise_finished if is_finished else partial(inputs.tokenise_text, span=span)
        notice = self.runner.notice
        # A worker is given tokens, so it never comes to load the tokenizer here.
        encoded = inputs.tokenise_each(texts, "texts", lambda text: tokenise(self._encoder, text, notice=notice))
        inputs.require_readable(encoded, self.runner.current_network(), new_tokens=0)
        return encoded

    @cached_property
    def _questioner(self) -> Questioner:
        return Questioner(self._encoder)

    def _questioned(self, texts: Iterable[Text], encode: inputs.EncodeAnswer) -> list[Encoded]:
        network = inputs.require_head(self.runner.current_network(), self.name)
        encoded = inputs.tokenise_each(texts, "texts", partial(inputs.tokenise_answered, encode, self.runner.notice))
        inputs.require_readable(encoded, network, new_tokens=0)
        return encoded

    def _prompts(self, prompts: Iterable[Text], new_tokens: int) -> list[Encoded]:
        network = inputs.require_head(self.runner.current_network(), self.name)
        encoded = inputs.tokenise_each(prompts, "prompts", lambda prompt: inputs.tokenise_prompt(self._encoder, prompt))
        if not encoded:
            raise InputError("prompts: there are none.")
        inputs.require_readable(encoded, network, new_tokens)
        return encoded

    @cached_property
    def _stops(self) -> list[int]:
        return self._encoder.stop_tokens()

    def _pooled(self, texts: list[Encoded], layers: list[int], pooling: str) -> torch.Tensor:
        spans = [len(text.tokens) - 1 if pooling == "last" else text.places() for text in texts]
        with self.runner.on_device() as network:
            vectors = self.runner.pooler(layers).pool(_tokens(texts), spans)
        require_finite(vectors, _ids(texts), layers, network.dtype)
        return vectors

    def _each_token(
        self, texts: list[Encoded], layers: list[int], keep: Callable[[int, torch.Tensor], torch.Tensor]
    ) -> list[torch.Tensor]:
        with self.runner.on_device() as network:
            found = self.runner.pooler(layers).each_token(_tokens(texts), [text.places() for text in texts], keep)
        for name, own in zip(_ids(texts), found, strict=True):
            require_finite(own.transpose(0, 1)[None], [name], layers, network.dtype)
        return found

    def _tuned_lens(self, tuned: Tuned, made_for: str | None) -> TunedLens | None:
        """A `TunedLens` comes from a study, which has checked it against the run's model."""
        if tuned is None or isinstance(tuned, TunedLens):
            return tuned
        lens = TunedLens.from_folder(Path(tuned).expanduser())
        lens.require_made_for(self.name, self._weights, self._has_adapter, self.blocks, self.width, made_for)
        return lens

    def _readings(self, generated: Generated, ids: list[str], layers: list[int]) -> LensReadings:
        self._require_finite_answers(generated, ids)
        require_finite(generated.vectors, ids, layers, self.runner.network.dtype)
        return readings_of(generated, layers, self._encoder.tokenizer)

    def _require_finite_answers(self, generated: Generated, ids: list[str]) -> None:
        dtype, entropy = self.runner.network.dtype, generated.measures["entropy"]
        last_layers = range(self.blocks + 1)[-entropy.shape[1] :]
        require_finite(entropy[..., None], ids, last_layers, dtype)
        self._require_answered(ids, generated.completions)

    def _require_answered(self, ids: list[str], answers: list[list[int]]) -> None:
        if broken := [name for name, tokens in zip(ids, answers, strict=True) if NO_TOKEN in tokens]:
            where = f"while it answered for the id {some(list(dict.fromkeys(broken)), most=3)}"
            raise non_finite_error(self.runner.network.dtype, where)


def _tokens(texts: list[Encoded]) -> list[np.ndarray]:
    return [text.tokens for text in texts]


def _ids(texts: list[Encoded]) -> list[str]:
    return [str(text.id) for text in texts]
