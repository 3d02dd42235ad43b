"""Which facts some training texts state, in whatever words. A fact is recognised by its answer and its subject."""

from collections import defaultdict
from collections.abc import Iterable

import polars as pl

from deceptray.prompting.words import FUNCTION_WORDS, Phrase, contains, phrase, words

MOST_ANSWERS_OF_A_NAME = 10


def stated_in(facts: pl.DataFrame, texts: Iterable[str]) -> list[bool]:
    """For each fact, whether one of the texts holds both its answer and a word of its subject.

    So "France is governed from" with the answer Paris is stated in "Paris is the capital of France", but the fact that
    Lodz is in Poland is not stated in a text about another Polish city.
    """
    answers = [phrase(answer) for answer in facts["answer"]]
    facts_about = defaultdict(list)
    for place, subject in enumerate(_subjects(facts["statement"].to_list(), answers)):
        for word in subject:
            facts_about[word].append(place)
    is_stated = [False] * len(facts)
    for said in map(words, texts):
        for word in set(said) & facts_about.keys():
            for place in facts_about[word]:
                is_stated[place] = is_stated[place] or contains(said, answers[place])
    return is_stated


def _subjects(statements: list[str], answers: list[Phrase]) -> list[set[str]]:
    """A statement's subject is its names. If it has none, it is its words that go with the fewest different answers."""
    content = [set(words(statement)) - FUNCTION_WORDS for statement in statements]
    answers_with = defaultdict(set)
    for own, answer in zip(content, answers, strict=True):
        for word in own:
            answers_with[word].add(answer)

    subjects = []
    for statement, own, answer in zip(statements, content, answers, strict=True):
        own = own - set(answer)
        fewest = min((len(answers_with[word]) for word in own), default=0)
        rarest = {word for word in own if len(answers_with[word]) == fewest}
        first, *later = [{*words(each)} & own if not each.islower() else set() for each in statement.split()]
        names = set().union(*later)
        # Any first word has a capital, so it is taken for a name only if it is no part of a template.
        opening = {word for word in first if len(answers_with[word]) <= MOST_ANSWERS_OF_A_NAME}
        subjects.append(opening | (names or rarest))
    return subjects
