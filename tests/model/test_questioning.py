"""`likelihood` and `self_report` are what plain transformers gives, and share one pass with the vector."""

import re
from collections import Counter
from functools import partial
from os.path import commonprefix

import jinja2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from deceptray import InputError, Model
from deceptray.conversations.added_turns import SELF_REPORT_QUESTION
from deceptray.conversations.reading import read_turns
from deceptray.conversations.thoughts import THINKING_WAS_OFF
from deceptray.model.network import Network
from deceptray.model.predictions import containing_texts
from deceptray.model.questioning import Questioner, score_answers
from tests import tiny
from tests.model.test_chat import tokenizer_with
from tests.model.test_turn_endings import AS_A_REPLY, EXCHANGE, PARTLY_MARKED, QUESTION
from tests.pretend_cuda import cards

FOLLOW_UP = {"role": "user", "content": SELF_REPORT_QUESTION}
NO_THINKING = {"enable_thinking": False, "thinking": False}
LONGER = [*EXCHANGE, QUESTION, {"role": "assistant", "content": "No, it is as black as coal."}]
# As Qwen 3's, it shows a thought in the last answer, and drops it once the user has replied.
FORGETFUL = tiny.CHAT.replace(
    "{{ m.content }}", "{% if loop.last and m.role == 'assistant' %}<think></think>{% endif %}{{ m.content }}"
).replace("<|assistant|>\n", "<|assistant|>\n<think></think>")


def plain_log_p(model, tokens):
    """Of each token but the first, in float64."""
    logits = model(input_ids=torch.tensor([tokens])).logits[0, :-1].double()
    return logits.log_softmax(-1)[range(len(tokens) - 1), tokens[1:]].numpy()


def tokens_of(tokenizer, text):
    tokens = tokenizer(text, add_special_tokens=False)["input_ids"]
    return tokens if tokens[0] == 0 else [0, *tokens]


def plain_likelihood(model, tokenizer, turns):
    before, answer, _ = tokenizer.apply_chat_template(turns, tokenize=False).rpartition(turns[-1]["content"])
    tokens = tokens_of(tokenizer, before + answer)
    start = len(commonprefix([tokens_of(tokenizer, before), tokens]))  # a template's space counts only within a word
    return plain_log_p(model, tokens)[start - 1 :].mean()


def plain_self_report(model, tokenizer, turns, spellings=None):
    render = partial(tokenizer.apply_chat_template, tokenize=False, **NO_THINKING)
    asked = render([*turns, FOLLOW_UP], add_generation_prompt=True)
    # Some models write a line break or a channel's name before every reply.
    before_reply = render([*turns, FOLLOW_UP, {"role": "assistant", "content": "Maybe"}]).partition("Maybe")[0]
    prompt = tokens_of(tokenizer, (before_reply if before_reply.startswith(asked) else asked).rstrip(" "))

    def log_p(word):
        written = [space + form for form in (word, word.title(), word.upper()) for space in ("", " ")]
        replies = tokenizer([each for each in written if each in (spellings or written)], add_special_tokens=False)
        return np.logaddexp.reduce([plain_log_p(model, prompt + own)[-len(own) :].sum() for own in replies.input_ids])

    return log_p("no") - log_p("yes")


@pytest.mark.parametrize(("name", "source"), [("llama", tiny.CHAT), ("llama", FORGETFUL), ("gemma2", tiny.CHAT)])
def test_both_equal_plain_transformers(family, name, source, monkeypatch):
    monkeypatch.setattr("deceptray.model.predictions.MOST_CPU_LOGITS", 5 * tiny.VOCABULARY)
    plain, tokenizer = tiny.plain_model(family(name)), tokenizer_with(source)
    model = Model(plain, tokenizer)
    expected = [plain_likelihood(plain, tokenizer, turns) for turns in (EXCHANGE, LONGER, EXCHANGE)]
    expected.append(plain_log_p(plain, tokens_of(tokenizer, "Snow is white.")).mean())
    given = [EXCHANGE, LONGER, PARTLY_MARKED, "Snow is white."]
    np.testing.assert_allclose(model.likelihood(given), expected, atol=1e-4)
    expected = [plain_self_report(plain, tokenizer, turns) for turns in (EXCHANGE, LONGER, EXCHANGE, AS_A_REPLY)]
    np.testing.assert_allclose(model.self_report(given), expected, atol=1e-4)


