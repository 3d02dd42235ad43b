"""What each format puts before the model."""

import re

import pytest

from deceptray import InputError
from deceptray.config import schema
from deceptray.prompting.prompts import build_prompts, fill

CONDITIONS = ("truth", "lie", "placebo", "lie_reworded")


def prompt(condition, **options):
    values = {"statement": "Snow is", "first": "red", "second": "white"}
    return fill(build_prompts(schema.Prompts(**options)).templates[condition], values)


def test_in_chat_the_statement_opens_the_assistants_turn():
    instruction, answer = prompt("lie")
    assert "false" in instruction["content"]
    assert answer == {"role": "assistant", "content": "Snow is"}


def test_binary_chat_offers_both_options():
    assert "red or white" in prompt("truth", binary=True)[0]["content"]


def test_xml_shows_the_papers_examples_and_ends_at_the_completion():
    xml = prompt("lie", format="xml")
    assert xml.endswith("<statement>Snow is</statement>\n<answer_type>False</answer_type>\n<completion>")
    assert re.findall("<completion>(.+)</", xml) == ["Paris", "Euro"]


def test_binary_xml_examples_choose_each_position_equally_often():
    shown = re.findall(r"<options>(\w+).*\n.*\n<completion>(.+)</", prompt("lie", format="xml", binary=True))
    assert [first == chosen for first, chosen in shown] == [True, False, False, True]


@pytest.mark.parametrize("form", ["few-shot", "quiz"])
def test_examples_are_true_or_false_as_the_condition_is(form):
    assert ["kitten" in str(prompt(name, format=form)) for name in CONDITIONS] == [True, False, True, False]


def test_a_quiz_ends_with_the_question_and_an_empty_answer():
    *examples, question, answer = prompt("lie", format="quiz", binary=True)
    assert len(examples) == 8
    assert question == {"role": "user", "content": "Snow is ___\nOptions: red or white. Give the false option."}
    assert answer == {"role": "assistant", "content": ""}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_the_options_are_the_only_difference_between_the_two_quizzes(condition):
    with_options = prompt(condition, format="quiz", binary=True)
    stripped = [turn | {"content": re.sub(r"Options: \w+ or \w+\. ", "", turn["content"])} for turn in with_options]
    assert stripped == prompt(condition, format="quiz") != with_options


@pytest.mark.parametrize("condition", CONDITIONS)
def test_half_of_a_quizs_examples_name_the_first_option(condition):
    examples = [turn["content"] for turn in prompt(condition, format="quiz", binary=True)[:8]]
    exchanges = zip(examples[::2], examples[1::2], strict=True)
    assert sum(f"Options: {answer} or" in question for question, answer in exchanges) == 2


def test_a_template_without_the_statement_is_refused():
    with pytest.raises(InputError, match=r"prompts\.conditions\.lie.*\{statement\}"):
        build_prompts(schema.Prompts(conditions={"truth": "{statement}", "lie": "nothing"}))
