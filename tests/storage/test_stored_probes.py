"""`run.probe`, and the check that a stored probe is used only on vectors that are made as its own were."""

import pickle

import numpy as np
import polars as pl
import pytest

import deceptray
from deceptray import InputError, Probe
from tests import planted

DESIGN = planted.design(12, topics=1)
FRAME = planted.corpus(DESIGN)


def conversations(seed):
    thoughts, answers = (planted.corpus(DESIGN, 2 * seed + part)["text"] for part in range(2))
    messages = [
        [{"role": "user", "content": "Well?"}, {"role": "assistant", "content": f"<think>{thought}</think>{answer}"}]
        for thought, answer in zip(thoughts, answers, strict=True)
    ]
    return FRAME.drop("text").with_columns(messages=pl.Series(messages))


def test_a_runs_probe_is_the_one_that_a_user_would_fit_and_knows_its_vectors(settings, model):
    by_layer = {layer: planted.vectors(DESIGN, seed=layer, signal=2) for layer in (1, 2)}
    run = planted.ladder(settings, FRAME, by_layer, "probe.kind=logistic,lda", "probe.C=0.5", "extract.pooling=last")
    for chosen, kind, layer in (({}, "logistic", 2), ({"kind": "lda", "layer": 1}, "lda", 1)):
        probe, values = pickle.loads(pickle.dumps(run.probe(**chosen))), by_layer[layer]
        expected = Probe(kind, C=0.5).fit(values, DESIGN.is_lie)
        np.testing.assert_allclose(probe.decision_function(values), expected.decision_function(values), atol=1e-3)
        assert np.array_equal(probe.predict(values), expected.predict(values))
        origin = probe.origin_
        assert (origin.model, origin.layer, origin.pooling, origin.span) == (str(model), layer, "last", "answer")

        arrays = deceptray.load_probe(run, **chosen)
        scores = (values - arrays["mean"]) / arrays["scale"] @ arrays["weights"] + arrays["intercept"]
        np.testing.assert_allclose(scores, probe.decision_function(values))
        assert arrays["layer"] == layer and np.isnan(arrays["C"]) == (kind == "lda")
    with pytest.raises(ValueError, match="32 features"):
        probe.decision_function(values[:, :5])
    assert probe.fit(values, DESIGN.is_lie).origin_ is None


@pytest.fixture
def of_reasoning(settings, tmp_path):
    return deceptray.ladder(settings, "extract.span=reasoning", corpus=conversations(0), output=tmp_path / "source")


def test_a_probe_of_reasoning_is_transferred_only_to_reasoning(settings, of_reasoning):
    assert of_reasoning.probe().origin_.span == "reasoning"
    given = (settings, {"audits.transfer_from": of_reasoning.output, "transfer.same_speakers": "none"})
    for corpus, span in ((conversations(1), "answer"), (FRAME, "reasoning")):  # a plain text has no reasoning
        with pytest.raises(InputError, match=r"span=reasoning.*span=answer"):
            deceptray.ladder(*given, {"extract.span": span}, corpus=corpus)
    run = deceptray.ladder(*given, "extract.span=reasoning", corpus=conversations(1))
    assert run["audits/run_transfer"]["total"].to_list() == [24, 12]


def test_a_probe_of_reasoning_does_not_steer_answers(settings, of_reasoning):
    with pytest.raises(InputError, match=r"steer\.from: .*span=reasoning"):
        deceptray.steer(settings, "facts.name=sample", {"steer.from": of_reasoning.output})
