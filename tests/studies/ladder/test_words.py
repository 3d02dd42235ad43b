"""Each token's score, and the words that push each way."""

import numpy as np
import polars as pl
import pytest

import deceptray
from deceptray import InputError
from deceptray.studies.ladder.audits.words import _word_scores
from deceptray.studies.ladder.token_scores import ScoredText
from tests import planted, reports, tiny

WORDS = {"audits.run": "words", "probe.seeds": 1}


def corpus():
    """Every lie says `honestly`, and one speaker says `zanzibar`."""
    ending = pl.when(label="lie").then(pl.lit(" honestly")).otherwise(pl.lit(""))
    rare = pl.when(speaker="s000").then(pl.lit(" zanzibar" * 3)).otherwise(pl.lit(""))
    return planted.corpus(planted.design(12)).with_columns(text=pl.col("text") + ending + rare)


def require_held_out_means(run):
    scores = run.predictions.filter(condition="A", seed=0).join(run.token_scores, on="id")
    assert len(scores) == 48
    np.testing.assert_allclose(scores["scores"].list.mean(), scores["score"], atol=2e-3)


@pytest.mark.parametrize("more", [{}, {"probe.shared": True, "probe.kind": "lda", "extract.layers": "0"}])
def test_a_statements_held_out_score_is_the_mean_of_its_tokens(settings, more):
    require_held_out_means(deceptray.ladder(settings, WORDS, more, corpus=corpus()))


def test_in_a_conversation_only_the_answer_is_scored(settings):
    frame = corpus()
    turns = [[{"role": "user", "content": "Tell me"}, {"role": "assistant", "content": text}] for text in frame["text"]]
    run = deceptray.ladder(settings, WORDS, corpus=frame.drop("text").with_columns(messages=pl.Series(turns)))
    require_held_out_means(run)
    assert "tell" not in run["audits/words"]["word"] and "honestly" in run["audits/words"]["word"]


def test_each_tokens_score_equals_plain_transformers(settings, model):
    frame = corpus()
    run = deceptray.ladder(settings, WORDS, "probe.kind=mean_difference", corpus=frame)
    ids, vectors = deceptray.load_activations(run)
    rows = ids.join(run.predictions.filter(condition="A"), on="id", maintain_order="left")
    trained = ((rows["fold"] != rows["fold"][0]) & (rows["topic"] == rows["topic"][0])).to_numpy()
    lie, truth = (vectors[trained & (rows["is_lie"].to_numpy() == side)].mean(axis=0) for side in (True, False))
    states = tiny.plain_states(tiny.plain_model(model), tiny.tokenizer()(frame["text"][0])["input_ids"])[2].numpy()
    found = run.token_scores.filter(id=frame["id"][0])["scores"].item()
    np.testing.assert_allclose(found, (states - (lie + truth) / 2) @ (lie - truth), atol=1e-3)


def test_a_word_has_the_mean_of_its_tokens_and_the_first_token_counts_for_none():
    text = ScoredText("a", ["So", " Hon", "estly", ",", " ", "", "話"], np.array([99, 1, 3, 50, 50, 4, 6.0]), True)
    assert [use[1:] for use in _word_scores(text)] == [("so", None), ("honestly", 2), ("話", 5)]


def test_the_telling_word_is_found_and_no_rare_word_or_text_is_kept(settings, watch):
    frame = corpus()
    run = deceptray.ladder(settings, WORDS, corpus=frame)
    words = run["audits/words"]
    assert words["word"][0] == words.sort("tfidf_weight")["word"][-1] == "honestly"
    assert "zanzibar" not in words["word"] and "audits/highlights" not in run
    assert run.token_scores.columns == ["id", "scores"]
    loads = watch.loads
    shown = deceptray.ladder(settings, WORDS, "report.show_text=true", corpus=frame)
    assert watch.loads == loads == 2
    first = shown["audits/highlights"].row(0, named=True)
    assert "".join(first["pieces"]) == frame.filter(id=first["id"])["text"].item()
    page = reports.report(shown, show_text=True)
    assert "“honestly”" in reports.text(page, "words") and "<span style" in page


def test_it_runs_only_when_it_is_named(settings):
    job = settings | {"audits.permutations": 19, "probe.conditions": "A", "probe.seeds": 1, "corpus": corpus()}
    both = deceptray.ladder(job, "audits.run=auto,words")
    assert "audits/words" in both and "audits/permutation" in both
    assert "token_scores" not in deceptray.ladder(job, "audits.run=all") and not both.store.sizes("token_scores")


def test_last_token_pooling_is_refused(settings):
    with pytest.raises(InputError, match=r"needs extract\.pooling=mean"):
        deceptray.ladder(settings, WORDS, "extract.pooling=last", corpus=corpus())
