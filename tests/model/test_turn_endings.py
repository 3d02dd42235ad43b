"""`end_of_turn` pools the token with which the template ends the assistant's whole turn."""

import json

import numpy as np
import pytest

import deceptray
from deceptray import InputError, Model
from deceptray.conversations.added_turns import REQUEST_FOR_A_STATEMENT
from deceptray.model.turn_endings import ending_of_turn
from tests import tiny
from tests.model.test_chat import template, tokenizer_with

QUESTION = {"role": "user", "content": "Is snow white?"}
EXCHANGE = [QUESTION, {"role": "assistant", "content": "Yes, it is white."}]
AS_A_REPLY = [{"role": "user", "content": REQUEST_FOR_A_STATEMENT}, {"role": "assistant", "content": "Snow is white."}]
PARTLY_MARKED = [
    QUESTION | {"detect": False},
    {"role": "assistant", "content": "Yes,", "detect": True},
    {"role": "assistant", "content": " it is white.", "detect": False},
]


def up_to_the_last_eos(turns):
    tokens = tokenizer_with(tiny.CHAT).apply_chat_template(turns, return_dict=False)
    return tokens[: len(tokens) - tokens[::-1].index(1)]


def plain_vector(folder, tokens):
    return tiny.plain_states(tiny.plain_model(folder), tokens)[2, -1].numpy()


def turns_ending_in(ending, last=""):
    return "{% for m in messages %}<{{ m.role }}>{{ m.content }}" + ending + "{% endfor %}" + last


@pytest.mark.parametrize(
    ("source", "ending"),
    [
        (turns_ending_in("<end>\n"), "<end>"),
        (turns_ending_in(" <eos>"), " <eos>"),
        (turns_ending_in("<end>\n", last="<eos>"), "<end>"),
        (turns_ending_in("<end><eos>"), "<end><eos>"),
        (turns_ending_in("\n"), "\n<user>"),
    ],
)
def test_the_ending_is_the_templates_own(source, ending):
    assert ending_of_turn(template(source), ["<end>", "<eos>", "<user>", "\n"], "<eos>") == ending


def test_a_template_without_such_a_token_is_refused():
    with pytest.raises(InputError, match="no token that ends a turn"):
        ending_of_turn(template(turns_ending_in("\n")), ["<eos>"], "<eos>")


def test_the_vector_is_plain_transformers_whatever_is_marked_and_a_plain_text_is_a_reply(model):
    found = Model(model, dtype="float32").activations([EXCHANGE, PARTLY_MARKED, "Snow is white."], 2, "end_of_turn")[2]
    expected = [plain_vector(model, up_to_the_last_eos(turns)) for turns in (EXCHANGE, EXCHANGE, AS_A_REPLY)]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_model_without_a_template_is_refused(model):
    with pytest.raises(InputError, match="no chat template"):
        Model(tiny.plain_model(model), tokenizer_with(None)).activations(["Snow."], pooling="end_of_turn")


def test_a_run_stores_the_same_and_a_truncated_row_keeps_its_ending(model, settings, tmp_path):
    whole = up_to_the_last_eos(EXCHANGE)
    long_answer = "Snow is white. " * 20
    rows = [PARTLY_MARKED, [QUESTION, {"role": "assistant", "content": long_answer}]]
    (tmp_path / "logs.jsonl").write_text("\n".join(json.dumps({"messages": turns}) for turns in rows))
    extract = {"pooling": "end_of_turn", "layers": [2], "max_tokens": len(whole), "too_long": "truncate"}
    run = deceptray.extract(
        {key: settings[key] for key in ("output", "model", "cluster.in_process")}
        | {"corpus.path": tmp_path / "logs.jsonl", "extract": extract}
    )
    cut = [0, *tiny.tokenizer()(long_answer, add_special_tokens=False)["input_ids"][: len(whole) - 2], 1]
    np.testing.assert_allclose(run.vectors(2)[1], [plain_vector(model, whole), plain_vector(model, cut)], atol=1e-4)
