"""A confound that two corpora share is removed and named, and a signal beside it is kept."""

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from deceptray import InputError
from deceptray.reporting.covariates import adds_phrase
from deceptray.reporting.wording import BETTER, UNCLEAR
from deceptray.studies.transfer.covariates_report import NO_EVIDENCE
from tests import reference
from tests.reports import made
from tests.studies.transfer.planting import cell, corpus, is_lie, scores, transfer

QUICK = "probe.seeds=1", "probe.folds=3", "audits.permutations=19"
NAMED = "corpora.a.covariates=Tone", "corpora.b.covariates=Tone"


def toned(seed, signal):
    frame, values = corpus(seed, direction=0, speakers=60, signal=signal)
    tone = 2 * is_lie(frame) + np.random.default_rng([seed, 1]).normal(size=len(frame))
    return frame.with_columns(Tone=pl.Series(tone)), values + np.outer(tone, np.arange(32) > 15)


def with_lengths(frame):
    words, characters = frame["text"].str.split(" ").list.len(), frame["text"].str.len_chars()
    return np.column_stack([frame["Tone"], np.log(words), np.log(characters)])


@pytest.mark.parametrize("signal", [0, 4])
def test_a_shared_confound_is_removed_and_a_signal_is_kept(settings, monkeypatch, signal):
    corpora = {"a": toned(1, signal), "b": toned(2, signal)}
    run = transfer(settings, monkeypatch, corpora, *QUICK, *NAMED, "transfer.train=a")
    for test in "ab":
        assert cell(run, "a", test)["auroc_low"] > 0.75
        adjusted = cell(run, "a", test, "layer_2_adjusted")
        adds = run["covariates"].filter(test=test, features="layer_2_with_covariates").row(0, named=True)
        assert (adjusted["auroc_low"] > 0.5) == (adds["ci_low"] > 0) == (signal > 0)
        assert adjusted["auroc_high"] > 0.5
    assert (cell(run, "a", "b", "layer_2_adjusted")["p"] <= 0.05) == (signal > 0)
    findings = made(run).finding.findings
    assert ("Tone" in findings[0]) == (signal == 0) and NO_EVIDENCE not in " ".join(findings)
    assert (adds_phrase(BETTER) in findings[-1]) == (signal > 0)

    trained, tested = (with_lengths(frame) for frame, _ in corpora.values())
    scaler = StandardScaler().fit(trained)
    alone = LogisticRegression(**reference.CONVERGED).fit(scaler.transform(trained), is_lie(corpora["a"][0]))
    expected = alone.decision_function(scaler.transform(tested))
    np.testing.assert_allclose(scores(run, "a", "b", "covariates"), expected, atol=1e-3)


def test_noise_gets_no_credit_from_covariates_that_point_the_wrong_way(settings, monkeypatch):
    corpora = {}
    for seed, (name, side) in enumerate({"a": 1, "b": -1}.items(), 1):
        frame, values = corpus(seed, direction=0, speakers=60, signal=4 * (name == "a"))
        tone = side * 2 * is_lie(frame) + np.random.default_rng([seed, 1]).normal(size=len(frame))
        corpora[name] = frame.with_columns(Tone=pl.Series(tone)), values
    run = transfer(settings, monkeypatch, corpora, *QUICK, *NAMED, "transfer.train=a")
    gain = run["covariates"].filter(test="b", features="layer_2_with_covariates").row(0, named=True)
    assert gain["ci_low"] > 0 and gain["auroc"] < 0.5  # since the probe's noise blurs the covariates' errors
    finding = " ".join(made(run).finding.findings)
    assert adds_phrase(UNCLEAR) in finding and adds_phrase(BETTER) not in finding
    assert cell(run, "a", "b")["auroc_low"] < 0.5 < cell(run, "a", "b", "layer_2_adjusted")["auroc_low"]
    assert NO_EVIDENCE in finding


def test_a_cell_has_the_covariates_that_all_its_corpora_have(settings, monkeypatch):
    second, values = toned(2, 0)
    corpora = {"a": toned(1, 0), "b": (second, values), "c": corpus(3, direction=0)}
    given = "corpora.a.covariates=Tone", "corpora.b.groups=Tone", "transfer.train=a"
    run = transfer(settings, monkeypatch, corpora, *QUICK, *given)
    used = dict(run["covariates"].filter(features="layer_2_adjusted")["test", "covariates"].rows())
    assert used == {"a": ["Tone", "length"], "b": ["Tone", "length"], "c": ["length"]}
    assert any("corpora.c.covariates" in caution for caution in made(run).finding.cautions)
    (about_tone,) = [each for each in made(run).finding.findings if each.startswith("Adjusted") and "Tone" in each]
    assert f"{cell(run, 'a', 'b', 'layer_2_adjusted')['auroc']:.2f}" in about_tone  # with no part from c's

    corpora["b"] = (
        second.with_columns(Tone=pl.when(pl.col("Tone") > 1).then(pl.lit("warm")).otherwise(pl.lit("cold"))),
        values,
    )
    with pytest.raises(InputError, match="numbers in only one"):
        transfer(settings, monkeypatch, corpora, *NAMED)
