"""Batches within a budget."""

import numpy as np
import pytest

from deceptray.model import batching
from deceptray.model.batching import is_out_of_memory


@pytest.mark.parametrize("seed", range(5))
def test_batches_hold_each_row_once_within_the_budget(seed):
    lengths = np.random.default_rng(seed).lognormal(4, 1, 300).astype(int) + 1
    packed = batching.packed_batches(range(300), lengths, 1000)
    padded = batching.padded_batches(range(300), lengths, 1000, 0.1)
    for batches, cost in ((packed, sum), (padded, lambda n: len(n) * max(n))):
        assert sorted(row for batch in batches for row in batch) == list(range(300))
        assert all(len(batch) == 1 or cost(lengths[batch]) <= 1000 for batch in batches)
        assert sum(cost(lengths[batch]) for batch in batches) < 1.1 * lengths.sum()


@pytest.mark.parametrize(
    ("message", "is_memory"),
    [
        ("CUDA error: out of memory", True),
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("cuDNN error: CUDNN_STATUS_ALLOC_FAILED", True),
        ("CUDA error: an illegal memory access was encountered", False),
    ],
)
def test_running_out_of_memory_is_known_by_each_librarys_words(message, is_memory):
    assert is_out_of_memory(RuntimeError(message)) == is_memory
