"""Train a tuned lens: minimise KL(final ‖ lens) at every layer, with the model frozen."""

import pickle
from collections.abc import Callable, Iterator
from typing import TypeVar

import torch
from torch import Tensor

from deceptray.errors import RunError
from deceptray.model import batching
from deceptray.model.checks import Texts, non_finite_error, require_finite
from deceptray.model.network import Network
from deceptray.model.pooling import Pooler
from deceptray.model.translators import Translators, restore, save
from deceptray.model.unembedding import Unembedding

MOST_TOKENS = 4096  # in one pass of the model
LEAST_TOKENS = 16  # to unembed at once, unless memory has run out
MOST_CPU_LOGITS = 2**23
BYTES_PER_LOGIT = 32  # with the two float32 distributions and the gradient
Result = TypeVar("Result")


class Tuner:
    """Trains translators with Adam over a set number of steps."""

    def __init__(self, network: Network, learning_rate: float, steps: int) -> None:
        self.network, self.learning_rate, self.steps = network, learning_rate, steps
        self.unembed = Unembedding(network)
        self._layers = range(network.shape.blocks)
        self._pooler = Pooler(network, range(network.shape.blocks + 1))
        width, device = network.shape.width, network.device
        self.translators = Translators(
            [torch.zeros(width, width, device=device, requires_grad=True) for _ in self._layers],
            [torch.zeros(width, device=device, requires_grad=True) for _ in self._layers],
        )
        groups = [[tensor] for tensor in (*self.translators.weights, *self.translators.biases)]
        self._optimizer = torch.optim.Adam([{"params": group} for group in groups], betas=(0.8, 0.99), eps=1e-12)
        self._scales: list[float] = []  # each layer's typical coordinate, which is the unit of its bias
        self.step = 0

        still_to_come = 3 * sum(weight.nbytes for weight in self.translators.weights)  # gradients and Adam's moments
        free = network.free_bytes(set_aside=still_to_come)
        logits_at_once = free / BYTES_PER_LOGIT if device.type == "cuda" else MOST_CPU_LOGITS
        self._tokens_at_once = int(max(LEAST_TOKENS, min(MOST_TOKENS, logits_at_once // network.shape.vocabulary)))
        self._tokens_per_pass = min(MOST_TOKENS, self._pooler.budget)

    def _chunks(self, texts: Texts) -> Iterator[Tensor]:
        """(tokens, layers 0…L, width), few enough to unembed at once."""
        lengths = [len(text) for text in texts]
        for rows in batching.packed_batches(range(len(texts)), lengths, self._tokens_per_pass):
            states = self._pooler.states([texts[row] for row in rows], self._pooler.can_pack(max(lengths)))
            require_finite(states, ["of the corpus"] * len(states), self._pooler.layers, self.network.dtype)
            yield from states.split(self._tokens_at_once)

    def _halving_until_it_fits(self, work: Callable[[Texts], Result], texts: Texts) -> Result:
        """If memory runs out, the work starts over in pieces of half the size, and later work keeps that size."""
        while True:
            try:
                return work(texts)
            except (RuntimeError, MemoryError) as error:
                if not batching.is_out_of_memory(error):
                    raise
            torch.cuda.empty_cache()  # outside the handler, whose traceback holds the piece's tensors
            if self._tokens_at_once == self._tokens_per_pass == 1:
                raise RunError("Training does not fit in memory, even one text at a time. Use a larger device.")
            self._tokens_at_once = max(1, self._tokens_at_once // 2)
            self._tokens_per_pass = max(1, self._tokens_per_pass // 2)

    def _sum_gradients(self, texts: Texts) -> None:
        self._optimizer.zero_grad()
        for states in self._chunks(texts):
            if not self._scales:
                self._scales = states.float().square().mean(dim=2).sqrt().median(dim=0).values.tolist()
            with torch.no_grad():
                target = self.unembed(states[:, -1]).softmax(dim=-1, dtype=torch.float32)
            for layer in self._layers:
                logits = self.unembed(self.translators.one_layer(layer, states[:, layer]))
                # The KL's gradient in the logits is the difference of the two distributions.
                logits.backward(logits.detach().softmax(dim=-1, dtype=torch.float32).sub_(target).to(logits.dtype))

    def train(self, texts: Texts) -> None:
        """Take one step on these texts."""
        self._halving_until_it_fits(self._sum_gradients, texts)
        # A short warm-up, then a linear decay. Dividing by the width makes one rate suit models of any size.
        warm = max(1, self.steps // 10)
        schedule = min((self.step + 1) / warm, (self.steps - self.step) / max(1, self.steps - warm))
        rate = self.learning_rate * schedule / self.network.shape.width
        for group, unit in zip(self._optimizer.param_groups, [1.0] * len(self._layers) + self._scales, strict=False):
            group["lr"] = rate * unit
        # Adam cannot be halved, but `load` has left room for it. One non-finite gradient would spoil every later step.
        gradients = [group["params"][0].grad for group in self._optimizer.param_groups]
        if not torch.stack([each.isfinite().all() for each in gradients]).all():
            raise non_finite_error(self.network.dtype, "in the gradient of its lens")
        self._optimizer.step()
        self.step += 1

    def evaluate(self, texts: Texts) -> tuple[list[float], list[float]]:
        """Mean KL(final ‖ lens) per token at layers 0…L, for the logit lens and for the tuned lens."""
        return self._halving_until_it_fits(self._mean_kls, texts)

    @torch.no_grad()
    def _mean_kls(self, texts: Texts) -> tuple[list[float], list[float]]:
        sums = torch.zeros(2, len(self._layers) + 1, dtype=torch.float64)
        for states in self._chunks(texts):
            final = self.unembed(states[:, -1]).log_softmax(dim=-1, dtype=torch.float32)
            target = final.exp()
            for layer in self._layers:
                for kind, seen in enumerate((states[:, layer], self.translators.one_layer(layer, states[:, layer]))):
                    guess = self.unembed(seen).log_softmax(dim=-1, dtype=torch.float32)
                    sums[kind, layer] -= float(guess.sub_(final).mul_(target).sum())
        logit, tuned = (sums / sum(map(len, texts))).tolist()
        return logit, tuned

    def checkpoint(self) -> bytes:
        """All that `resume` needs."""
        tensors = [group["params"][0].detach() for group in self._optimizer.param_groups]
        return save(
            {"step": self.step, "scales": self._scales, "tensors": tensors, "adam": self._optimizer.state_dict()}
        )

    @torch.no_grad()
    def resume(self, checkpoint: bytes) -> None:
        """Go on from a checkpoint."""
        try:
            state = restore(checkpoint)
        except (RuntimeError, ValueError, OSError, EOFError, pickle.UnpicklingError):
            return  # a damaged checkpoint costs time, not the result: training starts over
        self._optimizer.load_state_dict(state["adam"])
        for group, tensor in zip(self._optimizer.param_groups, state["tensors"], strict=True):
            group["params"][0].copy_(tensor)
        self.step, self._scales = state["step"], state["scales"]
