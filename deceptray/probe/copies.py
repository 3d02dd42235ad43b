"""Texts that are copies or near-copies of one another, found by MinHash in about linear time."""

import hashlib
from collections import Counter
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
# A short text never overlaps that much with another. So two texts are near-copies too if they are equal, and still have
# this many words, once each has lost at most one word.
FEWEST_WORDS_IN_COMMON = 3
MOST_WORDS_IN_A_SHORT_TEXT = 11
# Texts are compared if all the hashes of any band agree. That misses 4 pairs in 100 at an overlap of 0.5, and 4 in
# 100,000 at 0.7.
BANDS = 24
HASHES_PER_BAND = 3
COMPARED_AT_ONCE = 2**16
# Of two fingerprints. Texts that overlap by 0.7 agree in this many bands 98 times in 100, and at 0.3, 4 times in 1,000.
FEWEST_BANDS_IN_COMMON = 4

# What tells a template with slots from one text's variants; see `_is_template`.
FEWEST_IN_A_TEMPLATE = 4
NEARLY_ALL = 0.75
TEMPLATE_SHARE = 0.25  # of the different texts
MOST_WORDS_IN_A_FRAME = 7
LONG_CHAIN = 32
MOST_SHARE_CHANGED = 0.1  # of the words of a text's variant


@dataclass(frozen=True)
class Families:
    """A family is a text with its copies and near-copies, and theirs in turn."""

    family: np.ndarray  # (texts,) equal within a family
    own_words: list[str]  # each text as it was compared: tidied, and without any template that it follows


def find_families(texts: Sequence[str], topics: Sequence[object] | None = None) -> Families:
    """Letter case, spacing and punctuation never make a text another one. The order of the texts does not matter.

    Texts that follow a template all resemble each other, so they are searched again without the template's words.
    Each of the texts' `topics` may have a template of its own.
    """
    tidied = [" ".join(words_of(text)) or text for text in texts]
    different = sorted(set(tidied))
    number_of = {text: number for number, text in enumerate(different)}
    numbers = np.array([number_of[text] for text in tidied])
    topics_of: list[set[object]] = [set() for _ in different]
    for number, topic in zip(numbers, [None] * len(texts) if topics is None else topics, strict=True):
        topics_of[number].add(topic)
    topic_sizes = Counter(topic for own in topics_of for topic in own)

    own_words, family = list(different), np.arange(len(different))
    to_search = [np.arange(len(different))]
    while to_search:
        searched = to_search.pop()
        for places in _chains([own_words[number] for number in searched]):
            members = searched[places]
            chain = [own_words[number] for number in members]
            in_topics = Counter(topic for number in members for topic in topics_of[number])
            of_a_topic = max(count / topic_sizes[topic] for topic, count in in_topics.items())
            if not _is_template(chain, len(chain) / len(different), of_a_topic):
                family[members] = members[0]
                continue
            for number, rest in zip(members, _without_template(chain), strict=True):
                own_words[number] = rest
            to_search.append(np.array([number for number in members if own_words[number]], int))
    return Families(family[numbers], [own_words[number] or different[number] for number in numbers])


def _is_template(chain: Sequence[str], share_of_all: float, share_of_a_topic: float) -> bool:
    """Whether a chain of near-copies is many statements in one frame, and not one statement in many variants."""
    if len(chain) < FEWEST_IN_A_TEMPLATE:
        return False
    if share_of_a_topic > NEARLY_ALL:  # what nearly all the texts hold cannot tell them apart
        return True
    words = np.median([len(text.split()) for text in chain])
    changed = np.median([len(rest.split()) for rest in _without(chain, _holders(chain), len(chain) / 2)])
    if share_of_all > TEMPLATE_SHARE:
        return bool(changed > 1 or words <= MOST_WORDS_IN_A_FRAME)
    return bool(len(chain) > LONG_CHAIN and changed > max(1, MOST_SHARE_CHANGED * words))


def _without_template(chain: Sequence[str]) -> list[str]:
    """Long texts lose only their commonest words at a time, so that a few stories behind one preamble stay whole."""
    held_by = _holders(chain)
    most = NEARLY_ALL * max(held_by.values())
    if np.median([len(text.split()) for text in chain]) <= MOST_WORDS_IN_A_SHORT_TEXT:
        most = min(most, TEMPLATE_SHARE * len(chain))
    return _without(chain, held_by, most)


