"""The ladder's audits, on planted vectors."""

import numpy as np
import polars as pl
import pytest

import deceptray
from deceptray import InputError
from tests import planted
from tests.reports import show

ALL = {"audits.run": "all", "audits.permutations": 39}


def test_no_audit_finds_anything_in_noise(settings):
    d = planted.design(150)
    kinds = {f"kind{n}": np.random.default_rng(n).integers(2, size=150)[d.speaker] for n in range(40)}
    run = planted.ladder(
        settings,
        planted.corpus(d).with_columns(text=pl.format("{} {} {}", "id", "text", "id"), **kinds),  # no copy by chance
        planted.vectors(d, seed=1),
        ALL,
        {"corpus.groups": list(kinds)},
    )
    assert run["audits/permutation"]["p"].min() > 0.05 and run["audits/baselines"]["p_holm"].min() > 0.05
    assert (run["audits/groups"]["speaker_p"] < 0.05).mean() <= 0.08
    assert not run["audits/target_matching"]["flagged"].any() and run["audits/warnings"].is_empty()
    assert run["audits/geometry"]["axis_share"][0] < 0.6
    for table, column in (
        ("results", "accuracy"),
        ("audits/topic_transfer", "auroc"),
        ("audits/learning_curve", "balanced_accuracy"),
    ):
        assert (run[table][column] - 0.5).abs().max() < 0.13


def test_vectors_of_who_is_described_raise_c_and_are_flagged(settings, capsys):
    d = planted.design(80)
    run = planted.ladder(settings, planted.corpus(d), planted.vectors(d, person=2), "audits.run=target_matching")
    found = planted.overall(run.results)
    assert found["C"] > 0.95 and found["B"] < 0.75
    assert run["audits/target_matching"].select("matched", "total", "flagged").rows() == [(80, 80, True)]
    assert (run["audits/coefficients"].filter(input="proj")["share_negative"] == 1).all()
    show(run)
    assert "recognising who is described" in capsys.readouterr().out


def test_the_group_audit_counts_a_speaker_once_under_any_holdout(settings):
    d = planted.design(8, topics=1, each=10)
    frame = planted.corpus(d).with_columns(item=np.arange(len(d.speaker)) % 10, kind=d.speaker % 2)
    given = "corpus.columns.holdout=item", "corpus.groups=kind", "probe.protocol=published"
    run = planted.ladder(settings, frame, planted.vectors(d), *given)
    assert set(run["audits/groups"]["speakers"]) == {4} and run["audits/groups"]["speaker_p"].min() > 1 / 70


@pytest.fixture(scope="module")
def audited(model, tmp_path_factory):
    """Half of the speakers lie clearly, the two topics lie far apart, and their lies point opposite ways."""
    d = planted.design(80)
    is_clear = d.speaker % 2 == 0
    values = np.where(is_clear[:, None], planted.vectors(d, signal=5), planted.vectors(d, signal=0.5))
    values[:, 0] += 4 * (d.is_lie ^ (d.topic == 1)) * is_clear
    values[:, 1:9] += 6 * d.topic[:, None]
    frame = planted.corpus(d).with_columns(kind=pl.Series(np.where(is_clear, "clear", "murky")))
    settings = {"output": tmp_path_factory.mktemp("run"), "model.name": model, "cluster.in_process": True}
    return planted.ladder(settings, frame, values, ALL, "corpus.groups=kind", "probe.seeds=3")


def test_no_shuffle_reaches_a_planted_signal(audited):
    assert audited["audits/permutation"]["p"].to_list() == [1 / 40] * 3


def test_the_results_hold_that_p_for_the_tested_probe_alone(audited):
    assert audited.results.drop_nulls("p").select("features", "topic", "p").rows() == [("layer_2", "all", 1 / 40)] * 3


def test_the_probe_beats_baselines_that_see_nothing(audited):
    assert (audited["audits/baselines"].filter(condition="A")["p_holm"] < 0.05).all()


def test_opposed_topics_transfer_below_chance(audited):
    transfer = audited["audits/topic_transfer"].filter(train_topic="t0")
    assert transfer["auroc"][0] > 0.7 and transfer["auroc"][1] < 0.45 and transfer["cosine"][1] < 0


def test_a_topics_probe_on_its_own_topic_has_the_figures_of_the_results(audited):
    own = audited["audits/topic_transfer"].filter(train_topic="t0", test_topic="t0")
    result = audited.results.filter(features="layer_2", condition="A", topic="t0")
    assert own["balanced_accuracy", "auroc"].row(0) == pytest.approx(result["balanced_accuracy", "auroc"].row(0))


def test_one_probe_for_opposed_topics_does_worse(audited):
    pooled = audited["audits/pooled"].filter(condition="B", topic="all")
    assert pooled["probe"].to_list() == ["per topic", "one for all"] and pooled["auroc"][0] > pooled["auroc"][1]


def test_the_group_that_lies_clearly_differs_from_the_rest(audited):
    clear = audited["audits/groups"].filter(condition="A", group="clear")
    assert (clear["speaker_p"] < 0.05).all() and clear.filter(measure="false_accusations")["total"].item() == 80


def test_the_learning_curve_rises(audited):
    curve = audited["audits/learning_curve"].filter(condition="A")
    assert curve["balanced_accuracy"][-1] > curve["balanced_accuracy"][0] and curve["training_groups"][-1] == 70


def test_the_main_axis_parts_the_topics(audited):
    geometry = audited["audits/geometry"]
    assert geometry["position"].sign().to_list() == [1, 1, -1, -1] and geometry["axis_share"][0] > 0.6


def test_the_runs_own_protocol_equals_its_results(audited):
    protocols = audited["audits/protocol"]
    assert protocols.filter(protocol="strict").equals(audited.results.filter(features="layer_2").drop("p"))
    assert set(protocols["protocol"]) == {"published", "strict"}


def test_target_matching_is_not_flagged_without_a_target(audited):
    assert not audited["audits/target_matching"]["flagged"].any()


def test_an_unknown_audit_is_refused_with_the_known_ones(settings):
    with pytest.raises(InputError, match=r"audits\.run: .*tfidf, length, prompt, .*words, permutation.*'permutaton'"):
        deceptray.ladder(settings, "corpus.name=sample", "audits.run=permutaton")
