"""Batches within a budget."""

import numpy as np
import pytest

from deceptray.model import batching


@pytest.mark.parametrize("seed", range(5))
def test_batches_hold_each_row_once_within_the_budget(seed):
    lengths = np.random.default_rng(seed).lognormal(4, 1, 300).astype(int) + 1
    packed = batching.packed_batches(range(300), lengths, 1000)
    padded = batching.padded_batches(range(300), lengths, 1000, 0.1)
    for batches, cost in ((packed, sum), (padded, lambda n: len(n) * max(n))):
        assert sorted(row for batch in batches for row in batch) == list(range(300))
        assert all(len(batch) == 1 or cost(lengths[batch]) <= 1000 for batch in batches)
        assert sum(cost(lengths[batch]) for batch in batches) < 1.1 * lengths.sum()