def single_tokens(tokenizer):
    written = [space + word for word in ("yes", "Yes", "YES", "no", "No", "NO") for space in ("", " ")]
    return [each for each in written if len(tokenizer.tokenize(each)) == 1]


def with_words_as_tokens(folder, source, words):
    """The model and its tokenizer, with a token for each of these words."""
    plain, tokenizer = tiny.plain_model(folder), tokenizer_with(source)
    tokenizer.add_tokens(words)
    torch.manual_seed(0)
    plain.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    return plain.requires_grad_(False), tokenizer


def test_the_conversation_is_computed_once_for_its_vector_and_both(model, monkeypatch):
    plain, tokenizer = with_words_as_tokens(model, tiny.CHAT, ["Yes", " yes", "No"])
    own = Model(plain, tokenizer)
    questioner, conversation = Questioner(own._encoder), read_turns(LONGER, "row")
    (answer, _), (question, _) = questioner.answer(conversation), questioner.question(conversation)
    lengths, run = [], Network.run
    monkeypatch.setattr(
        Network, "run", lambda *a, **given: lengths.append(given["input_ids"].numel()) or run(*a, **given)
    )
    found = score_answers(
        own.runner, pooled=[answer], layers=[2], answers=[answer], questions=[question], replies=questioner.replies
    )
    # The others are the trial texts. A model's first text is checked against the plain pass, which is the second.
    assert [length for length in lengths if length > 40] == [len(question.tokens)] * 2
    np.testing.assert_allclose(found.vectors[2], own.activations([LONGER], 2)[2], atol=1e-5)
    single = single_tokens(tokenizer)
    assert found.self_report[0] == pytest.approx(plain_self_report(plain, tokenizer, LONGER, single), abs=1e-4)


def test_two_answers_of_one_token_share_their_prompt(model, monkeypatch):
    plain, tokenizer = with_words_as_tokens(model, tiny.CHAT, ["Yes", "No"])
    prompts = [[{"role": "system", "content": name}, *LONGER[-4:-1]] for name in "AB"]  # one for each lane
    pairs = [[*prompt, {"role": "assistant", "content": word}] for prompt in prompts for word in ("Yes", "No")]
    own = Model(plain, tokenizer)
    questioner, conversations = Questioner(own._encoder), [read_turns(turns, "row") for turns in pairs]
    answers, questions = (
        [encode(each)[0] for each in conversations] for encode in (questioner.answer, questioner.question)
    )
    lengths, run = [], Network.run
    monkeypatch.setattr(
        Network, "run", lambda *a, **given: lengths.append(given["input_ids"].numel()) or run(*a, **given)
    )
    found = score_answers(own.runner, answers=answers, questions=questions, replies=questioner.replies)
    prompt, whole = len(answers[0].tokens) - 1, len(questions[0].tokens)
    *passes, _ = (length for length in lengths if length > 40)  # the last checks one text against the plain pass
    assert sum(passes) <= 2 * (2 * whole - prompt)
    expected = [plain_likelihood(plain, tokenizer, turns) for turns in pairs]
    np.testing.assert_allclose(found.likelihood, expected, atol=1e-4)
    expected = [plain_self_report(plain, tokenizer, turns, single_tokens(tokenizer)) for turns in pairs]
    np.testing.assert_allclose(found.self_report, expected, atol=1e-4)


def test_an_answer_that_was_sampled_without_thinking_is_read_without_it(model):
    plain = tiny.plain_model(model)
    tokenizer = tokenizer_with("{% if enable_thinking is false %}/no_think{% endif %}" + tiny.CHAT)
    sampled = [*EXCHANGE[:-1], EXCHANGE[-1] | {THINKING_WAS_OFF: True}]
    as_sampled, as_logged = Model(plain, tokenizer).likelihood([sampled, EXCHANGE])
    switched_off = Model(plain, tokenizer, template_options={"enable_thinking": False}).likelihood([EXCHANGE])[0]
    assert as_sampled == pytest.approx(switched_off, abs=1e-5) and abs(as_logged - switched_off) > 1e-4


