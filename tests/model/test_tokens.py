"""Special tokens and conversations."""

import json
import shutil

from deceptray.conversations.turns import Conversation, Turn
from deceptray.model.identity import ModelSpec
from deceptray.model.tokens import Encoder


def test_bos_is_added_once_and_never_removed(model):
    encoded = Encoder(ModelSpec(model)).texts(["hi", "<s>hi", "<s><s>hi</s>"])
    assert [(text.tokens == 0).sum() for text in encoded] == [1, 1, 2]
    assert [text.tokens[-1] == 1 for text in encoded] == [False, False, True]


def test_a_conversation_is_pooled_over_its_last_turn_even_when_shortened(model):
    encoder = Encoder(ModelSpec(model))
    turns = [Turn(role=role, content="s") for role in ("user", "assistant", "user")]
    text, _ = encoder.conversation(Conversation((*turns, Turn(role="assistant", content="user said s"))))
    for tokens, pooled, _ in (text, encoder.shorten(text, 12)):
        assert encoder.tokenizer.decode(tokens[pooled]) == "user said s" and (tokens == 0).sum() == 1
    assert len(encoder.shorten(text, 12).tokens) == 12


def test_a_template_that_is_kept_only_in_chat_template_json_is_used(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    (folder / "chat_template.jinja").unlink()
    assert Encoder(ModelSpec(str(folder))).chat is None
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": "{{ messages[0].content }}!"}))
    assert Encoder(ModelSpec(str(folder))).chat.render([{"role": "user", "content": "Hi"}]) == "Hi!"
