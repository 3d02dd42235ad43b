"""A loaded model, run as far as the deepest layer wanted."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor

from deceptray.errors import InputError
from deceptray.model import attention
from deceptray.model.quantization import quantization_of
from deceptray.model.structure import SEVERAL_STREAMS, find_blocks, is_encoder, shape_of
from deceptray.model.widening import is_widening

# On a CPU a large model needs a large batch, or its time goes into reading the weights from memory.
LEAST_CPU_BATCH_BYTES = 2**30
CPU_BATCH_SHARE_OF_WEIGHTS = 1 / 4
NARROW_BATCH_SHARE_OF_WEIGHTS = 1 / 5
GPU_BATCH_SHARE_OF_FREE = 0.6  # the rest is left to fragmentation and to the libraries' own scratch
CPU_BATCH_TOKENS = 1024  # so that a batch's scratch stays in cache
LEAST_GPU_BATCH_TOKENS = 256
MOST_GPU_BATCH_TOKENS = 32_768
SCRATCH_WIDTHS = 32  # a block holds about this many values for each token and unit of width


class _DeepEnough(Exception):
    """Ends a forward pass once the last layer wanted has been seen."""


class Network:
    """A transformers model, with its blocks found. `share` is the part of a GPU that it may fill.

    A model that `is_borrowed` is the user's own. Nothing may be done to it that outlasts a pass.
    """

    def __init__(self, model: Any, share: float = 1, is_borrowed: bool = False) -> None:
        self.model = model if is_borrowed else model.eval().requires_grad_(False)
        self.is_borrowed = is_borrowed
        self.decoder, self.blocks = find_blocks(model)
        self.config = model.config.get_text_config()
        self.shape = shape_of(model.config)
        self.causal = not is_encoder(model.config)
        embeddings = self.decoder.get_input_embeddings()
        table = embeddings.stored if is_widening(embeddings) else embeddings.weight
        self.device: torch.device = table.device
        self.dtype: torch.dtype = torch.float32 if is_widening(embeddings) else table.dtype
        self.notices: list[str] = []
        self._share = share
        self._weight_bytes = sum(weight.nbytes for weight in (*model.parameters(), *model.buffers()))
        self._widens = self.dtype == torch.float32 and any(map(is_widening, self.blocks.modules()))
        quantization = quantization_of(model.config)
        self.takes_one_text = quantization is not None and quantization.mixes_texts
        if self.takes_one_text:
            self.notice("This model's quantization lets the texts of a batch affect each other, so each runs alone.")

    def free_bytes(self, set_aside: int = 0) -> float:
        """What one batch may plan to fill, if so many bytes of a GPU are yet to be taken by something else."""
        if self.device.type != "cuda" and self._widens:  # memory is short
            return max(LEAST_CPU_BATCH_BYTES, NARROW_BATCH_SHARE_OF_WEIGHTS * self._weight_bytes)
        if self.device.type != "cuda":
            return max(LEAST_CPU_BATCH_BYTES, CPU_BATCH_SHARE_OF_WEIGHTS * self._weight_bytes)
        cards = {weight.device for weight in self.model.parameters()} - {self.device}
        free = min([self._free_on(self.device) - set_aside, *map(self._free_on, cards)])
        return GPU_BATCH_SHARE_OF_FREE * free

    def _free_on(self, card: torch.device) -> float:
        if card.type != "cuda":  # a user's own model may have parts that wait on the CPU
            return float("inf")
        free, total = torch.cuda.mem_get_info(card)
        used = torch.cuda.memory_allocated(card)
        return min(free + torch.cuda.memory_reserved(card) - used, total * self._share - used)

    def token_budget(self) -> int:
        """How many tokens one batch may hold. A batch always takes its first text."""
        if self.takes_one_text:
            return 1
        if self.device.type != "cuda":
            return CPU_BATCH_TOKENS
        fitting = self.free_bytes() / (SCRATCH_WIDTHS * self.shape.width * self.dtype.itemsize)
        return int(min(MOST_GPU_BATCH_TOKENS, max(LEAST_GPU_BATCH_TOKENS, fitting)))

    def tensor(self, values: Any) -> Tensor:
        """Whole numbers as a tensor on the model's device."""
        return torch.as_tensor(values, dtype=torch.long).to(self.device, non_blocking=True)

    def notice(self, message: str) -> None:
        """Keep a message for the driver to show."""
        if message not in self.notices:
            self.notices.append(message)

    @contextmanager
    def sound_attention(self, is_packed: bool = False) -> Iterator[None]:
        """For one pass, keep torch's attention off the kernels that would give wrong values or fill the card."""
        with ExitStack() as restore:
            if self.device.type == "cuda":
                # cuDNN's attention plans anew for each shape, and has corrupted greedy output (pytorch/pytorch#193893).
                restore.callback(torch.backends.cuda.enable_cudnn_sdp, torch.backends.cuda.cudnn_sdp_enabled())
                torch.backends.cuda.enable_cudnn_sdp(False)
            restore.enter_context(attention.used_if(is_packed, self.config))
            if not is_packed:
                restore.enter_context(attention.in_linear_memory(self.device, self.dtype))
            yield

    @contextmanager
    def watching(self, layers: Sequence[int], see: Callable[[int, Tensor], None]) -> Iterator[None]:
        """Layer k is the k-th block's output, before any final norm; layer 0 is the first block's input."""

        def before(_: Any, args: tuple, kwargs: dict) -> None:
            see(0, args[0] if args else kwargs["hidden_states"])

        def after(layer: int, _: Any, args: tuple, output: Any) -> None:
            see(layer, output if isinstance(output, Tensor) else output[0])

        with ExitStack() as hooks:
            for layer in layers:
                if layer:
                    hooks.enter_context(self.blocks[layer - 1].register_forward_hook(partial(after, layer)))
                else:
                    hooks.enter_context(self.blocks[0].register_forward_pre_hook(before, with_kwargs=True))
            yield

    def logits(self, tokens: Tensor) -> Tensor:
        """What the whole model gives by its own forward pass."""
        with self.sound_attention():
            logits: Tensor = self.model(input_ids=tokens, use_cache=False).logits
        return logits

    @torch.no_grad()
    def run(self, layers: Sequence[int], keep: Callable[[Tensor], Tensor], **inputs: Any) -> Tensor:
        """`keep` reduces each layer's (tokens, width) states to rows; the result is (rows, layers, width)."""
        kept: dict[int, Tensor] = {}

        def see(layer: int, states: Tensor) -> None:
            if states.ndim != 3:
                raise InputError(f"model.name: this model {SEVERAL_STREAMS}")
            kept[layer] = keep(states.flatten(0, 1).to(self.device))
            if len(kept) == len(layers):
                raise _DeepEnough

        with self.watching(layers, see), self.sound_attention("attend" in inputs), suppress(_DeepEnough):
            self.decoder(**inputs, use_cache=False)
        return torch.stack([kept[layer] for layer in layers], dim=1)
