"""Settings that are `auto`."""

import numpy as np
import pytest

import deceptray
from tests import planted


@pytest.mark.parametrize("signal", [0, 3])
def test_automatic_selection_finds_the_layer_and_stays_at_chance_on_noise(settings, signal):
    d = planted.design(200)
    layers = {layer: planted.vectors(d, seed=layer, signal=signal * (layer == 3)) for layer in range(5)}
    run = planted.ladder(
        settings, planted.corpus(d), layers, "probe.layer=auto", "probe.C=auto", "probe.shared=auto", "probe.seeds=1"
    )
    found = planted.overall(run.results, "layer_auto")
    assert run.record["analysis"]["headline"] == "layer_auto"
    if signal:
        assert set(run["audits/selection"].filter(features="layer_auto")["layer"]) == {3} and min(found.values()) > 0.85
        assert found == planted.overall(run.results, "layer_3") and run.probes["layer"][0] == 3
    else:
        assert all(abs(accuracy - 0.5) < 0.06 for accuracy in found.values())


def test_selection_does_not_see_the_held_out_fold(settings, tmp_path):
    d = planted.design(40)
    layers = {layer: planted.vectors(d, seed=layer) for layer in range(3)}
    auto = ("probe.layer=auto", "probe.C=auto", "probe.seeds=1")
    first = planted.ladder(settings, planted.corpus(d), layers, *auto)
    held = planted.corpus(d)["id"].is_in(first.predictions.filter(fold=0, condition="A")["id"].implode()).to_numpy()
    layers[1][held] = planted.vectors(d, signal=9)[held]
    second = planted.ladder(settings, planted.corpus(d), layers, *auto, {"output": tmp_path / "b"})
    chosen = [run["audits/selection"] for run in (first, second)]
    assert chosen[0].filter(fold=0).equals(chosen[1].filter(fold=0)) and not chosen[0].equals(chosen[1])


def test_each_condition_exports_the_layer_that_it_chose(settings):
    """Layer 1 has the larger signal, but also speakers' offsets, which only a pair cancels."""
    d = planted.design(100)
    layers = {1: planted.vectors(d, signal=3, speaker=20), 3: planted.vectors(d, seed=1, signal=1.2)}
    run = planted.ladder(settings, planted.corpus(d), layers, "probe.layer=auto", "probe.seeds=1")
    assert dict(run.probes.select("condition", "layer").rows()) == {"A": 3, "B": 1}


def test_choosing_c_ranks_and_catches_lies_as_well_as_a_fixed_c():
    """Every C is about as good here, so the folds choose different ones, whose scores differ a hundredfold."""
    d = planted.design(120, topics=1)
    values = np.random.default_rng(0).normal(size=(240, 64)) + 0.32 * (d.is_lie[:, None] - 0.5)
    chosen, fixed = (
        deceptray.cross_validate(values, planted.corpus(d), C=C, seeds=3).row(0, named=True) for C in ("auto", 0.05)
    )
    assert chosen["auroc"] == pytest.approx(fixed["auroc"], abs=0.015) and fixed["auroc"] > 0.9
    assert chosen["detected_at_5"] > fixed["detected_at_5"] - 0.1


def test_the_size_of_a_layers_vectors_does_not_matter_to_a_chosen_mean_difference(settings, tmp_path):
    d = planted.design(60, topics=1)
    found = []
    for size in (1, 32):
        values = planted.vectors(d, signal=2)
        layers = {1: values + 0.3 * planted.vectors(d, seed=1), 3: size * (values + 0.3 * planted.vectors(d, seed=2))}
        auto = "probe.layer=auto", "probe.kind=mean_difference", "probe.seeds=1", {"output": tmp_path / str(size)}
        run = planted.ladder(settings, planted.corpus(d), layers, *auto)
        assert set(run["audits/selection"].filter(condition="A")["layer"]) == {1, 3}
        found.append(planted.overall(run.results, "layer_auto", "auroc")["A"])
    assert found[1] == pytest.approx(found[0]) and found[0] > 0.8
