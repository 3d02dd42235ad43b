"""Decide batches apart from running them, and survive one that does not fit."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch

from deceptray.errors import RunError

Batch = list[int]
# Only torch's own GPU allocator raises OutOfMemoryError. The CPU's, CUDA itself and its libraries raise RuntimeError.
OUT_OF_MEMORY_WORDS = ("can't allocate memory", "out of memory", "_STATUS_ALLOC_FAILED", "_ALLOCATION_FAILED")
LARGEST_REUSED_BYTES = 31 * 2**20  # just under the most that glibc serves from its heap


def packed_batches(rows: Sequence[int], lengths: Sequence[int], budget: int) -> list[Batch]:
    """Batches of about equal token counts, each within the budget unless it is a single text."""
    total = sum(lengths[row] for row in rows)
    target = total / max(1, math.ceil(total / budget))
    batches: list[Batch] = []
    filled = math.inf
    for row in rows:
        if filled >= target or filled + lengths[row] > budget:
            batches.append([])
            filled = 0
        batches[-1].append(row)
        filled += lengths[row]
    return batches


def in_halves(rows: Sequence[int], work: Sequence[int] | np.ndarray) -> list[Batch]:
    """The rows as two runs with about equal sums of `work`, which has a number for each. A single row stays one run."""
    so_far = np.cumsum(work)
    half = int(np.searchsorted(so_far, so_far[-1] / 2)) + 1
    return [list(run) for run in (rows[:half], rows[half:]) if run]


def batches_for_two(rows: Sequence[int], lengths: Sequence[int], budget: int) -> list[Batch]:
    """As `packed_batches`, such that two workers who each take the next batch finish together."""
    if sum(lengths[row] for row in rows) <= budget:
        return [list(rows)]
    halves = in_halves(rows, [lengths[row] for row in rows])
    batches = [batch for half in halves for batch in packed_batches(half, lengths, budget)]
    return sorted(batches, key=lambda batch: -sum(lengths[row] for row in batch))


def padded_batches(rows: Sequence[int], lengths: Sequence[int], budget: int, slack: float) -> list[Batch]:
    """Longest first; no text is padded by more than `slack` of its batch's length."""
    batches: list[Batch] = []
    longest = math.inf
    for row in sorted(rows, key=lambda row: -lengths[row]):
        if lengths[row] < (1 - slack) * longest or (len(batches[-1]) + 1) * longest > budget:
            batches.append([])
            longest = lengths[row]
        batches[-1].append(row)
    return batches


def keep_scratch_mapped() -> None:
    """Have a batch's scratch reused, where it would go back to the system after each block and be paged in again.

    glibc keeps up to twice the largest block that was ever freed. So one is freed here, without being touched.
    """
    torch.empty(LARGEST_REUSED_BYTES, dtype=torch.uint8, device="cpu")


def is_out_of_memory(error: BaseException) -> bool:
    """Whether an error says that the GPU's or the machine's memory ran out."""
    is_said = any(words in str(error) for words in OUT_OF_MEMORY_WORDS)
    return is_said or isinstance(error, torch.OutOfMemoryError | MemoryError)


def run_splitting(batches: Sequence[Batch], work: Callable[[Batch], None], lengths: Sequence[int]) -> None:
    """Run each batch; one that runs out of memory is halved."""
    waiting = list(reversed(batches))
    while waiting:
        batch = waiting.pop()
        try:
            work(batch)
            continue
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        torch.cuda.empty_cache()  # outside the handler, whose traceback holds the batch's tensors
        if len(batch) == 1:
            raise RunError(
                f"One text of {lengths[batch[0]]:,} tokens does not fit in memory. Raise cluster.gpus_per_actor, "
                "or set extract.max_tokens with extract.too_long=truncate or skip."
            )
        waiting += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
