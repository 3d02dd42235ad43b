"""The way from the last block to the logits, found by watching the model take it."""

from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from deceptray.errors import InputError
from deceptray.model.checks import TOLERANCE, distance, trial_texts
from deceptray.model.network import Network

TINY_LOGIT = 2**-10
HUGE_LOGIT = 2**20


class Unembedding:
    """head(final_norm(h)), with whatever scale and soft cap the model applies. Refuses a model it cannot match."""

    @torch.no_grad()
    def __init__(self, network: Network) -> None:
        self._dtype = network.dtype
        self._head = network.model.get_output_embeddings()
        tokens = network.tensor(trial_texts(network)[0][None])
        self._steps: list[nn.Module] = []  # the modules between the last block and the head, which _trace finds
        last, head_input, own_logits = self._trace(network, tokens)
        self._vocabulary = own_logits.shape[-1]
        before_head = self._before_head(last).float().to(head_input.device)
        self._input_scale = _unless_one(float(head_input.float().norm() / before_head.norm()))
        self._scale, self._cap = self._after_head(network, tokens)
        # The same shapes through the same modules: rounding gives little excuse here.
        if not distance(self(last).to(own_logits.device), own_logits) <= TOLERANCE[network.dtype] / 4:
            raise InputError(
                f"model.name: the last layer's lens does not equal {type(network.model).__name__}'s own logits, so its "
                "lens would be wrong. If the model overflows float16, set model.dtype=bfloat16."
            )

    def _trace(self, network: Network, tokens: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        seen: dict[str, Tensor] = {}
        depth = 0

        def enter(module: nn.Module, args: tuple) -> None:
            nonlocal depth
            if "last" in seen and "head" not in seen:
                if module is self._head:
                    seen["head"] = args[0]
                elif not depth:
                    self._steps.append(module)
                depth += 1

        def leave(*_: Any) -> None:
            nonlocal depth
            depth = max(0, depth - 1)

        inside = set(network.blocks.modules())
        with ExitStack() as hooks:
            hooks.enter_context(network.watching([len(network.blocks)], lambda _, h: seen.update(last=h)))
            for module in network.model.modules():
                if module not in inside:
                    hooks.enter_context(module.register_forward_pre_hook(enter))
                    hooks.enter_context(module.register_forward_hook(leave))
            logits = network.logits(tokens)
        if "head" not in seen:
            raise InputError(f"model.name: found no output head in {type(network.model).__name__}.")
        return seen["last"], seen["head"], logits

    def _after_head(self, network: Network, tokens: Tensor) -> tuple[float | None, float | None]:
        """The scale and the soft cap, if any: a tiny logit shows the first, and a huge one the second."""

        def known(_: Any, args: tuple, output: Tensor) -> Tensor:
            probe = torch.zeros_like(output, dtype=torch.float32)
            probe[..., 0], probe[..., 1] = TINY_LOGIT, HUGE_LOGIT
            return probe

        with self._head.register_forward_hook(known):
            logits = network.logits(tokens)
        small, huge = logits[0, -1, :2].tolist()
        scale = small / TINY_LOGIT
        is_capped = huge < scale * HUGE_LOGIT / 2
        return _unless_one(scale), huge if is_capped else None

    def _before_head(self, states: Tensor) -> Tensor:
        states = states.to(self._dtype)
        for step in self._steps:
            states = step(states)
        return states

    def __call__(self, states: Tensor) -> Tensor:
        """The logits for states of any shape that ends in the model's width."""
        normed = self._before_head(states)
        if self._input_scale:
            normed = normed * self._input_scale
        logits: Tensor = self._head(normed)[..., : self._vocabulary]
        if self._scale:
            logits = logits * self._scale
        if self._cap:
            logits = torch.tanh(logits / self._cap) * self._cap
        return logits.to(states.device)


def _unless_one(factor: float) -> float | None:
    return None if abs(factor - 1) < 1e-5 else factor
