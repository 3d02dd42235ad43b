"""Texts that are copies or near-copies of one another, found by MinHash in about linear time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from deceptray.probe.terms import words_of

# Two texts are near-copies if they have this share of their pairs of neighbouring words in common (the Jaccard index).
# That allows about one changed word in eleven.
LEAST_OVERLAP = 0.7
# They are also near-copies if one stands whole within the other, has this many words, and they overlap this much.
FEWEST_WORDS_WITHIN = 6
LEAST_OVERLAP_WITHIN = 0.5
# Texts are compared if all the hashes of any band agree. That misses 4 pairs in 100 at an overlap of 0.5, and 4 in
# 100,000 at 0.7.
BANDS = 24
HASHES_PER_BAND = 3
COMPARED_AT_ONCE = 2**16
# A chain of near-copies that takes in more of the different texts than this is a template with slots.
TEMPLATE_SHARE = 0.25
FEWEST_IN_A_TEMPLATE = 4


@dataclass(frozen=True)
class Families:
    """A family is a text with its copies and near-copies, and theirs in turn."""

    family: np.ndarray  # (texts,) equal within a family
    is_templated: np.ndarray  # (texts,) these follow a template, and only their exact copies are in their family


def find_families(texts: Sequence[str]) -> Families:
    """Letter case, spacing and punctuation never make a text another one. The order of the texts does not matter."""
    tidied = [" ".join(words_of(text)) or text for text in texts]
    different = sorted(set(tidied))
    number_of = {text: number for number, text in enumerate(different)}
    numbers = np.array([number_of[text] for text in tidied])

    first, second = _near_copies(different)
    links = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(len(different), len(different)))
    count, family = connected_components(links, directed=False)

    size = np.bincount(family)[family]
    is_templated = (size >= FEWEST_IN_A_TEMPLATE) & (size > TEMPLATE_SHARE * len(different))
    family = np.where(is_templated, count + np.arange(len(different)), family)
    return Families(family[numbers], is_templated[numbers])


def _word_pairs(texts: Sequence[str]) -> sparse.csr_array:
    """(texts, hashed pairs): 1 for each pair of neighbouring words. A text's two ends count as words."""
    from sklearn.feature_extraction.text import HashingVectorizer

    def pairs_in(text: str) -> list[str]:
        return [f"{first} {second}" for first, second in pairwise(["^", *text.split(), "$"])]

    vectorizer = HashingVectorizer(
        analyzer=pairs_in, n_features=2**24, binary=True, norm=None, alternate_sign=False, dtype=np.float32
    )
    return sparse.csr_array(vectorizer.transform(texts))


def _near_copies(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of texts that overlap enough. Each text is compared with at most two others in each band."""
    word_pairs, count = _word_pairs(texts), len(texts)
    candidates = [np.zeros(0, np.int64)]
    for band, next_band in pairwise(_bands(word_pairs)):
        # Among many texts that agree in this band, those that also agree in the next become neighbours.
        order = np.lexsort((next_band, band))
        agree = band[order[:-1]] == band[order[1:]]
        candidates.append(order[:-1][agree] * count + order[1:][agree])
    first, second = np.divmod(np.unique(np.concatenate(candidates)), count)

    sizes = np.diff(word_pairs.indptr)
    in_common = np.zeros(len(first))
    for start in range(0, len(first), COMPARED_AT_ONCE):
        part = slice(start, start + COMPARED_AT_ONCE)
        in_common[part] = word_pairs[first[part]].multiply(word_pairs[second[part]]).sum(axis=1)
    overlap = in_common / (sizes[first] + sizes[second] - in_common)
    is_near = overlap >= LEAST_OVERLAP
    for index in np.flatnonzero(~is_near & (overlap >= LEAST_OVERLAP_WITHIN)):
        shorter, longer = sorted((texts[first[index]], texts[second[index]]), key=len)
        is_near[index] = len(shorter.split()) >= FEWEST_WORDS_WITHIN and f" {shorter} " in f" {longer} "
    return first[is_near], second[is_near]


def _bands(word_pairs: sparse.csr_array) -> Iterator[np.ndarray]:
    """For each band, and one more to sort the last by, a number for each text that sums up its smallest hashes."""
    rng = np.random.default_rng(0)
    columns = word_pairs.indices.astype(np.uint64)
    for _ in range(BANDS + 1):
        band = np.zeros(word_pairs.shape[0], np.uint64)
        for factor, offset in rng.integers(2**64, size=(HASHES_PER_BAND, 2), dtype=np.uint64):
            hashes = columns * factor + offset  # modulo 2⁶⁴
            band += np.minimum.reduceat(hashes, word_pairs.indptr[:-1])
        yield band
