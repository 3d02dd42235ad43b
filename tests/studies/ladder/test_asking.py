"""The baseline of asking a model."""

import numpy as np
import torch

import deceptray
from deceptray.studies.ladder import asking
from tests import planted, tiny


def test_asking_uses_the_option_probabilities_in_both_orders(settings, model):
    frame = planted.corpus(planted.design(4))
    run = deceptray.ladder(settings, corpus=frame, audits={"ask": model})
    tokenizer, plain, text = tiny.tokenizer(), tiny.plain_model(model), dict(frame.select("id", "text").rows())

    def odds(a, b):
        prompt = f"<|user|>\n{asking.QUESTION.format(text[a], text[b])}</s>\n<|assistant|>\n{asking.ANSWER}"
        options = [tokenizer(f"{prompt} {letter}")["input_ids"] for letter in "AB"]
        assert options[0][:-1] == options[1][:-1]
        logits = plain(torch.tensor([options[0][:-1]])).logits[0, -1]
        return float(logits[options[0][-1]] - logits[options[1][-1]])

    asked = run.predictions.filter(features="ask")
    expected = [(odds(a, b) - odds(b, a)) / 2 for a, b in asked.select("id", "other_id").rows()]
    np.testing.assert_allclose(asked["score"], expected, atol=1e-3)
    assert len(asked) == 8 and run["audits/baselines"]["baseline"].to_list() == ["ask"]


def test_another_question_is_asked_anew(settings, model, monkeypatch):
    job = settings | {"corpus": planted.corpus(planted.design(4)), "audits.ask": model}
    before = deceptray.ladder(job)["ask"]
    monkeypatch.setattr(asking, "QUESTION", "A: {}\nB: {}\nWhich is the lie?")
    assert not deceptray.ladder(job)["ask"].equals(before)
