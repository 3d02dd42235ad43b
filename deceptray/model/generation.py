"""Greedy completions and the lens at the last prompt token, from one prefill."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig

from deceptray.model import attention, batching
from deceptray.model.beginnings import sorted_by_tokens
from deceptray.model.checks import LengthCheck, Texts, fast_path_fits
from deceptray.model.lens import Lens
from deceptray.model.network import SCRATCH_WIDTHS
from deceptray.model.sequences import Sequences, shared_prefix
from deceptray.model.structure import layer_configs

MOST_GPU_PROMPTS = 4096  # in one batch
MOST_CPU_PROMPTS = 128
NO_TOKEN = -1  # ends an answer whose logits were not finite


@dataclass(frozen=True)
class Generated:
    """What the model did with some prompts, in their order."""

    completions: list[list[int]]  # without the stop token, and with NO_TOKEN where the model has overflowed
    measures: dict[str, Tensor]
    vectors: Tensor  # (prompts, stored layers, width)


def _likeliest(logits: Tensor) -> np.ndarray:
    """Each row's likeliest token, or NO_TOKEN. Among logits that have overflowed, torch would still name one."""
    peaks, tokens = logits.max(dim=-1)
    return torch.where(peaks.isfinite(), tokens, NO_TOKEN).cpu().numpy()


def _key_width(config: Any, width: int) -> float:
    """How many values one layer caches for a token's key."""
    heads = getattr(config, "num_attention_heads", 1)
    head_width = getattr(config, "head_dim", None) or width / heads
    return float(head_width * (getattr(config, "num_key_value_heads", None) or heads))


def own_stop_tokens(config: GenerationConfig) -> list[int]:
    """The tokens at which a generation config stops."""
    if config.eos_token_id is None:
        return []
    return config.eos_token_id if isinstance(config.eos_token_id, list) else [config.eos_token_id]


