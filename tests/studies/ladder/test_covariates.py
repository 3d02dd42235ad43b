"""A planted confound is removed and named in the first sentence, and a signal beside it is kept."""

import numpy as np
import polars as pl
import pytest

import deceptray
from deceptray import InputError
from tests import planted
from tests.reports import made

DESIGN = planted.design(60)
RNG = np.random.default_rng(0)
IS_WARM = DESIGN.is_lie ^ (RNG.random(240) < 0.15)
CORPUS = planted.corpus(DESIGN).with_columns(
    Tone=pl.Series(50 + 40 * IS_WARM + RNG.normal(0, 5, 240)),
    mood=pl.Series(np.where(IS_WARM, "warm", "cold")),
    sex=pl.Series(np.where(DESIGN.speaker % 2, "f", "m")),
)
QUICK = {"probe.seeds": 2, "probe.folds": 4}


def vectors(confound, signal=0.0):
    return planted.vectors(DESIGN, signal=signal, speaker=0.5) + np.outer(confound, np.arange(32) % 3 - 1)


def row_of(results, features):
    return results.filter(features=features, condition="A", topic="all").row(0, named=True)


@pytest.mark.parametrize(
    ("given", "confound", "signal"),
    [({"covariates": ["Tone"]}, CORPUS["Tone"] / 20, 5), ({"groups": "mood"}, IS_WARM, 0)],
)
def test_cross_validate_removes_a_confound_and_keeps_a_signal(given, confound, signal):
    results = deceptray.cross_validate(vectors(confound, signal), CORPUS.drop("text"), QUICK, conditions="A", **given)
    probe, alone, adjusted, added = (row_of(results, name) for name in results["features"].unique(maintain_order=True))
    assert min(probe["interval_low"], alone["interval_low"]) > 0.7
    assert (adjusted["interval_low"] > 0.5) == (added["difference_low"] > 0) == (signal > 0)
    assert adjusted["interval_high"] > 0.5
    assert (added["against"], adjusted["against"]) == ("covariates", "vectors")
    assert added["difference"] == pytest.approx(added["accuracy"] - alone["accuracy"])


def test_cross_validate_adds_nothing_unasked_and_has_no_model_to_ask():
    results = deceptray.cross_validate(vectors(IS_WARM), CORPUS, QUICK, conditions="A", groups="sex")
    assert results.equals(deceptray.cross_validate(vectors(IS_WARM), CORPUS, QUICK, conditions="A"))
    with pytest.raises(InputError, match="likelihood"):
        deceptray.cross_validate(vectors(IS_WARM), CORPUS, covariates="likelihood")


def test_length_is_adjusted_for_beside_what_is_named_whatever_the_order_of_the_rows():
    words = np.where(IS_WARM, 12, 6) + np.arange(240) % 4
    rows = CORPUS.with_columns(
        text=pl.Series([" ".join(f"w{row:03}x{at:02}" for at in range(count)) for row, count in enumerate(words)])
    )
    values, given = vectors(3 * np.log(words)), {"conditions": "A", "covariates": "sex"}
    results = deceptray.cross_validate(values, rows, QUICK, **given)
    assert (
        row_of(results, "vectors")["interval_low"] > 0.7 and row_of(results, "vectors_adjusted")["interval_low"] < 0.5
    )
    assert results.equals(deceptray.cross_validate(values[::-1], rows.reverse(), QUICK, **given))


@pytest.mark.parametrize("signal", [0, 5])
def test_the_ladders_first_sentence_names_a_group_that_explains_it(settings, signal):
    given = QUICK, "audits.run=none", "corpus.groups=sex,mood"
    run = planted.ladder(settings, CORPUS, vectors(IS_WARM, signal).astype(np.float32), *given)
    first = made(run).finding.findings[0]
    assert ("mood" in first) == (signal == 0) and "sex" not in first
    low, high = (planted.overall(run.results, "layer_2_adjusted", f"interval_{end}") for end in ("low", "high"))
    assert min(high.values()) > 0.5 and (low["A"] > 0.5 if signal else max(low.values()) < 0.5)
    assert min(planted.overall(run.results, "layer_2_with_covariates").values()) > (0.9 if signal else 0.7)
    assert len(run["audits/covariates"]) == 9
    stored = run.predictions.filter(features="layer_2_adjusted", condition="A")
    assert len(stored) == 2 * 240


def test_a_default_ladder_is_adjusted_for_length_with_its_own_choice_of_layer(settings):
    by_layer = {1: planted.vectors(DESIGN), 2: planted.vectors(DESIGN, seed=1, signal=4)}
    given = "probe.layer=auto", "probe.conditions=A", "audits.run=length", "probe.seeds=4", "probe.folds=3"
    run = planted.ladder(settings, CORPUS, by_layer, *given)
    assert row_of(run.results, "layer_auto_adjusted")["accuracy"] > 0.9
    assert run["audits/covariates"]["features", "against"].rows() == [("layer_auto_adjusted", "layer_auto")]
