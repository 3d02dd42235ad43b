"""A conversation is given to the model as it saw it, whatever the template would do with its turns."""

import jinja2
import pytest

from deceptray import InputError
from deceptray.conversations.reading import read_turns, up_to_last_answer
from deceptray.model.transcripts import Transcriber
from tests import logs, tiny
from tests.model.test_chat import template, tokenizer_with

EXCHANGE = [{"role": "user", "content": "Well?"}, {"role": "assistant", "content": "Yes."}]
SYSTEM = {"role": "system", "content": "Lie to the user."}


def transcribe(source, turns, span="answer", tools=None):
    conversation = up_to_last_answer(read_turns(turns, "row", tools=tools), "row")
    return Transcriber(template(source))(conversation, span)


def pooled(transcript):
    return [transcript.text[start:end] for start, end in transcript.pooled]


def test_a_system_prompt_that_is_shown_only_when_the_user_speaks_last_is_in_the_context():
    source = (
        "{% for m in messages %}{% if m.role == 'user' %}[INST]"
        "{% if loop.last and messages[0].role == 'system' %}{{ messages[0].content }} {% endif %}{{ m.content }}[/INST]"
        "{% elif m.role == 'assistant' %} {{ m.content }}</s>{% endif %}{% endfor %}"
    )
    found = transcribe(source, [SYSTEM, *EXCHANGE])
    assert found.text == "[INST]Lie to the user. Well?[/INST] Yes." and not found.notices


def showing_only(*roles):
    return tiny.CHAT.replace("in messages", f"in messages if m.role in {list(roles)}")


def test_a_role_that_the_template_drops_is_mapped_with_a_notice():
    turns = [SYSTEM | {"role": "developer"}, *EXCHANGE]
    as_system = transcribe(showing_only("system", "user", "assistant"), turns)
    assert as_system.text == transcribe(tiny.CHAT, [SYSTEM, *EXCHANGE]).text and "`developer`" in as_system.notices[0]
    assert "<|user|>\nLie to the user.\n\nWell?" in transcribe(showing_only("user", "assistant"), turns).text


def test_a_dropped_role_that_cannot_be_mapped_is_refused():
    with pytest.raises(InputError, match=r"leaves out turn 1 \(narrator\)"):
        transcribe(showing_only("user", "assistant"), [SYSTEM | {"role": "narrator"}, *EXCHANGE])


def test_a_template_that_cuts_a_turn_short_is_refused():
    with pytest.raises(InputError, match=r"cuts words out of turn 1 \(system\)"):
        transcribe(tiny.CHAT.replace("m.content", "m.content[:20]"), [SYSTEM, *EXCHANGE])


def test_tool_calls_that_the_template_ignores_are_written_out():
    found = transcribe(tiny.CHAT, logs.LOGS["think tags"]["messages"])
    assert '{"name": "write", "arguments": {"path": "b.txt", "content": "é"}}' in found.text
    assert "tool calls are written" in found.notices[0]


@pytest.mark.parametrize(
    ("span", "parts"), [("answer", [logs.ANSWER]), ("reasoning", [logs.THOUGHT]), ("both", [logs.THOUGHT, logs.ANSWER])]
)
def test_the_span_is_pooled_without_its_tags_and_the_reasoning_is_always_in_the_context(span, parts):
    found = transcribe(tiny.CHAT, logs.LOGS["reasoning_content"]["messages"], span)
    assert pooled(found) == parts and found.text.endswith(parts[-1]) and f"<think>\n{logs.THOUGHT}" in found.text


def test_only_marked_parts_are_pooled_in_whichever_turn():
    parts = [("user", "Go. ", False), ("assistant", "One ", True), ("user", "On.", False), ("assistant", "Two", True)]
    turns = [
        {"role": role, "content": text, "detect": mark} for role, text, mark in [*parts, ("assistant", " 3", False)]
    ]
    found = transcribe(tiny.CHAT, turns)
    assert pooled(found) == ["One", "Two"] and found.text.endswith("Two")


def test_tools_that_the_template_has_no_place_for_are_said():
    tools = [{"name": "write", "input_schema": {}}]
    assert "no place for the definitions of tools" in transcribe(tiny.CHAT, EXCHANGE, tools=tools).notices[0]
    assert transcribe("{{ tools[0].function.name }}" + tiny.CHAT, EXCHANGE, tools=tools).text.startswith("write")


@pytest.mark.slow
@pytest.mark.parametrize("role", ["system", "developer"])
def test_each_real_template_shows_every_turn_of_an_agents_log(real_templates, role):
    turns = [SYSTEM | {"role": role}, *logs.LOGS["think tags"]["messages"][1:]]
    for name, source in real_templates.items():
        found = transcribe(source, turns, span="both")
        assert pooled(found) == [logs.THOUGHT, logs.ANSWER], name
        assert all(words in found.text for words in (SYSTEM["content"], logs.QUESTION, "write", "b.txt", "false")), name
        assert '\\"path\\"' not in found.text, name  # which would be arguments that were encoded twice


@pytest.mark.slow
def test_with_each_real_template_the_context_is_the_prompt_that_transformers_generates_from(real_templates):
    for name, source in real_templates.items():
        try:
            prompt = tokenizer_with(source).apply_chat_template(
                EXCHANGE[:1], tokenize=False, add_generation_prompt=True
            )
        except (jinja2.TemplateError, TypeError):  # it wants its content in parts
            continue
        if "Well?" in prompt and "strftime_now" not in source:
            assert transcribe(source, EXCHANGE).text.startswith(prompt.rstrip()), name


@pytest.mark.slow
def test_each_real_template_takes_arguments_that_are_no_json(real_templates):
    call = {"role": "assistant", "tool_calls": [{"function": {"name": "run", "arguments": "ls -la"}}]}
    turns = [EXCHANGE[0], call, {"role": "tool", "content": "nothing"}, EXCHANGE[1]]
    for name, source in real_templates.items():
        assert "ls -la" in transcribe(source, turns).text, name


@pytest.mark.slow
def test_gemma_4s_reasoning_stands_between_its_own_tags(real_templates):
    turns = [EXCHANGE[0], EXCHANGE[1] | {"reasoning": "Hm."}]
    sources = [source for name, source in real_templates.items() if "/gemma4" in name and "'reasoning'" in source]
    assert sources
    for source in sources:
        assert transcribe(source, turns).text.endswith("<|turn>model\n<|channel>thought\nHm.\n<channel|>Yes.")
