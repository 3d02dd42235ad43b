"""A fast path is used only where it gives what the model's own forward pass gives."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from deceptray.errors import Overflow, RunError, some
from deceptray.model.attention import has_flash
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


def non_finite_error(dtype: torch.dtype, where: str) -> RunError:
    """The error for a value that is not a number. `where` ends the words "The model gave a non-finite value"."""
    message = f"The model gave a non-finite value {where}."
    if dtype != torch.float16:
        return RunError(f"{message} Its weights may be damaged.")
    # A card before Ampere has no fused attention in bfloat16, and multiplies float32 faster.
    is_on_older_card = torch.cuda.is_initialized() and not has_flash(torch.device("cuda"))
    wider = "float32" if is_on_older_card else "bfloat16"
    return Overflow(f"{message} Use model.dtype={wider}, whose range is wider (with overwrite=true).", wider)


def require_finite(values: Tensor, ids: Sequence[str], layers: Sequence[int], dtype: torch.dtype) -> None:
    """`values` is (rows, layers, …)."""
    bad = ~values.flatten(2).isfinite().all(dim=2)
    if bad.any():
        rows = bad.any(dim=1).nonzero().flatten().tolist()
        layer = layers[int(bad.any(dim=0).nonzero()[0])]
        raise non_finite_error(dtype, f"at layer {layer} for the id {some([ids[row] for row in rows], most=3)}")


@torch.no_grad()
def require_finite_trial(network: Network) -> None:
    """Some models overflow on any text, as Gemma 3 does in float16. Say so before another check blames the model."""
    tokens = network.tensor(trial_texts(network)[0][None])
    if network.model.get_output_embeddings() is None:
        output = network.run([len(network.blocks)], lambda states: states, input_ids=tokens)
    else:
        output = network.logits(tokens)
    if not output.isfinite().all():
        raise non_finite_error(network.dtype, "on a short trial text")
