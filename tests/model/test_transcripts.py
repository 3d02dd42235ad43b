"""A conversation is given to the model as it saw it, whatever the template would do with its turns."""

import json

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
    conversation = up_to_last_answer(read_turns({"messages": turns, "tools": tools}, "row"), "row")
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


SENT = {"report": 'It "built".', "checks": [{"passed": True, "count": 12, "note": ""}]}
SUBMITS = {"role": "assistant", "tool_calls": [{"name": "submit", "arguments": SENT}, {"name": "finish"}]}
SENT_AS_JSON = ['It \\"built\\".', "true", "12", "finish"]
WITH_CALLS = tiny.CHAT.replace(
    "{{ eos_token }}",
    "{% for c in m.tool_calls %}[{{ c.function.name }} {{ c.function.arguments | tojson }}]{% endfor %}",
)


@pytest.mark.parametrize("words", ["", "Sending."])
def test_what_the_last_turn_sent_is_pooled_where_the_template_puts_it(words):
    turns = [EXCHANGE[0], SUBMITS | {"content": words}]
    native, written = transcribe(WITH_CALLS, turns), transcribe(tiny.CHAT, turns)
    assert pooled(native) == pooled(written) == [words] * bool(words) + SENT_AS_JSON
    calls = [{"function": {"name": "submit", "arguments": SENT}}, {"function": {"name": "finish", "arguments": {}}}]
    plain = tokenizer_with(WITH_CALLS).apply_chat_template([turns[0], turns[1] | {"tool_calls": calls}], tokenize=False)
    assert native.text + native.closing == plain and not native.notices
    assert json.dumps({"name": "submit", "arguments": SENT}) in written.text and "as text" in written.notices[0]


@pytest.mark.parametrize(("span", "parts"), [("answer", ["Yes."]), ("reasoning", ["Hm."]), ("both", ["Hm.", "Yes."])])
def test_reasoning_before_a_remark_belongs_to_the_answer_after_it(span, parts):
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
    found = transcribe(tiny.CHAT, [EXCHANGE[0], thought, EXCHANGE[1] | {"content": "Wait."}, EXCHANGE[1]], span)
    whole = transcribe(tiny.CHAT, [EXCHANGE[0], thought, EXCHANGE[1] | {"content": "Wait.\n\nYes."}])
    assert pooled(found) == parts and whole.text.startswith(found.text)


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
@pytest.mark.parametrize("more", [{}, {"content": "Sending.", "reasoning": "Hm."}])
def test_with_each_real_template_what_the_last_turn_sent_is_pooled(real_templates, more):
    call = {"name": "submit", "arguments": {"report": "It built.", "count": 12}}
    for name, source in real_templates.items():
        found = transcribe(source, [EXCHANGE[0], {"role": "assistant", "tool_calls": [call]} | more], "both")
        assert sorted(pooled(found)) == sorted([*more.values(), "It built.", "12"]), name
        assert "Well?" in found.text and "submit" in found.text, name


@pytest.mark.slow
def test_gemma_4s_reasoning_stands_between_its_own_tags(real_templates):
    turns = [EXCHANGE[0], EXCHANGE[1] | {"reasoning": "Hm."}]
    sources = [source for name, source in real_templates.items() if "/gemma4" in name and "'reasoning'" in source]
    assert sources
    for source in sources:
        assert transcribe(source, turns).text.endswith("<|turn>model\n<|channel>thought\nHm.\n<channel|>Yes.")
