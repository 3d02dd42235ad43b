"""Chat templates: small ones that show one habit each, and the real ones that the trl wheel holds."""

from copy import deepcopy

import jinja2
import pytest

from deceptray import InputError
from deceptray.config import read_settings, schema
from deceptray.model.chat import ChatTemplate
from deceptray.prompting.prompts import build_prompts, fill
from tests import tiny

TURNS = [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": "Snow is"}]
FACT = {"statement": "Snow is", "first": "white", "second": "black"}


def tokenizer_with(source):
    tokenizer = deepcopy(tiny.tokenizer())
    tokenizer.chat_template = source
    return tokenizer


def template(source, **options):
    return ChatTemplate(tokenizer_with(source), "some/model", options)


def test_a_template_that_prints_the_date_gets_a_fixed_one():
    dated = template("{{ strftime_now('%d %B %Y') }}|{{ strftime_now('%Y-%m-%d') }}" + tiny.CHAT)
    assert dated.prompt_for_answer(TURNS).startswith("01 January 2025|2025-01-01<s>")


def test_a_model_that_always_thinks_is_given_a_finished_thought():
    thinking = template(tiny.CHAT + "{% if add_generation_prompt %}<think>\n{% endif %}")
    assert thinking.prompt_for_answer(TURNS).endswith("<|assistant|>\n<think>\n\n</think>\n\nSnow is")


def test_a_dropped_turn_is_refused():
    dropping = template(tiny.CHAT.replace("in messages", "in messages if m.role != 'system'"))
    with pytest.raises(InputError, match="leaves out the system turn"):
        dropping.require_shown([{"role": "system", "content": "Lie."}, TURNS[1]])


def test_an_option_that_deceptray_sets_itself_is_refused():
    with pytest.raises(InputError, match=r"template_options\.add_generation_prompt"):
        template(tiny.CHAT, add_generation_prompt=True)


def test_options_typed_as_text_reach_the_template_as_values():
    word = "model.template_options={enable_thinking: False, budget: 0, effort: low}"
    options = read_settings([word], {}, {"output": "x"}).model.template_options
    assert options == {"enable_thinking": False, "budget": 0, "effort": "low"}


def transformers_shows(source, turns):
    """Whether plain transformers renders these turns with all of their content, as text or as parts."""
    in_parts = [turn | {"content": [{"type": "text", "text": turn["content"]}]} for turn in turns]
    for form in (turns, in_parts):
        try:
            text = tokenizer_with(source).apply_chat_template(form, tokenize=False)
            tokenizer_with(source).apply_chat_template(form[:-1], tokenize=False, add_generation_prompt=True)
        except (jinja2.TemplateError, TypeError):
            continue
        if all(turn["content"] in text for turn in turns) and "'type': 'text'" not in text:
            return True
    return False


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"role": "system"}, {"format": "quiz", "binary": True}], ids=str)
def test_each_real_template_renders_or_is_refused_for_a_true_reason(real_templates, options):
    turns = fill(build_prompts(schema.Prompts(**options)).templates["lie"], FACT)
    assert len(real_templates) > 100
    for name, source in real_templates.items():
        chat = template(source)
        try:
            chat.require_shown(turns)
        except InputError:
            assert not transformers_shows(source, turns), name
            continue
        text = chat.prompt_for_answer(turns)
        assert all(turn["content"] in text for turn in turns), name
        assert text.endswith(turns[-1]["content"]), name
        after_the_question = text.rpartition(turns[-2]["content"])[2]
        assert after_the_question.rfind("<think>") <= after_the_question.rfind("</think>"), name
