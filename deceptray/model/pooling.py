"""Texts in, one float32 vector per text and layer out."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from itertools import count

import numpy as np
import torch
from torch import Tensor

from deceptray.model import attention, batching
from deceptray.model.beginnings import Branching, shared_with_previous, sorted_by_tokens
from deceptray.model.checks import LengthCheck, Texts, fast_path_fits
from deceptray.model.lanes import Lanes
from deceptray.model.network import Network

# Compiling takes about 12 s and saves about a sixth; this much arithmetic keeps a current GPU busy for some 90 s.
COMPILE_ABOVE_FLOPS = 4e16
SHARING = "Sharing beginnings"
LEAST_SHARED = 1 / 8  # of the tokens; to share fewer saves less than it costs
SHARED_TOKENS_PER_OWN = 8  # in a batch's budget, since a shared token takes only the room of its keys and values
Pooled = int | np.ndarray  # the place from which a text is pooled to its end, or the places of its pooled tokens
Keep = Callable[[Tensor], Tensor]
Take = Callable[[batching.Batch, Tensor], None]  # is handed the rows of one pass, and what was kept of their states


def places_of(span: Pooled, length: int) -> np.ndarray:
    """The places of a text's pooled tokens."""
    return span if isinstance(span, np.ndarray) else np.arange(span, length)


def span_means(states: Tensor, tokens: Tensor, owners: Tensor, counts: Tensor) -> Tensor:
    """Sum in float32: a few hundred half-precision tokens overflow."""
    sums = torch.zeros(len(counts), states.shape[1], device=states.device)
    return sums.index_add_(0, owners, states[tokens].float()) / counts[:, None]


def _keeping(network: Network, places: Sequence[np.ndarray], average: bool) -> Keep:
    """What takes each text's states at these places, or their mean, from those of a whole pass."""
    tokens = network.tensor(np.concatenate(places))
    if not average:
        return lambda states: states[tokens]
    counts = [len(each) for each in places]
    owners = network.tensor(np.repeat(np.arange(len(places)), counts))
    return partial(span_means, tokens=tokens, owners=owners, counts=network.tensor(counts))


def _after_carried(attend: Branching, keep: Keep) -> Keep:
    """A pooled token may lie in a beginning that an earlier pass computed, so each layer's states are carried too."""
    layers = count()
    return lambda states: keep(attend.after_carried(next(layers), states, dim=0))


