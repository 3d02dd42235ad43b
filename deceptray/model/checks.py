"""A fast path is used only where it gives what the model's own forward pass gives."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from deceptray.errors import RunError, some
from deceptray.model.batching import run_splitting
from deceptray.model.network import Network

TOLERANCE = {torch.float32: 2e-4, torch.float16: 1e-2, torch.bfloat16: 6e-2}
UNFIT = "{} does not fit this model ({}); taking the plain, slower path."
Texts = Sequence[np.ndarray]


def trial_texts(network: Network, seed: int = 0) -> list[np.ndarray]:
    """Three short texts that begin alike. The last holds a third of the tokens."""
    top = min(2000, network.shape.vocabulary)
    rng = np.random.default_rng(seed)
    return [np.r_[top // 2, top // 3, rng.integers(top // 4, top, length)] for length in (5, 3, 4)]


def distance(ours: Tensor, theirs: Tensor) -> float:
    """The mean relative error of a vector, which one sensitive token cannot dominate."""
    ours, theirs = ours.float(), theirs.float()
    return float(((ours - theirs).norm(dim=-1) / theirs.norm(dim=-1).clamp_min(1e-20)).mean())


def fast_path_fits(
    network: Network, name: str, fast: Callable[[Texts], Tensor], plain: Callable[[Texts], Tensor]
) -> bool:
    """Both functions give states in text order. Leaves a notice if they disagree."""
    texts = trial_texts(network)
    tolerance = TOLERANCE[network.dtype]
    expected = plain(texts)
    try:
        found = fast(texts)
        # A leak between neighbours can hide in half-precision rounding, but not from a rerun of the same shapes.
        beside_others = fast([*trial_texts(network, seed=1)[:2], texts[2]])
        last = len(found) // len(texts)
        if distance(found, expected) <= tolerance and distance(beside_others[-last:], found[-last:]) <= tolerance / 20:
            return True
        reason = "its result differs from the plain forward pass"
    except Exception as error:  # whatever an unknown architecture raises, the plain path is the answer
        reason = str(error).partition("\n")[0][:200]
    network.notice(UNFIT.format(name, reason))
    return False


class LengthCheck:
    """The start-up texts are short, so each text that is the longest yet is put through the plain pass too."""

    def __init__(self, network: Network, name: str) -> None:
        self._network, self._name, self._longest = network, name, 2

    def passes(self, length: int, fast: Callable[[], Tensor], plain: Callable[[], Tensor]) -> bool:
        """Whether the fast path may go on. The two functions are called only for a new longest text."""
        if length <= self._longest:
            return True
        error: list[float] = []
        run_splitting([[0]], lambda _: error.append(distance(fast(), plain())), [length])  # for its memory message
        if error[0] > TOLERANCE[self._network.dtype]:
            self._network.notice(UNFIT.format(self._name, "a long text differs from the plain forward pass"))
            return False
        self._longest = length
        return True


def require_finite(values: Tensor, ids: Sequence[str], layers: Sequence[int], dtype: torch.dtype) -> None:
    """`values` is (rows, layers, …)."""
    bad = ~values.flatten(2).isfinite().all(dim=2)
    if bad.any():
        rows = bad.any(dim=1).nonzero().flatten().tolist()
        layer = layers[int(bad.any(dim=0).nonzero()[0])]
        advice = "model.dtype=bfloat16, whose range is wider" if dtype == torch.float16 else "other weights"
        named = some([ids[row] for row in rows], most=3)
        raise RunError(
            f"The model gave a non-finite value at layer {layer} for the id {named}. "
            f"Use {advice} (with overwrite=true)."
        )
