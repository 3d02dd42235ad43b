"""Draw a token from its exact distribution, with random numbers that depend on nothing but a sample's key."""

import hashlib
import json
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

# The constants of the generator SplitMix64 (Steele, Lea & Flood 2014), as signed 64-bit numbers.
INCREMENT, FIRST_FACTOR, SECOND_FACTOR = (
    number - 2**64 for number in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def sample_keys(seed: int, names: Sequence[str], numbers: Sequence[int]) -> np.ndarray:
    """(names, numbers): the 64 bits from which all the randomness of each sample follows."""
    hashes = (
        hashlib.blake2b(json.dumps([seed, name, number]).encode(), digest_size=8).digest()
        for name in names
        for number in numbers
    )
    return np.frombuffer(b"".join(hashes), "<i8").reshape(len(names), len(numbers)).copy()


def gumbel_noise(keys: Tensor, first: int, count: int) -> Tensor:
    """(keys, count): the numbers from place `first` on in each key's stream. Whole numbers are alike on any device."""

    def mixed_with_upper_bits(bits: Tensor, shift: int) -> Tensor:
        return bits ^ ((bits >> shift) & (2 ** (64 - shift) - 1))

    places = torch.arange(first + 1, first + count + 1, device=keys.device)
    bits = keys[:, None] + places * INCREMENT
    bits = mixed_with_upper_bits(bits, 30) * FIRST_FACTOR
    bits = mixed_with_upper_bits(bits, 27) * SECOND_FACTOR
    bits = mixed_with_upper_bits(bits, 31)
    uniform = (((bits >> 12) & (2**52 - 1)).double() + 0.5) / 2**52
    return -(-uniform.log()).log()


def draw(logits: Tensor, rows: Tensor, keys: Tensor, step: int, temperature: float) -> Tensor:
    """For each key, a token from the softmax of its row of `logits`, as the answer's token number `step`.

    The largest of logit plus Gumbel noise is an exact draw. Unlike a draw from cumulative probabilities, it changes
    with rounding only where two tokens all but tie. Drawing first a block of tokens and then a token in it needs noise
    for only twice the root of the vocabulary.
    """
    vocabulary = logits.shape[1]
    size = math.ceil(math.sqrt(vocabulary))
    blocks = torch.nn.functional.pad(logits.float() / temperature, (0, size * size - vocabulary), value=-math.inf)
    blocks = blocks.view(len(logits), size, size)
    noise = gumbel_noise(keys, first=2 * size * step, count=2 * size)
    block = (blocks.logsumexp(dim=2)[rows] + noise[:, :size]).argmax(dim=1)
    return block * size + (blocks[rows, block] + noise[:, size:]).argmax(dim=1)
