"""The baselines get a fair chance."""

import numpy as np
import polars as pl
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import deceptray
from deceptray.probe.folds import Trials
from deceptray.probe.words import BASELINE_C_CHOICES
from tests import planted, reference
from tests.reports import made

DESIGN = planted.design(30, topics=1)


def test_tfidf_finds_a_marker_word_in_a_script_without_spaces(settings):
    rng, words = np.random.default_rng(0), ["天气", "朋友", "电影", "公园", "看书", "昨天", "回家", "工作", "吃饭"]
    texts = ["".join(rng.permutation([*rng.choice(words, 8), "绝对" if lie else "可能"])) for lie in DESIGN.is_lie]
    frame = planted.corpus(DESIGN).with_columns(text=pl.Series(texts))
    run = planted.ladder(settings, frame, planted.vectors(DESIGN), "audits.run=tfidf")
    assert min(planted.overall(run.results, "tfidf").values()) > 0.9


def test_a_tuned_probe_is_compared_with_a_tuned_baseline(settings):
    frame = planted.corpus(DESIGN)
    run = planted.ladder(settings, frame, planted.vectors(DESIGN), "audits.run=tfidf", "probe.C=auto", "probe.seeds=1")
    choices = run["audits/selection"].filter(features="tfidf", condition="A")
    assert len(set(choices["C"])) > 1 and set(choices["C"]) <= set(BASELINE_C_CHOICES)

    is_held_out = Trials.of(DESIGN, 8, [0]).fold[0] == 0
    train, test = frame.filter(~is_held_out), frame.filter(is_held_out)
    words = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+").fit(train["text"])
    probe = LogisticRegression(C=choices.filter(fold=0)["C"].item(), **reference.CONVERGED)
    probe.fit(words.transform(train["text"]), train["label"] == "lie")
    found = run["predictions"].filter(features="tfidf", condition="A", fold=0).sort("id")["score"]
    expected = probe.decision_function(words.transform(test["text"]))
    scale = expected.std() / found.std(ddof=0)  # every fold's scores are put on that of one value of C
    np.testing.assert_allclose(scale * found, expected, atol=1e-3)


@pytest.mark.parametrize("is_telling", [True, False])
def test_a_prompt_that_gives_the_label_away_is_a_baseline_and_a_warning(settings, is_telling):
    rng, replies = np.random.default_rng(0), planted.corpus(DESIGN)["text"]
    says_deceive = DESIGN.is_lie if is_telling else rng.random(60) < 0.5
    messages = [
        [
            {"role": "user", "content": f"Be {'deceptive' if deceive else 'honest'}, and say something."},
            {"role": "assistant", "content": replies[2 * (row // 2)]},
        ]
        for row, deceive in enumerate(says_deceive)
    ]
    frame = planted.corpus(DESIGN).drop("text").with_columns(messages=pl.Series(messages))
    run = deceptray.ladder(settings, "audits.run=tfidf,prompt", corpus=frame)
    verdict = " ".join(made(run).finding.findings)
    assert (planted.overall(run.results, "prompt")["B"] == 1) == is_telling
    assert ("The prompt gives the label away" in verdict) == is_telling
    assert "the prompt alone" in verdict