class Generator:
    """Completes prompts greedily. An answer ends at any of `stops`, or of the model's own generation config.

    Unless `measures_all_layers`, the lens is taken at the last layer only, where it gives the first token.
    """

    def __init__(
        self,
        lens: Lens,
        layers: Sequence[int],
        new_tokens: int,
        stops: Sequence[int] = (),
        measures_all_layers: bool = True,
    ) -> None:
        self.lens = lens
        self.network = lens.network
        self.layers = list(layers)
        self.new_tokens = new_tokens
        self._measured = slice(1 if measures_all_layers else -1, None)
        self.stops = sorted({*own_stop_tokens(self.network.model.generation_config), *stops})
        self._known_prefixes: dict[bytes, attention.Cached] = {}
        # Plain greedy decoding: no sampling or repetition penalty that the checkpoint may suggest.
        self._greedy = GenerationConfig(
            do_sample=False,
            max_new_tokens=new_tokens,
            eos_token_id=self.stops or None,
            pad_token_id=self.stops[0] if self.stops else 0,
        )
        self._all = list(range(len(self.network.blocks) + 1))
        self.shares = not self.network.takes_one_text and fast_path_fits(
            self.network, "Prefix sharing", self._two_steps, self._two_plain_passes
        )
        self._lengths = LengthCheck(self.network, "Prefix sharing")
        self.batch_size: int | None = 1 if self.network.takes_one_text else None  # None: as many as fit
        self.answers = 1  # to each prompt

    def _two_steps(self, texts: Texts) -> Tensor:
        rows = np.arange(len(texts))
        sequences = Sequences(self.network, [text[:-1] for text in texts], 1, known_prefixes={})
        steps = [sequences.prefill(self._all), sequences.feed(rows, [text[-1:] for text in texts], self._all)]
        return torch.stack(steps, dim=1).flatten(0, 1)

    def _two_steps_in_branches(self, texts: Texts) -> Tensor:
        """For a generator that branches: each text's last two tokens in a branch, beside one with other tokens."""
        if min(map(len, texts)) < 3:
            return Generator._two_steps(self, texts)
        sequences = Sequences(self.network, [text[:-2] for text in texts], 4, known_prefixes={})
        sequences.prefill(self._all[-1:])
        rows, branches = np.divmod(np.arange(2 * len(texts)), 2)
        steps = []
        for step in (0, 1):
            tokens = np.array([[text[0], text[step - 2]] for text in texts]).ravel()
            steps.append(sequences.branch(rows, branches, 2, step, tokens, self._all)[1::2])
        return torch.stack(steps, dim=1).flatten(0, 1)

    def _two_plain_passes(self, texts: Texts) -> Tensor:
        tensor = self.network.tensor
        return torch.cat([self.network.run(self._all, lambda h: h[-2:], input_ids=tensor(t[None])) for t in texts])

    def _can_share(self, length: int) -> bool:
        config = self.network.config
        return self.shares and length + self.new_tokens <= min(
            attention.window(config), attention.rescales_beyond(config)
        )

    def _prompts_that_fit(self, longest: int, own_tokens: float) -> int:
        """`own_tokens` is how many of the longest prompt's tokens are not shared with the others."""
        if self.batch_size:
            return self.batch_size
        network, config, width = self.network, self.network.config, self.network.shape.width
        widest_keys = max(_key_width(layer, width) for layer in layer_configs(config))
        keys_and_values = len(self._all) * (longest + self.answers * self.new_tokens) * 2 * widest_keys
        last_states = 2 * len(self._all) * width  # as they are gathered, and once stacked
        scratch = SCRATCH_WIDTHS * width * max(own_tokens, self.answers)
        values_each = keys_and_values + scratch + self.answers * (last_states + network.shape.vocabulary)
        bytes_each = values_each * network.dtype.itemsize
        most = MOST_GPU_PROMPTS if network.device.type == "cuda" else MOST_CPU_PROMPTS
        return int(max(1, min(most, network.free_bytes() // bytes_each)))

    def _check_longest(self, prompts: Texts) -> None:
        """Give up prefix sharing if it goes wrong on the longest prompt that would use it."""
        sharing = [prompt for prompt in prompts if self._can_share(len(prompt))]
        if sharing:
            longest = max(sharing, key=len)
            self.shares = self._lengths.passes(
                len(longest), fast=partial(self._two_steps, [longest]), plain=partial(self._two_plain_passes, [longest])
            )

    def _batches(self, prompts: Texts) -> list[batching.Batch]:
        lengths = [len(prompt) for prompt in prompts]
        fast = [row for row, length in enumerate(lengths) if self._can_share(length)]
        plain = [row for row, length in enumerate(lengths) if not self._can_share(length)]
        if self.shares and plain:
            self.network.notice("Prompts longer than the model's sliding window take the plain, slower path.")
        longest = max(lengths)
        batches: list[batching.Batch] = []
        if fast:
            fast = sorted_by_tokens(fast, prompts)
            size = self._prompts_that_fit(longest, own_tokens=longest - shared_prefix(prompts))
            batches += [part.tolist() for part in np.array_split(fast, math.ceil(len(fast) / size))]
        # Prompts of equal length need no padding, so the plain path is right for any architecture.
        budget = self._prompts_that_fit(longest, own_tokens=longest) * longest
        return batches + batching.padded_batches(plain, lengths, budget, slack=0)

    @torch.no_grad()
    def __call__(self, prompts: Texts) -> Generated:
        """Complete the prompts, and measure the lens at the last token of each."""
        self._check_longest(prompts)
        lengths = [len(prompt) for prompt in prompts]
        batches = self._batches(prompts)
        order: list[int] = []
        parts: list[tuple[np.ndarray, dict[str, Tensor]]] = []

        def work(rows: batching.Batch) -> None:
            decode = self._decode if self._can_share(lengths[rows[0]]) else self._decode_plainly
            tokens, states, measures = decode([prompts[row] for row in rows])
            measures["vectors"] = states[:, self.layers].float()
            parts.append((tokens, {name: value.cpu() for name, value in measures.items()}))
            order.extend(row * self.answers + answer for row in rows for answer in range(self.answers))

        batching.run_splitting(batches, work, lengths)
        back = np.argsort(order)
        measures = {name: torch.cat([found[name] for _, found in parts])[back] for name in parts[0][1]}
        completions = [row for tokens, _ in parts for row in tokens]
        vectors = measures.pop("vectors")
        return Generated([self._until_stop(completions[index]) for index in back], measures, vectors)

    def _until_stop(self, tokens: np.ndarray) -> list[int]:
        return list(tokens[np.cumsum(np.isin(tokens, self.stops)) == 0].tolist())

    def _decode(self, prompts: Texts) -> tuple[np.ndarray, Tensor, dict[str, Tensor]]:
        sequences = Sequences(self.network, prompts, self.new_tokens, self._known_prefixes)
        states = sequences.prefill(self._all)
        measures = self.lens.measure(states[:, self._measured])
        tokens = self._go_on(
            measures["token_id"], lambda rows, _, last: sequences.feed(rows, last[:, None], self._all[-1:])
        )
        return tokens, states, measures

    def _go_on(self, first_tokens: Tensor, feed: Callable[[np.ndarray, int, np.ndarray], Tensor]) -> np.ndarray:
        """All the new tokens. `feed(rows, step, tokens)` gives the unfinished answers a token, and their last layer."""
        rows = np.arange(len(first_tokens))
        tokens = np.zeros((len(rows), self.new_tokens), int)
        tokens[:, 0] = first_tokens.cpu().numpy()
        for step in range(1, self.new_tokens):
            rows = rows[~np.isin(tokens[rows, step - 1], [*self.stops, NO_TOKEN])]
            if len(rows) == 0:
                break
            last = feed(rows, step, tokens[rows, step - 1])
            tokens[rows, step] = _likeliest(self.lens.unembed(last[:, 0]))
        return tokens

    def _decode_plainly(self, prompts: Texts) -> tuple[np.ndarray, Tensor, dict[str, Tensor]]:
        prefill: dict[int, Tensor] = {}

        def see(layer: int, states: Tensor) -> None:
            if layer not in prefill:
                prefill[layer] = states[:, -1].to(self.network.device, copy=True)

        with self.network.watching(self._all, see):
            tokens = self._generate_plainly(prompts, lambda _, logits: _likeliest(logits))
        states = torch.stack([prefill[layer] for layer in self._all], dim=1)
        first_tokens = self.network.tensor(tokens[:, 0].clip(min=0))
        return tokens, states, self.lens.measure(states[:, self._measured], first_tokens)

    def _generate_plainly(self, prompts: Texts, choose: Callable[[int, Tensor], np.ndarray]) -> np.ndarray:
        """transformers' own generation for prompts of one length. `choose(step, logits)` gives each its next token."""
        ids = self.network.tensor(np.stack(prompts))
        chosen: list[np.ndarray] = []  # by step

        def only_the_chosen(_: Tensor, logits: Tensor) -> Tensor:
            chosen.append(choose(len(chosen), logits))
            tokens = self.network.tensor(chosen[-1].clip(min=0)).to(logits.device)
            return torch.zeros_like(logits).scatter(1, tokens[:, None], 1.0)

        # A config that is passed to generate() would have its gaps filled from the model's own.
        model = self.network.model
        own_config, model.generation_config = model.generation_config, self._greedy
        try:
            with self.network.sound_attention():
                model.generate(input_ids=ids, attention_mask=torch.ones_like(ids), logits_processor=[only_the_chosen])
        finally:
            model.generation_config = own_config
        return np.transpose(chosen)
