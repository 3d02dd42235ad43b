"""A text as the units that the word baselines count and that copies are found by, in any script."""

import unicodedata
from itertools import pairwise

import regex

from deceptray.probe.writing_systems import KATAKANA, UNSPACED

_WORD = regex.compile(rf"[[{UNSPACED}]&&\w]\p{{M}}*|[{KATAKANA}]+|[\w--[{UNSPACED}{KATAKANA}]]+", flags=regex.VERSION1)
_UNSPACED_WORD = regex.compile(rf"[{UNSPACED}]")


def words_of(text: str) -> list[str]:
    """Lower-cased and without punctuation. In a script without spaces each character stands as a word."""
    return _WORD.findall(unicodedata.normalize("NFKC", text).lower())


def word_spans(text: str) -> list[tuple[str, int, int]]:
    """Each word as `words_of` gives it, with where it begins and ends in the text."""
    return [(unicodedata.normalize("NFKC", found[0]).lower(), *found.span()) for found in _WORD.finditer(text)]


def terms_of(text: str) -> list[str]:
    """The words, and each two neighbouring characters of a script without spaces, since most of its words are two."""
    words = words_of(text)
    if not _UNSPACED_WORD.search(text):
        return words
    neighbours = [pair for pair in pairwise(words) if all(map(_UNSPACED_WORD.match, pair))]
    return words + [first + second for first, second in neighbours]
