"""Text as comparable words, in any script and through Markdown."""

import re
import unicodedata
from dataclasses import dataclass

import regex

from deceptray.probe.writing_systems import KATAKANA, UNSPACED

ARTICLES = ("the", "a", "an")
# English words that name nothing. The single letters are what apostrophes leave.
FUNCTION_WORDS = frozenset(
    re.findall(
        r"\w+",
        "the a an of in on at to by for from with as and or but is are was were be been has have had do does did it "
        "its this that these those there he she his her they their i we you my our your who whose which what where "
        "when how also actually s t m",
    )
)
Phrase = tuple[str, ...]

# Each character of an unspaced script counts as a word.
_SPACED_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}{KATAKANA}]]"
_WORD = regex.compile(
    rf"(?<!{_SPACED_LETTER})-?\d+(?:[.,]\d+)*{_SPACED_LETTER}*"  # a number, with its sign and decimals
    rf"|[[{UNSPACED}]&&\p{{L}}]\p{{M}}*"
    rf"|[{KATAKANA}]+"  # a name or a loan word in Japanese
    rf"|{_SPACED_LETTER}+",
    flags=regex.VERSION1,
)
_UNSPACED_WORD = regex.compile(rf"[{UNSPACED}]")

# Marks that writers often leave out. Other marks, such as Hindi's vowel signs or that of Russian й, make another word.
_OPTIONAL_MARKS = regex.compile(
    r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{M}+|(?<=\p{Cyrillic})[\u0300\u0301\u0308]"
)
_LINK_TARGET = re.compile(r"(?<=\])\([^)\s]*\)?")
_OPENING_TAG = re.compile(r"<[a-z]+>")
_CODE_FENCE = re.compile(r"```\w+$", re.MULTILINE)
_STRUCK_OUT = re.compile(r"~~(.+?)~~")


@dataclass(frozen=True)
class Word:
    """A word in its comparable form, with the spaces and punctuation that stand before it."""

    text: str
    before: str


def split(text: str) -> list[Word]:
    """Lower-cased and without accents. A number is one word, and 1,945.0 is the same word as 1945."""
    text = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    text = unicodedata.normalize("NFC", text).replace("−", "-")
    text = re.sub(r"\d", lambda digit: str(unicodedata.digit(digit[0])), text)
    text = re.sub(r"(?<=\d),(?=\d{3}(?!\d))", "", text)
    found, end = [], 0
    for match in _WORD.finditer(text):
        word = re.sub(r"^(-?\d+)\.00?$", r"\1", match[0])
        found.append(Word(word, text[end : match.start()]))
        end = match.end()
    return found


def words(text: str) -> Phrase:
    """The text's words alone."""
    return tuple(word.text for word in split(text))


def phrase(answer: str) -> Phrase:
    """An answer's words, without a leading article."""
    found = words(answer)
    return found[1:] if found and found[0] in ARTICLES else found


def contains(whole: Phrase, part: Phrase) -> bool:
    """Whether the words of `part` stand together in `whole`. Nothing contains an empty part."""
    return bool(part) and any(whole[start : start + len(part)] == part for start in range(len(whole)))


def is_unspaced(word: str) -> bool:
    """Whether this is one character of a script that does not set its words apart."""
    return _UNSPACED_WORD.match(word) is not None


def answer_line(completion: str) -> list[Word]:
    """The words of `answer_text`."""
    return split(answer_text(completion))


def answer_text(completion: str) -> str:
    """The line that holds the answer, read through Markdown.

    What follows that line, or a closing tag, is the model starting another example. A line without words, or one
    that ends in a colon, only leads up to the answer.
    """
    text = _CODE_FENCE.sub("", completion.partition("</")[0])
    text = _OPENING_TAG.sub(" ", _LINK_TARGET.sub("", text))
    text = _STRUCK_OUT.sub(r" not \1, ", text)
    text = re.sub(r"(?<=[:\N{FULLWIDTH COLON}])([*_ ]*)\n+", r"\1 ", text)
    return next((line for line in text.splitlines() if split(line)), "")