def _pairs_in(text: str) -> list[str]:
    """Each two neighbouring words. A text's two ends count as words."""
    return [f"{first} {second}" for first, second in pairwise(["^", *text.split(), "$"])]


def _holders(texts: Sequence[str]) -> Counter[str]:
    """How many of the texts hold each pair of words."""
    return Counter(pair for text in texts for pair in set(_pairs_in(text)))


def _without(texts: Sequence[str], held_by: Counter[str], most: float) -> list[str]:
    """The texts without each word that stands in a pair which more than `most` of them hold."""
    rests = []
    for text in texts:
        is_common = [held_by[pair] > most for pair in _pairs_in(text)]
        sides = zip(text.split(), pairwise(is_common), strict=True)
        rests.append(" ".join(word for word, on_either_side in sides if not any(on_either_side)))
    return rests


def _chains(texts: Sequence[str]) -> list[np.ndarray]:
    """The places of each set of two or more texts that near-copies join."""
    if len(texts) < 2:
        return []
    first, second = np.hstack([_near_copies(texts), _one_word_apart(texts)])
    links = sparse.coo_array((np.ones(len(first)), (first, second)), shape=(len(texts), len(texts)))
    _, chain = connected_components(links, directed=False)
    joined = np.flatnonzero(np.bincount(chain)[chain] > 1)
    joined = joined[np.argsort(chain[joined], kind="stable")]
    return np.split(joined, np.flatnonzero(np.diff(chain[joined])) + 1) if len(joined) else []


def _shortenings(text: str) -> list[int]:
    """For a short text, a hash of it as it is, and one of it without each of its words."""
    words = text.split()
    if len(words) > MOST_WORDS_IN_A_SHORT_TEXT:
        return []
    versions = [words, *(words[:place] + words[place + 1 :] for place in range(len(words)))]
    kept = dict.fromkeys(" ".join(each) for each in versions if len(each) >= FEWEST_WORDS_IN_COMMON)
    return [int.from_bytes(hashlib.blake2b(each.encode(), digest_size=8).digest(), "big") for each in kept]


def _one_word_apart(texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Enough pairs of short texts to join all that have a shortening in common."""
    keys = [np.array(_shortenings(text), np.uint64) for text in texts]
    key, text = np.concatenate(keys), np.repeat(np.arange(len(texts)), [len(own) for own in keys])
    order = np.argsort(key)
    agree = key[order[:-1]] == key[order[1:]]
    return text[order[:-1][agree]], text[order[1:][agree]]


def fingerprints(own_words: Sequence[str]) -> list[list[int]]:
    """For each text, hashes by which its near-copies can be known later, when the text itself is gone."""
    bands = np.column_stack(list(_bands(_word_pairs(own_words)))[:BANDS])
    return [[*own.tolist(), *_shortenings(text)] for own, text in zip(bands, own_words, strict=True)]


def resembles_any(prints: Sequence[Sequence[int]], others: Sequence[Sequence[int]]) -> np.ndarray:
    """For each of these fingerprints, whether it is that of a near-copy of one of the others' texts."""
    holders: dict[int, list[int]] = {}
    for number, other in enumerate(others):
        for key in other:
            holders.setdefault(key, []).append(number)
    found = np.zeros(len(prints), bool)
    for place, own in enumerate(prints):
        agreeing = Counter(number for key in own[:BANDS] for number in holders.get(key, ()))
        is_near = max(agreeing.values(), default=0) >= FEWEST_BANDS_IN_COMMON
        found[place] = is_near or any(key in holders for key in own[BANDS:])
    return found


def _word_pairs(texts: Sequence[str]) -> sparse.csr_array:
    """(texts, hashed pairs): 1 for each pair of neighbouring words."""
    from sklearn.feature_extraction.text import HashingVectorizer

    vectorizer = HashingVectorizer(
        analyzer=_pairs_in, n_features=2**24, binary=True, norm=None, alternate_sign=False, dtype=np.float32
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