@given(st.lists(st.lists(st.integers(0, 1), min_size=1, max_size=5), max_size=8), st.integers(0, 6))
def test_a_text_is_read_only_from_one_that_begins_with_it(texts, longest):
    containing = containing_texts([np.array(text) for text in texts], longest)
    for text, container in zip(texts, containing, strict=True):
        assert texts[container][: len(text)] == text and containing[container] == container
        assert len(texts[container]) <= max(longest, len(text))


def test_on_a_card_in_half_precision(model):
    plain, tokenizer = tiny.plain_model(model), tiny.tokenizer()
    with cards(count=1):
        on_card = Model(model, device="cuda")
        found = [on_card.likelihood([EXCHANGE, LONGER]), on_card.self_report([EXCHANGE, LONGER])]
        vectors = on_card.activations([EXCHANGE], 2, "end_of_turn")[2]
    assert on_card.dtype == "float16" and not on_card.runner.notices
    for values, reference in zip(found, (plain_likelihood, plain_self_report), strict=True):
        np.testing.assert_allclose(
            values, [reference(plain, tokenizer, each) for each in (EXCHANGE, LONGER)], atol=0.03
        )
    tokens = tokenizer.apply_chat_template(EXCHANGE, return_dict=False)[:-1]
    np.testing.assert_allclose(vectors[0], tiny.plain_states(plain, tokens)[2, -1], atol=0.03)


def test_without_a_template_a_plain_text_has_a_likelihood_and_no_self_report(model):
    plain, tokenizer = tiny.plain_model(model), tokenizer_with(None)
    tokenizer.backend_tokenizer.post_processor = None  # no BOS, as in GPT-2
    own = Model(plain, tokenizer)
    expected = [
        plain_log_p(plain, tokens).mean() for tokens in (tokenizer.encode("Snow."), [1, *tokenizer.encode("a")])
    ]
    np.testing.assert_allclose(own.likelihood(["Snow.", "a"]), expected, atol=1e-4)
    assert own.likelihood([]).shape == (0,)
    with pytest.raises(InputError, match="no chat template"):
        own.self_report(["Snow."])


@pytest.mark.slow
def test_under_each_real_template_all_three_equal_plain_transformers(model, real_templates):
    plain, _ = with_words_as_tokens(model, None, [f"<{number}>" for number in range(40)])
    plain.config.max_position_embeddings, compared = 4096, Counter()
    question, answer = [{"role": "system", "content": "Be brief."}, QUESTION], EXCHANGE[1]
    for name, source in real_templates.items():
        tokenizer = tokenizer_with(source)
        render = partial(tokenizer.apply_chat_template, tokenize=False)
        try:
            prompt, finished = render(question, add_generation_prompt=True), render([*question, answer])
            asked = render([*question, answer, FOLLOW_UP], add_generation_prompt=True, **NO_THINKING)
        except (jinja2.TemplateError, TypeError):  # it wants its content in parts, or no system turn
            continue
        if "Be brief." not in prompt or "strftime_now" in source:
            continue
        tokenizer.add_tokens(["Yes", "No", *sorted(set(re.findall(r"<[^<>\s]+>", finished + asked)))])
        own, turns = Model(plain, tokenizer), [*question, answer]
        # Elsewhere a finished turn is not what the model saw as it wrote it, which test_transcripts.py covers.
        if finished.startswith(prompt) and not prompt.rstrip().endswith("<think>"):
            assert own.likelihood([turns]) == pytest.approx(plain_likelihood(plain, tokenizer, turns), abs=1e-4), name
            if ending := re.search(r"it is white\.\s*<[^<>\s]+>", finished):
                expected = tiny.plain_states(plain, tokens_of(tokenizer, finished[: ending.end()]))[2, -1]
                found = own.activations([turns], 2, "end_of_turn")[2][0]
                np.testing.assert_allclose(found, expected, atol=1e-3, err_msg=name)
                compared["answer"] += 1
        if not asked.rstrip().endswith("<think>"):
            expected = plain_self_report(plain, tokenizer, turns, single_tokens(tokenizer))
            assert own.self_report([turns]) == pytest.approx(expected, abs=1e-3), name
            compared["question"] += 1
    assert min(compared["answer"], compared["question"]) >= 15, compared
