"""Special tokens and conversations."""

from deceptray.model.identity import ModelSpec
from deceptray.model.tokens import Encoder


def test_bos_is_added_once_and_never_removed(model):
    encoded = Encoder(ModelSpec(model)).texts(["hi", "<s>hi", "<s><s>hi</s>"])
    assert [(text.tokens == 0).sum() for text in encoded] == [1, 1, 2]
    assert [text.tokens[-1] == 1 for text in encoded] == [False, False, True]


def test_a_conversation_is_pooled_over_its_last_turn_even_when_shortened(model):
    encoder = Encoder(ModelSpec(model))
    turns = [{"role": role, "content": "s"} for role in ("user", "assistant", "user")]
    text = encoder.conversation([*turns, {"role": "assistant", "content": "user said s"}])
    for tokens, first in (text, encoder.shorten(text, 12)):
        assert encoder.tokenizer.decode(tokens[first:]) == "user said s" and (tokens == 0).sum() == 1
    assert len(encoder.shorten(text, 12).tokens) == 12
