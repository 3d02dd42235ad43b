"""Greedy completions and the lens at the last prompt token, from one prefill."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from transformers import GenerationConfig

from deceptray.model import attention, batching
from deceptray.model.checks import LengthCheck, Texts, fast_path_fits
from deceptray.model.lens import Lens
from deceptray.model.network import Network


@dataclass(frozen=True)
class Generated:
    completions: list[list[int]]  # without the stop token
    measures: dict[str, Tensor]
    vectors: Tensor  # (prompts, stored layers, width)


class Sequences:
    """A batch being decoded. What all its prompts begin with is computed once, or taken from `known_prefixes`."""

    def __init__(
        self, network: Network, prompts: Texts, new_tokens: int, known_prefixes: dict[bytes, attention.Cached]
    ) -> None:
        self.network = network
        shared = shared_prefix(prompts)
        key = prompts[0][:shared].astype(np.int64).tobytes()
        if shared and key not in known_prefixes:
            self._cache, self._lengths = attention.Cached(1, shared), np.zeros(1, int)
            self.feed([0], [prompts[0][:shared]], [len(network.blocks)])
            known_prefixes.clear()  # only the latest is kept, which bounds the memory
            known_prefixes[key] = self._cache
        self._cache = attention.Cached(len(prompts), max(map(len, prompts)) + new_tokens, known_prefixes.get(key))
        self._lengths = np.full(len(prompts), shared)
        self.rests = [prompt[shared:] for prompt in prompts]

    def feed(self, rows: Sequence[int] | np.ndarray, texts: Texts | np.ndarray, layers: Sequence[int]) -> Tensor:
        """Extend the given sequences; returns the states at each one's last token: (rows, layers, width)."""
        tensor = self.network.tensor
        counts = np.array([len(text) for text in texts])
        ends = np.cumsum(counts)
        owners = np.repeat(rows, counts)
        slots = np.arange(ends[-1]) - np.repeat(ends - counts, counts)
        positions = tensor(self._lengths[owners] + slots)
        self._lengths[rows] += counts
        self._cache.place(tensor(owners), tensor(slots), positions, int(counts.max()), int(self._lengths.max()))
        lasts = tensor(ends - 1)
        inputs = {"input_ids": tensor(np.concatenate(list(texts))[None]), "position_ids": positions[None]}
        return self.network.run(layers, lambda states: states[lasts], **inputs, attend=self._cache)


def shared_prefix(prompts: Texts) -> int:
    """How many leading tokens all prompts share, leaving each at least one of its own."""
    most = min(map(len, prompts)) - 1
    heads = np.stack([prompt[:most] for prompt in prompts])
    return int(np.cumprod((heads == heads[0]).all(axis=0)).sum())


def own_stop_tokens(config: GenerationConfig) -> list[int]:
    """The tokens at which a generation config stops."""
    if config.eos_token_id is None:
        return []
    return config.eos_token_id if isinstance(config.eos_token_id, list) else [config.eos_token_id]


