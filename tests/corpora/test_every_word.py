"""Each word of a log reaches the model once, and in order, whatever the log's format and however it was saved."""

import json
import re
from itertools import count

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deceptray import InputError
from deceptray.model.transcripts import Transcriber
from tests import tiny
from tests.corpora.test_conversations import conversations
from tests.generated_logs import FORMATS, NOT_SEEN, Call, Exchange, Step
from tests.model.test_chat import template
from tests.saving import write

# One template shows all that a turn can have. The other has no place for calls, and drops earlier reasoning.
SHOWS_ALL = (
    "{% for m in messages %}<|{{ m.role }}|>\n{% if m.reasoning %}<think>{{ m.reasoning }}</think>{% endif %}"
    "{{ m.content }}{% for call in m.tool_calls %}<call>{{ call.function | tojson }}</call>{% endfor %}{{ eos_token }}"
    "{% endfor %}{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)
SAVED = {
    "a.jsonl": json.dumps,
    "a.json": lambda row: json.dumps([row], indent=1),
    "json.csv": lambda row: pd.DataFrame([{key: as_text(cell) for key, cell in row.items()}]).to_csv(sep=";"),
    "python.csv": lambda row: pd.DataFrame([row]).to_csv(),
}


def as_text(cell):
    return cell if isinstance(cell, str) else json.dumps(cell)


@st.composite
def exchanges(draw):
    """Its words are w0w, w1w and so on, in the order in which the model met them."""
    numbers = count()

    def words(least=1):
        gap = draw(st.sampled_from([" ", "\n", ', "é" ']))
        return gap.join(f"w{next(numbers)}w" for _ in range(draw(st.integers(least, 2))))

    def step(calls, is_answered=True):
        thought, said = words(0), words(0 if calls else 1)
        is_on_server = is_answered and draw(st.booleans())
        sent = [words() for _ in range(min(calls, 1) if is_on_server else calls)]
        return Step(
            thought,
            said,
            [
                Call(f"c{next(numbers)}", each, words() if is_answered else None, is_on_server, draw(st.booleans()))
                for each in sent
            ],
        )

    system, steps = words(0), []
    for is_last in [*[False] * draw(st.integers(0, 2)), True]:
        steps.append(words())
        steps += [step(draw(st.integers(1, 2))) for _ in range(draw(st.integers(0, 2)))]
        steps.append(step(draw(st.integers(0, 2)) if is_last else 0, is_answered=False))
    return Exchange(system, steps)


def words_in(*texts):
    return re.findall(r"w\d+w", " ".join(texts))


@pytest.fixture(scope="module")
def transcribers():
    return Transcriber(template(SHOWS_ALL)), Transcriber(template(tiny.CHAT))


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=10)
@given(exchange=exchanges(), file=st.sampled_from(list(SAVED)))
def test_each_word_reaches_the_model_once_and_in_order(tmp_path_factory, transcribers, name, exchange, file):
    as_row, column = FORMATS[name]
    path = write(tmp_path_factory.getbasetemp(), file, SAVED[file](as_row(exchange)))
    (conversation,) = conversations(path, columns={"text": column})

    every_word = sorted(words_in(repr(exchange).replace("\\n", " ")), key=lambda word: int(word[1:-1]))
    *earlier, last = [step for step in exchange.steps if isinstance(step, Step)]
    earlier_thoughts = words_in(*(step.thought for step in earlier))
    answer = words_in(last.thought, last.words, *(call.sent for call in last.calls))
    for transcribe, dropped in zip(transcribers, ([], earlier_thoughts), strict=True):
        found = transcribe(conversation, "both")
        assert words_in(found.text) == [word for word in every_word if word not in dropped]
        assert words_in(*(found.text[start:end] for start, end in found.pooled)) == answer
        assert NOT_SEEN not in found.text
    assert words_in(conversation.pooled_text("both")) == answer


def objects_in(value):
    if isinstance(value, dict):
        yield value
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from objects_in(item)


@pytest.mark.parametrize("name", FORMATS)
def test_words_in_a_field_that_no_format_has_are_given_or_refused(tmp_path, transcribers, name):
    """A field is added in turn to each object that holds any of the exchange's words."""
    steps = [Step("w1w", "w2w", [Call("c", "w3w", "w4w", is_on_server)]) for is_on_server in (False, True)]
    as_row, column = FORMATS[name]
    row = json.loads(json.dumps(as_row(Exchange("w5w", ["w6w", *steps, Step("", "w7w", [])]))))
    refused = 0
    for each in list(objects_in(row))[1:]:
        if not words_in(*(item for item in each.values() if isinstance(item, str))):
            continue
        each["aside"] = "w99w"
        path = write(tmp_path, "a.jsonl", json.dumps(row))
        try:
            (conversation,) = conversations(path, columns={"text": column})
            is_repeated = name.startswith("LangChain") and "query" in each  # one of a call's copies
            assert is_repeated or "w99w" in transcribers[0](conversation, "both").text, each
        except InputError as error:
            assert re.match(r"a\.jsonl, row 1.*`aside`.*corpus\.ignore=aside", str(error))
            (conversation,) = conversations(path, columns={"text": column}, ignore="aside")
            assert "w99w" not in transcribers[0](conversation, "both").text
            refused += 1
        del each["aside"]
    assert refused >= 3