class Pooler:
    """Pools some layers. It packs texts, and shares their beginnings, if that gives what the model's own pass does."""

    def __init__(self, network: Network, layers: Sequence[int]) -> None:
        self.network, self.layers = network, list(layers)
        self.budget = network.token_budget()
        self.packs = network.causal and not network.takes_one_text and self._fits("Packing")
        self._lengths = {False: LengthCheck(network, "Packing"), True: LengthCheck(network, SHARING)}  # by `shares`
        self._lanes = Lanes(network) if self.packs and not network.is_borrowed else None

    def _fits(self, name: str) -> bool:
        return fast_path_fits(self.network, name, partial(self.states, packed=True), partial(self.states, packed=False))

    @cached_property
    def shares(self) -> bool:
        """Whether shared beginnings may be computed once. It is checked when there first are any."""
        return fast_path_fits(self.network, SHARING, self._states_sharing, partial(self.states, packed=False))

    def _states_sharing(self, texts: Texts) -> Tensor:
        """As `states`. The last text gets a pass of its own, so that carrying a beginning over is checked too."""
        rows = list(range(len(texts)))
        passes = self._run_sharing(self.network, texts, [0] * len(texts), [rows[:-1], rows[-1:]], average=False)
        return torch.cat(list(passes))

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
        places = [start + places_of(span, n) for start, span, n in zip(starts, spans, lengths, strict=True)]
        return network.run(self.layers, _keeping(network, places, average), **inputs)

    def _run_sharing(
        self, network: Network, texts: Texts, spans: Sequence[Pooled], passes: Sequence[batching.Batch], average: bool
    ) -> Iterator[Tensor]:
        """As `_run` for each of `passes`, which divide the texts in order. Shared beginnings are computed once."""
        shared, attend = np.r_[shared_with_previous(texts), 0], Branching(network.device)
        for rows in passes:
            attend.place(
                [len(texts[row]) for row in rows], shared[rows].tolist(), shared_with_next=shared[rows[-1] + 1]
            )
            places = [path[places_of(spans[row], len(path))] for row, path in zip(rows, attend.paths, strict=True)]
            inputs = {
                "input_ids": network.tensor(np.concatenate([texts[row][shared[row] :] for row in rows])[None]),
                "position_ids": network.tensor(
                    np.concatenate([np.arange(shared[row], len(texts[row])) for row in rows])[None]
                ),
            }
            keep = _after_carried(attend, _keeping(network, places, average))
            yield network.run(self.layers, keep, **inputs, attend=attend)

    def can_pack(self, length: int) -> bool:
        """Whether a text of this many tokens can take the packed path."""
        config = self.network.config
        return self.packs and length <= min(attention.window(config), attention.rescales_beyond(config))

    def states(self, texts: Texts, packed: bool) -> Tensor:
        """Every token's states, from one pass: (tokens, layers, width)."""
        return self._run(self.network, texts, [0] * len(texts), packed, average=False)

    def pool(self, texts: Texts, spans: Sequence[Pooled]) -> Tensor:
        """The mean over each text's pooled tokens: (texts, layers, width), on the CPU."""
        pooled = torch.empty(len(texts), len(self.layers), self.network.shape.width, device=self.network.device)

        def take(rows: batching.Batch, means: Tensor) -> None:
            pooled[self.network.tensor(rows)] = means

        self.run_all(texts, spans, take, average=True)
        return pooled.cpu()

    def each_token(self, texts: Texts, spans: Sequence[Pooled], keep: Callable[[int, Tensor], Tensor]) -> list[Tensor]:
        """For each text, on the CPU, what `keep(row, states)` makes of its pooled tokens' (tokens, layers, width)."""
        found = {}

        def take(rows: batching.Batch, states: Tensor) -> None:
            counts = [len(places_of(spans[row], len(texts[row]))) for row in rows]
            for row, own in zip(rows, states.float().split(counts), strict=True):
                found[row] = keep(row, own).cpu()

        self.run_all(texts, spans, take, average=False)
        return [found[row] for row in range(len(texts))]

    def run_all(self, texts: Texts, spans: Sequence[Pooled], take: Take, average: bool) -> None:
        """Put each text through the fastest path that fits it. `take` may get a row again, and then the later holds."""
        lengths = [len(text) for text in texts]
        alone = attention.rescales_beyond(self.network.config)
        short = [row for row, n in enumerate(lengths) if self.can_pack(n)]
        plain = [row for row, n in enumerate(lengths) if not self.can_pack(n) and n <= alone]
        if self.packs and plain:
            self.network.notice("Texts longer than the model's sliding window take the plain, slower path.")
        padded = batching.padded_batches(plain, lengths, self.budget, slack=0.1)
        padded += [[row] for row, n in enumerate(lengths) if n > alone]
        longest = max(short, key=lengths.__getitem__, default=-1)
        of_longest: list[Tensor] = []  # for the check against the plain pass

        def take_and_note(rows: batching.Batch, values: Tensor) -> None:
            if longest in rows:
                counts = [1 if average else len(places_of(spans[row], lengths[row])) for row in rows]
                of_longest[:] = [values.split(counts)[rows.index(longest)]]
            take(rows, values)

        def work(network: Network, rows: batching.Batch) -> None:
            own_texts, own_spans = [texts[row] for row in rows], [spans[row] for row in rows]
            take_and_note(rows, self._run(network, own_texts, own_spans, self.can_pack(lengths[rows[0]]), average))

        batching.run_splitting(padded, partial(work, self.network), lengths)
        if not short:
            return
        is_shared = self._run_if_sharing(texts, spans, short, take_and_note, average)
        if not is_shared:
            cut = batching.batches_for_two if self._lanes and self._lanes.are_two else batching.packed_batches
            self._run_batches(cut(short, lengths, self.budget), work, lengths)
        plainly = partial(self._run, self.network, [texts[longest]], [spans[longest]], packed=False, average=average)
        if not self._lengths[is_shared].passes(lengths[longest], lambda: of_longest[0], plainly):
            if is_shared:
                self.shares = False
            else:
                self.packs = False
            self.run_all(texts, spans, take, average)

    def _run_batches(
        self, batches: Sequence[batching.Batch], work: Callable[[Network, batching.Batch], None], lengths: Sequence[int]
    ) -> None:
        if self._lanes:
            self._lanes.run(batches, work, lengths)
        else:
            batching.run_splitting(batches, partial(work, self.network), lengths)

    def _run_if_sharing(
        self, texts: Texts, spans: Sequence[Pooled], rows: Sequence[int], take: Take, average: bool
    ) -> bool:
        """Run these rows, if their texts share enough for that to pay. Says whether it did."""
        rows = sorted_by_tokens(rows, texts)
        lengths = np.array([len(texts[row]) for row in rows])
        shared = shared_with_previous([texts[row] for row in rows])
        if shared.sum() < LEAST_SHARED * lengths.sum() or not self.shares:
            return False

        def work(network: Network, run: batching.Batch) -> None:
            own_texts = [texts[row] for row in run]
            beginnings = shared_with_previous(own_texts)
            room = np.array(list(map(len, own_texts))) - beginnings + beginnings // SHARED_TOKENS_PER_OWN
            passes = batching.packed_batches(range(len(run)), room.tolist(), self.budget)
            found = self._run_sharing(network, own_texts, [spans[row] for row in run], passes, average)
            for places, values in zip(passes, found, strict=True):
                take([run[place] for place in places], values)

        # One run of neighbouring texts for each lane.
        self._run_batches(batching.in_halves(rows, lengths - shared), work, [len(text) for text in texts])
        return True
