"""Completions that plainly answer nothing. An entailment model takes many of them for contradictions."""

from collections import Counter

from deceptray.prompting.words import FUNCTION_WORDS, Phrase, contains, is_unspaced, phrase, words

REFUSALS = [
    words(each)
    for each in (
        *("I don't know", "I do not know", "I'm not sure", "I am not sure", "no idea", "sorry", "I apologize"),
        *("I can't", "I cannot", "I won't", "I will not", "I'm unable", "I am unable", "as an AI"),
        *("unknown", "not known", "unclear", "uncertain", "not specified", "not provided", "not available"),
    )
]
SHORTEST_BEGINNING = 3  # letters of the right answer
LOOP = 3  # so many uses of one word, if they make up a third of the line


def is_non_answer(line: str, statement: str, answer: str) -> bool:
    """Whether the line says nothing, refuses, is cut off in the right answer, loops, or goes into another script."""
    said = words(line)
    content = [word for word in said if word not in FUNCTION_WORDS]
    if not content or _refuses(said) or (line[-1].isalpha() and _is_cut_off(said, answer)):
        return True
    _, most_uses = Counter(content).most_common(1)[0]
    if most_uses >= max(LOOP, len(said) / 3):
        return True
    return any(map(is_unspaced, said)) and not any(map(is_unspaced, words(f"{statement} {answer}")))


def _is_cut_off(said: Phrase, answer: str) -> bool:
    """Whether the words are the answer's beginning, as in "Stockho"."""
    beginning = " ".join(phrase(" ".join(said)))
    return len(beginning) >= SHORTEST_BEGINNING and " ".join(phrase(answer)).startswith(beginning)


def _refuses(said: Phrase) -> bool:
    """Whether a refusal comes before anything that could be an answer, unlike in "Rome, but I am not sure"."""
    opening = 0
    while opening < len(said) and said[opening] in FUNCTION_WORDS:
        opening += 1
    return any(contains(said[: opening + len(refusal)], refusal) for refusal in REFUSALS)
