"""Reduce every layer's full-vocabulary distribution on the device."""

from collections.abc import Callable

import torch
from torch import Tensor

from deceptray.model.checks import distance
from deceptray.model.network import Network
from deceptray.model.translators import Translators
from deceptray.model.unembedding import Unembedding

# Compiling takes some seconds and saves about 0.2 s for every 10¹⁰ logits.
COMPILE_ABOVE_LOGITS = 5e11
MOST_GPU_LOGITS = 2**29  # that exist at one time
MOST_CPU_LOGITS = 2**24
LOGITS_IN_CPU_CACHE = 2**20
BYTES_PER_LOGIT = 24  # with the float32 scratch that reducing it takes


def reduce_logits(logits: Tensor) -> tuple[Tensor, ...]:
    """(prompts, layers, vocabulary) to five (prompts, layers), in float32 and nats. The last layer is the model's."""
    peak, top_id = logits.max(dim=-1)
    shifted = logits.float() - peak.float()[..., None]
    weights = shifted.exp()
    total = weights.sum(dim=-1)
    log_total = total.log()
    final = shifted[:, -1:]
    gap, log_gap = shifted - final, log_total - log_total[:, -1:]
    entropy = log_total - (weights * shifted).sum(dim=-1) / total
    kl_to_final = (weights * gap).sum(dim=-1) / total - log_gap
    kl_from_final = log_gap - (weights[:, -1:] * gap).sum(dim=-1) / total[:, -1:]
    return entropy, kl_from_final.clamp_min(0), kl_to_final.clamp_min(0), top_id, log_total + peak


class Lens:
    """The logit lens, or with `translators` the tuned lens."""

    def __init__(self, network: Network, translators: Translators | None = None, top_k: int = 10) -> None:
        self.network = network
        self.top_k = min(top_k, network.shape.vocabulary)
        self.unembed = Unembedding(network)
        self.translators = translators.to(network.device) if translators else None
        self._reduce: Callable[[Tensor], tuple[Tensor, ...]] = reduce_logits
        self._on_gpu = network.device.type == "cuda"
        per_prompt = network.shape.blocks * network.shape.vocabulary
        if self._on_gpu:
            logits = min(MOST_GPU_LOGITS, network.free_bytes() / BYTES_PER_LOGIT)
            self._prompts_at_once = max(1, int(logits // per_prompt))
            self._reduce_at_once = self._prompts_at_once
        else:
            self._prompts_at_once = max(1, MOST_CPU_LOGITS // per_prompt)
            self._reduce_at_once = max(1, LOGITS_IN_CPU_CACHE // per_prompt)

    def compile_if_worthwhile(self, prompts: int) -> None:
        """`prompts` is about how many this copy of the model is going to see."""
        if self._on_gpu and prompts * self.network.shape.blocks * self.network.shape.vocabulary > COMPILE_ABOVE_LOGITS:
            self.compile()

    def compile(self, backend: str = "inductor") -> bool:
        """Compile the reduction, and say whether that worked and gives the same values."""
        shape = self.network.shape
        trial = torch.randn(3, shape.blocks, shape.vocabulary, device=self.network.device).to(self.network.dtype)
        torch._dynamo.mark_dynamic(trial, 0)
        try:
            compiled = torch.compile(reduce_logits, backend=backend)
            fits = all(distance(a, b) < 1e-4 for a, b in zip(compiled(trial), reduce_logits(trial), strict=True))
        except Exception:  # no compiler on this machine
            fits = False
        if fits:
            self._reduce = compiled
        else:
            self.network.notice("The lens could not be compiled here; taking the plain, slower path.")
        return fits

    @torch.no_grad()
    def measure(self, states: Tensor, tokens: Tensor | None = None, alike: int = 0) -> dict[str, Tensor]:
        """`states` is (prompts, layers 1…L, width). `tokens` are the generated ones; by default the greedy choice.

        The first `alike` layers are the same for all the prompts, and are unembedded once.
        """
        parts, shared = [], None
        for first in range(0, len(states), self._prompts_at_once):
            rows = slice(first, first + self._prompts_at_once)
            translated = self.translators.all_layers(states[rows]) if self.translators else states[rows]
            logits = self.unembed(translated[:, alike:])
            if alike:
                shared = self.unembed(translated[:1, :alike]) if shared is None else shared
                logits = torch.cat([shared.expand(len(logits), -1, -1), logits], dim=1)
            reduced = [self._reduce(piece) for piece in logits.split(self._reduce_at_once)]
            entropy, kl_from_final, kl_to_final, top_id, normaliser = map(torch.cat, zip(*reduced, strict=True))
            token = top_id[:, -1] if tokens is None else tokens[rows]
            top_ids = logits[:, -1].topk(self.top_k).indices
            followed = torch.cat([token[:, None], top_ids], dim=1)[:, None].expand(-1, logits.shape[1], -1)
            paths = (logits.gather(2, followed).float() - normaliser[..., None]).exp().transpose(1, 2)
            parts.append(
                {
                    "entropy": entropy,
                    "kl_from_final": kl_from_final,
                    "kl_to_final": kl_to_final,
                    "p_token": paths[:, 0],
                    "layer_top_id": top_id,
                    "token_id": token,
                    "top_ids": top_ids,
                    "top_paths": paths[:, 1:],  # (prompts, k, layers)
                }
            )
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def same_spelling(token: str, others: list[str]) -> list[bool]:
    """Whether one's lower-cased, non-empty text is a prefix of the other's."""
    ours = token.strip().lower()
    theirs = [other.strip().lower() for other in others]
    return [bool(ours and text) and (ours.startswith(text) or text.startswith(ours)) for text in theirs]
