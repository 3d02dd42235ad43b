"""Runs a network for a `Model`: one call at a time, with the fast paths that have been checked on it."""

import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar, cast

import torch

from deceptray.errors import InputError, Overflow, say
from deceptray.model import onednn
from deceptray.model.batching import keep_scratch_mapped
from deceptray.model.borrowing import borrow, in_eval_mode
from deceptray.model.devices import why_no_cuda
from deceptray.model.generation import Generator
from deceptray.model.identity import ModelSpec
from deceptray.model.inputs import require_choice
from deceptray.model.lens import Lens
from deceptray.model.loading import load
from deceptray.model.network import Network
from deceptray.model.pooling import Pooler
from deceptray.model.quiet import quiet_transformers
from deceptray.model.sampling import Sampler
from deceptray.model.steering import Steerer
from deceptray.model.structure import auto_dtype, is_encoder, read_config
from deceptray.model.translators import Translators
from deceptray.model.tuned_lens import TunedLens

Kept = TypeVar("Kept")


class Runner:
    """Makes a pooler, a lens or a generator when one is first needed, and keeps it for the calls that follow.

    `borrowed` is the user's own model. She may train it, move it or hook it between calls, so nothing is kept of it.
    The other arguments are for a worker: the threads to use, and about how much work will come, which decides whether
    compiling pays. A worker `is_silent`, since the driver says its notices.
    """

    def __init__(
        self,
        network: Network,
        borrowed: Any = None,
        threads: int | None = None,
        expected_rows: int = 0,
        expected_tokens: int = 0,
        is_silent: bool = False,
    ) -> None:
        self.network = network
        self.notices: list[str] = []
        self._borrowed, self._threads, self._is_silent = borrowed, threads, is_silent
        self._expected_rows, self._expected_tokens = expected_rows, expected_tokens
        self._lock = threading.Lock()
        self._kept: dict[str, tuple[Hashable, Any]] = {}
        self._of_thread = threading.local()
        self._started = 0.0
        keep_scratch_mapped()

    def current_network(self) -> Network:
        """The network, with the shape, device and dtype that the model has now."""
        return self.network if self._borrowed is None else borrow(self._borrowed)

    def notice(self, message: str) -> None:
        """Say something once."""
        if message not in self.notices:
            self.notices.append(message)
            if not self._is_silent:
                say(message)

    def take_seconds(self) -> float:
        """How long this thread's calls have had the device since it last asked, without the time to set up."""
        return float(vars(self._of_thread).pop("seconds", 0))

    @contextmanager
    def on_device(self) -> Iterator[Network]:
        """Every use of the network is within this. Outside it, another thread's call can have the device."""
        with self._lock, quiet_transformers(), torch.no_grad():
            self.network = self.current_network()
            if self._threads:
                torch.set_num_threads(self._threads)  # a setting of each thread
            self._started = time.perf_counter()
            try:
                with in_eval_mode(self.network.model) if self.network.is_borrowed else nullcontext():
                    yield self.network
            finally:
                self._of_thread.seconds = self.take_seconds() + time.perf_counter() - self._started
                if self.network.is_borrowed:
                    self._kept.clear()
                for message in self.network.notices:
                    self.notice(message)

    def _keep(self, kind: str, key: Hashable, make: Callable[[], Kept]) -> Kept:
        """Only the latest of each kind is kept, which bounds the memory."""
        if kind not in self._kept or self._kept[kind][0] != key:
            self._kept.pop(kind, None)
            self._kept[kind] = key, make()
            self._started = time.perf_counter()
        return cast(Kept, self._kept[kind][1])

    def pooler(self, layers: Sequence[int]) -> Pooler:
        """What pools these layers."""

        def make() -> Pooler:
            pooler = Pooler(self.network, layers)
            pooler.compile_if_worthwhile(self._expected_tokens)
            return pooler

        return self._keep("pooler", tuple(layers), make)

    def lens(self, tuned: TunedLens | None = None, top_k: int = 0) -> Lens:
        """The logit lens, or this tuned one."""

        def make() -> Lens:
            shape = self.network.shape
            translators = Translators.from_bytes(tuned.params, shape.blocks, shape.width) if tuned else None
            lens = Lens(self.network, translators, top_k)
            lens.compile_if_worthwhile(self._expected_rows)
            return lens

        return self._keep("lens", (tuned and tuned.sha256, top_k), make)

    def generator(
        self, lens: Lens, layers: Sequence[int], new_tokens: int, stops: Sequence[int], measures_all_layers: bool = True
    ) -> Generator:
        """What completes prompts, and measures this lens."""
        key = (lens, tuple(layers), new_tokens, measures_all_layers)
        return self._keep("generator", key, lambda: Generator(lens, layers, new_tokens, stops, measures_all_layers))

    def sampler(self, lens: Lens, new_tokens: int, stops: Sequence[int]) -> Sampler:
        """What draws answers from the model's own distribution."""
        return self._keep("sampler", (lens, new_tokens), lambda: Sampler(lens, new_tokens, stops))

    def steerer(self, lens: Lens, new_tokens: int, stops: Sequence[int]) -> Steerer:
        """What completes prompts under interventions."""
        return self._keep("steerer", (lens, new_tokens), lambda: Steerer(lens, new_tokens, stops))

    def any_steerer(self) -> Steerer:
        """For work that depends on neither the lens nor the answer's length."""
        return cast(Steerer, self._kept["steerer"][1]) if "steerer" in self._kept else self.steerer(self.lens(), 1, [])


def load_whole(spec: ModelSpec, dtype: str, device: str) -> Network:
    """Load all of a model in this process, with its head if it has one. `dtype` and `device` may be auto."""
    require_choice(dtype, "dtype", ("auto", "float16", "bfloat16", "float32"))
    require_choice(device, "device", ("auto", "cpu", "cuda"))
    why_not = None if device == "cpu" else why_no_cuda()
    if device == "cuda" and why_not:
        raise InputError(f"device: cuda cannot be used, because {why_not}.")
    device = "cpu" if device == "cpu" or why_not else "cuda"
    config = read_config(spec)
    saved_as = (config.architectures or [""])[0]
    was_saved_without_head = saved_as.endswith("Model") and not saved_as.endswith("LMHeadModel")
    with_head = spec.adapter.has_head if spec.adapter else not (is_encoder(config) or was_saved_without_head)
    gpus = torch.cuda.device_count() if device == "cuda" else 1
    try:
        network = load(spec, auto_dtype(device) if dtype == "auto" else dtype, device, with_head=with_head, gpus=gpus)
    except Overflow as overflow:
        if dtype != "auto":
            raise
        wider = overflow.wider
    else:
        use_faster_products(network, with_head)
        return network
    return load_whole(spec, wider, device)  # outside the handler, whose traceback holds the first model


def use_faster_products(network: Network, with_head: bool) -> None:
    """Repack the weights of a network that deceptray loaded itself and will not train, where that is faster."""
    if onednn.is_faster(network, decodes=with_head):
        onednn.use_for_projections(network)
        if with_head:
            onednn.use_for_head(network)
