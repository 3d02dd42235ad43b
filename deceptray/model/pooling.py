"""Texts in, one float32 vector per text and layer out."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from deceptray.model import attention, batching
from deceptray.model.checks import LengthCheck, Texts, fast_path_fits
from deceptray.model.lanes import Lanes
from deceptray.model.network import Network

# Compiling takes about 12 s and saves about a sixth; this much arithmetic keeps a current GPU busy for some 90 s.
COMPILE_ABOVE_FLOPS = 4e16
Pooled = int | np.ndarray  # the place from which a text is pooled to its end, or the places of its pooled tokens


def _places(span: Pooled, length: int) -> np.ndarray:
    return span if isinstance(span, np.ndarray) else np.arange(span, length)


def span_means(states: Tensor, tokens: Tensor, owners: Tensor, counts: Tensor) -> Tensor:
    """Sum in float32: a few hundred half-precision tokens overflow."""
    sums = torch.zeros(len(counts), states.shape[1], device=states.device)
    return sums.index_add_(0, owners, states[tokens].float()) / counts[:, None]


class Pooler:
    """Pools some layers. It packs texts without padding if that gives what the model's own pass gives."""

    def __init__(self, network: Network, layers: Sequence[int]) -> None:
        self.network, self.layers = network, list(layers)
        self.budget = network.token_budget()
        self.packs = network.causal and self._fits("Packing")
        self._lengths = LengthCheck(network, "Packing")
        self._lanes = Lanes(network) if self.packs else None

    def _fits(self, name: str) -> bool:
        return fast_path_fits(self.network, name, partial(self.states, packed=True), partial(self.states, packed=False))

    def compile_if_worthwhile(self, tokens: int) -> None:
        """`tokens` is about how many this copy of the model is going to see."""
        weights = sum(p.numel() for p in self.network.blocks[: max(self.layers)].parameters())
        if self.packs and self.network.device.type == "cuda" and 2 * weights * tokens > COMPILE_ABOVE_FLOPS:
            self.compile()

    def compile(self, backend: str = "inductor") -> bool:
        """Compile the blocks, and say whether that worked and gives the same values."""
        if self._lanes:  # compiled transformers layers keep a pass's state in a global, which threads would share
            self._lanes.merge()
        blocks = self.network.blocks
        eager = [block.forward for block in blocks]
        compiled = [torch.compile(forward, dynamic=True, backend=backend) for forward in eager]

        def choose(index: int) -> Callable[..., Tensor]:
            # Only packed passes are compiled, so the plain pass stays an independent reference.
            return lambda *args, **kwargs: (compiled if "attend" in kwargs else eager)[index](*args, **kwargs)

        for index, block in enumerate(blocks):
            block.forward = choose(index)
        if not (fits := self._fits("Compiling")):
            for block, forward in zip(blocks, eager, strict=True):
                block.forward = forward
        return fits

    def _run(self, network: Network, texts: Texts, spans: Sequence[Pooled], packed: bool, average: bool) -> Tensor:
        lengths = np.array([len(text) for text in texts])
        if packed:
            starts = np.cumsum(lengths) - lengths
            inputs = {
                "input_ids": network.tensor(np.concatenate(texts)[None]),
                "position_ids": network.tensor(np.concatenate([np.arange(n) for n in lengths])[None]),
                "attend": attention.Packed(lengths.tolist(), network.device),
            }
        else:  # padded on the right, where no position moves and no causal token sees it
            starts = np.arange(len(texts)) * lengths.max()
            real = np.arange(lengths.max()) < lengths[:, None]
            padded = np.zeros(real.shape, np.int64)
            padded[real] = np.concatenate(texts)
            inputs = {"input_ids": network.tensor(padded), "attention_mask": network.tensor(real)}
        places = [start + _places(span, n) for start, span, n in zip(starts, spans, lengths, strict=True)]
        tokens = network.tensor(np.concatenate(places))
        if not average:
            return network.run(self.layers, lambda states: states[tokens], **inputs)
        counts = [len(each) for each in places]
        owners = network.tensor(np.repeat(np.arange(len(texts)), counts))
        keep = partial(span_means, tokens=tokens, owners=owners, counts=network.tensor(counts))
        return network.run(self.layers, keep, **inputs)

    def can_pack(self, length: int) -> bool:
        """Whether a text of this many tokens can take the packed path."""
        config = self.network.config
        return self.packs and length <= min(attention.window(config), attention.rescales_beyond(config))

    def states(self, texts: Texts, packed: bool) -> Tensor:
        """Every token's states, from one pass: (tokens, layers, width)."""
        return self._run(self.network, texts, [0] * len(texts), packed, average=False)

    def pool(self, texts: Texts, spans: Sequence[Pooled]) -> Tensor:
        """The mean over each text's pooled tokens: (texts, layers, width), on the CPU."""
        lengths = [len(text) for text in texts]
        alone = attention.rescales_beyond(self.network.config)
        short = [row for row, n in enumerate(lengths) if self.can_pack(n)]
        plain = [row for row, n in enumerate(lengths) if not self.can_pack(n) and n <= alone]
        if self.packs and plain:
            self.network.notice("Texts longer than the model's sliding window take the plain, slower path.")
        padded = batching.padded_batches(plain, lengths, self.budget, slack=0.1)
        padded += [[row] for row, n in enumerate(lengths) if n > alone]
        pooled = torch.empty(len(texts), len(self.layers), self.network.shape.width, device=self.network.device)

        def work(network: Network, rows: batching.Batch) -> None:
            packed = self.can_pack(lengths[rows[0]])
            means = self._run(network, [texts[row] for row in rows], [spans[row] for row in rows], packed, average=True)
            pooled[network.tensor(rows)] = means

        batching.run_splitting(padded, partial(work, self.network), lengths)
        if short and self._lanes:
            self._lanes.run(batching.packed_batches(short, lengths, self.budget), work, lengths)
            row = max(short, key=lengths.__getitem__)
            plainly = partial(self._run, self.network, [texts[row]], [spans[row]], packed=False, average=True)
            self.packs = self._lengths.passes(lengths[row], lambda: pooled[row : row + 1], plainly)
            if not self.packs:
                return self.pool(texts, spans)
        return pooled.cpu()