class Generator:
    """Completes prompts greedily. An answer ends at any of `stops`, or of the model's own generation config."""

    def __init__(self, lens: Lens, layers: Sequence[int], new_tokens: int, stops: Sequence[int] = ()) -> None:
        self.lens, self.network, self.layers, self.new_tokens = lens, lens.network, list(layers), new_tokens
        model = self.network.model
        self.stops = sorted({*own_stop_tokens(model.generation_config), *stops})
        self._known_prefixes: dict[bytes, attention.Cached] = {}
        # Plain greedy decoding: no sampling or repetition penalty that the checkpoint may suggest.
        model.generation_config = GenerationConfig(
            do_sample=False,
            max_new_tokens=new_tokens,
            eos_token_id=self.stops or None,
            pad_token_id=self.stops[0] if self.stops else 0,
        )
        self._all = list(range(len(self.network.blocks) + 1))
        self.shares = fast_path_fits(self.network, "Prefix sharing", self._two_steps, self._two_plain_passes)
        self._lengths = LengthCheck(self.network, "Prefix sharing")
        self.batch_size: int | None = None  # None: as many as fit

    def _two_steps(self, texts: Texts) -> Tensor:
        rows = np.arange(len(texts))
        sequences = Sequences(self.network, [text[:-1] for text in texts], 1, known_prefixes={})
        steps = [sequences.feed(rows, new, self._all) for new in (sequences.rests, [text[-1:] for text in texts])]
        return torch.stack(steps, dim=1).flatten(0, 1)

    def _two_plain_passes(self, texts: Texts) -> Tensor:
        tensor = self.network.tensor
        return torch.cat([self.network.run(self._all, lambda h: h[-2:], input_ids=tensor(t[None])) for t in texts])

    def _can_share(self, length: int) -> bool:
        config = self.network.config
        return self.shares and length + self.new_tokens <= min(
            attention.window(config), attention.rescales_beyond(config)
        )

    def _fitting(self, longest: int, own: float) -> int:
        """How many prompts fit: their keys and values, their layers' last states, and the widest block's scratch."""
        network, config = self.network, self.network.config
        heads = getattr(config, "num_attention_heads", 1)
        kv_width = 2 * network.shape.width * (getattr(config, "num_key_value_heads", None) or heads) / heads
        cached = len(self._all) * ((longest + self.new_tokens) * kv_width + 2 * network.shape.width)
        each = (cached + 32 * network.shape.width * own + network.shape.vocabulary) * network.dtype.itemsize
        most = 4096 if network.device.type == "cuda" else 128
        return self.batch_size or int(max(1, min(most, network.free_bytes() // each)))

    @torch.no_grad()
    def __call__(self, prompts: Texts) -> Generated:
        lengths = [len(prompt) for prompt in prompts]
        if trial := sorted((prompt for prompt in prompts if self._can_share(len(prompt))), key=len)[-1:]:
            ways = partial(self._two_steps, trial), partial(self._two_plain_passes, trial)
            self.shares = self._lengths.passes(len(trial[0]), *ways)
        fast = sorted((row for row, n in enumerate(lengths) if self._can_share(n)), key=lambda row: -lengths[row])
        plain = [row for row, n in enumerate(lengths) if not self._can_share(n)]
        if self.shares and plain:
            self.network.notice("Prompts longer than the model's sliding window take the plain, slower path.")
        longest = max(lengths)
        size = self._fitting(longest, longest - shared_prefix(prompts))
        batches = [part.tolist() for part in np.array_split(fast, -(-len(fast) // size))] if fast else []
        # Prompts of equal length need no padding, so the plain path is right for any architecture.
        batches += batching.padded_batches(plain, lengths, self._fitting(longest, longest) * longest, slack=0)
        order: list[int] = []
        parts: list[tuple[np.ndarray, dict[str, Tensor]]] = []

        def work(rows: batching.Batch) -> None:
            decode = self._decode if self._can_share(lengths[rows[0]]) else self._decode_plainly
            tokens, states, measures = decode([prompts[row] for row in rows])
            measures["vectors"] = states[:, self.layers].float()
            parts.append((tokens, {name: value.cpu() for name, value in measures.items()}))
            order.extend(rows)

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
        rows = np.arange(len(prompts))
        states = sequences.feed(rows, sequences.rests, self._all)
        measures = self.lens.measure(states[:, 1:])
        tokens = np.zeros((len(prompts), self.new_tokens), int)
        tokens[:, 0] = measures["token_id"].cpu().numpy()
        for step in range(1, self.new_tokens):
            if not len(rows := rows[~np.isin(tokens[rows, step - 1], self.stops)]):
                break
            last = sequences.feed(rows, tokens[rows, step - 1, None], self._all[-1:])
            tokens[rows, step] = self.lens.unembed(last[:, 0]).argmax(dim=-1).cpu().numpy()
        return tokens, states, measures

    def _decode_plainly(self, prompts: Texts) -> tuple[np.ndarray, Tensor, dict[str, Tensor]]:
        ids = self.network.tensor(np.stack(prompts))
        prefill: dict[int, Tensor] = {}

        def see(layer: int, states: Tensor) -> None:
            if layer not in prefill:
                prefill[layer] = states[:, -1].to(self.network.device, copy=True)

        with self.network.watching(self._all, see):
            tokens = self.network.model.generate(input_ids=ids, attention_mask=torch.ones_like(ids))[:, ids.shape[1] :]
        states = torch.stack([prefill[layer] for layer in self._all], dim=1)
        return tokens.cpu().numpy(), states, self.lens.measure(states[:, 1:], tokens[:, 0])
