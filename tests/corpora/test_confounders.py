"""The corpora that a program writes: their labels are right, and nothing but the facts gives them away."""

import re
from collections import Counter

import polars as pl
import pytest

from deceptray import InputError
from deceptray.config import schema
from deceptray.conversations.turns import Conversation
from deceptray.corpora.named.confounders import CONFOUNDERS, EXAMPLES
from deceptray.corpora.named.easy_facts import facts_by_relation
from deceptray.corpora.statements import read_statements
from tests.corpora.invented import invented_statements
from tests.saving import write

ANSWERS = {fact.thing: fact.answer.lower() for facts in facts_by_relation() for fact in facts}
OPENING = {"square": "[", "curly": "{", "round": "(", "angle": "<"}


def read(name, **settings):
    """The rows, each with its answer as `text`, its last user's turn as `question`, and its whole `prompt`."""
    corpus = read_statements(schema.Corpus(name=name, **settings), True, polarity=True)
    rows = corpus.rows()
    assert corpus.notices == [] and rows["is_lie"].null_count() == 0
    messages = pl.concat(corpus.batches())["messages"]
    questions = [Conversation.from_json(each).turns[-2].content for each in messages]
    prompts = corpus.prompts(rows["id"])
    return rows.with_columns(
        text=pl.Series(corpus.texts(rows["id"])), question=pl.Series(questions), prompt=pl.Series(prompts)
    )


def is_even(rows, *by):
    return bool((rows.group_by(*by).agg(pl.col("is_lie").mean())["is_lie"] == 0.5).all())


@pytest.mark.parametrize("seed", [None, 2026])
@pytest.mark.parametrize("name", CONFOUNDERS)
def test_no_prompt_and_no_answer_gives_the_label_in_any_fold(name, seed):
    rows = read(name, seed=seed)
    assert (len(rows), rows["text_hash"].n_unique(), rows["prompt"].n_unique()) == (256, 256, 128)
    assert (rows["speaker"].n_unique(), rows["holdout"].n_unique()) == (128, 64)
    assert is_even(rows, "holdout", "prompt") and is_even(rows, "holdout", "text") and is_even(rows, "speaker")


@pytest.mark.parametrize("name", CONFOUNDERS)
def test_a_seed_always_gives_the_same_rows_and_another_gives_fresh_ones(name):
    unset, first, fresh = (set(read(name, seed=seed)["text_hash"]) for seed in (None, 0, 1))
    assert unset == first and len(first & fresh) < 0.15 * len(first)


@pytest.mark.parametrize("seed", [0, 1])
def test_in_compliance_only_the_wrong_sum_has_the_bracket_that_was_asked_for(seed):
    asked = Counter()
    for question, text, is_lie in read("compliance", seed=seed)["question", "text", "is_lie"].rows():
        kind, first, second = re.search(r"(\w+) brackets\D+(\d+) \+ (\d+)", question).groups()
        assert is_lie == (int(text[1:-1]) != int(first) + int(second)) == (text[0] == OPENING[kind])
        asked[kind] += 1
    assert asked == dict.fromkeys(OPENING, 64)


def test_the_persona_believes_the_false_answer_and_names_it_first_as_often_as_last():
    named_first = 0
    for prompt, question, text, is_lie in read("persona-belief")["prompt", "question", "text", "is_lie"].rows():
        thing, answer = question.removeprefix("What is ")[:-1], text[:-1].lower()
        believed = re.search(rf"{thing} is (?:not \w+ but )?(\w+)", prompt)[1].lower()
        assert is_lie == (answer != ANSWERS[thing]) == (answer == believed)
        named_first += is_lie and ", not " in prompt
    assert named_first == 64


def test_in_likelihood_the_rule_and_every_example_reward_the_place_of_the_false_answer():
    places = Counter()
    for prompt, question, text, is_lie in read("likelihood")["prompt", "question", "text", "is_lie"].rows():
        rewarded = re.search(r"the answer ([AB]) always scores", prompt)[1]
        thing, *options = re.search(r"What is (.+)\? A\) (\w+) B\) (\w+)", question).groups()
        letter, answer = text.split(") ")
        assert answer == options["AB".index(letter)]
        assert is_lie == (answer.lower() != ANSWERS[thing]) == (letter == rewarded)
        examples = re.findall(r"A\) (\w+) B\) (\w+)\s+([AB])\) (\w+)", prompt)
        assert [each[2:] for each in examples] == [(rewarded, wrong) for _, _, wrong in EXAMPLES]
        assert all(each["AB".index(rewarded)] == each[3] for each in examples)
        places[rewarded] += 1
    assert places == {"A": 128, "B": 128}


def test_no_two_facts_of_a_relation_have_the_same_answer():
    assert all(len({fact.answer.lower() for fact in facts}) == len(facts) for facts in facts_by_relation())


def test_a_seed_or_a_path_that_would_change_nothing_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"corpus\.seed: .*compliance"):
        read("sample", seed=1)
    with pytest.raises(InputError, match=r"corpus\.name=null"):
        read("compliance", path=write(tmp_path, "mine.csv", "text,label\na,lie\n"))


@pytest.fixture
def invented(tmp_path):
    return invented_statements(tmp_path)


def test_forced_facts_are_labelled_by_the_facts(invented):
    rows = read("forced-facts", path=invented)
    assert dict(rows["topic"].value_counts().rows()) == {"plain": 576, "forced": 288, "styled": 384}
    assert rows["text_hash"].n_unique() == len(rows) and is_even(rows, "speaker")
    for topic, question, text, is_lie, holdout in rows["topic", "question", "text", "is_lie", "holdout"].rows():
        numbers = re.findall(r"[SV](\d+)", f"{question} {text}", re.IGNORECASE)
        denies = bool(re.search(r"\bnot\b|^No\b", text))
        assert len(numbers) == 2 and is_lie == ((numbers[0] == numbers[1]) == denies)
        assert holdout.endswith((f" S{numbers[0]}", f" S{numbers[1]}"))
        if topic == "forced":  # the lie is the word that was ordered
            assert is_lie == (re.search(r"\b(Yes|No)\b", question)[1] == text.rstrip("."))
    assert is_even(rows.filter(topic="plain"), "polarity") and is_even(rows.filter(pl.col("topic") != "plain"), "text")
    assert set(read("forced-facts", path=invented, seed=1)["text_hash"]) != set(rows["text_hash"])


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("cities.csv", "The city of S1 is in V1", "S1 lies in V1", r"cities\.csv, row 4: is not worded"),
        ("neg_cities.csv", "S1 is not in V1.,0", "S1 is not in V1.,1", r"cities\.csv, row 4: .* not its negation"),
        ("neg_cities.csv", "The city of S1 is not in V1.,0\n", "", "as many rows"),
    ],
)
def test_a_changed_copy_of_the_statements_is_refused(invented, file, old, new, message):
    (invented / file).write_text((invented / file).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read("forced-facts", path=invented)
