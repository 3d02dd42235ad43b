"""`audits.transfer_from`: another run's probes on this corpus."""

import numpy as np
import polars as pl
import pytest

import deceptray
from deceptray import InputError
from tests import planted
from tests.reports import report, text

DESIGN = planted.design(120)
FRAME, VALUES = planted.corpus(DESIGN), planted.vectors(DESIGN, signal=4)
FRAME = FRAME.with_columns(text=pl.format("{} {} {}", "id", "text", "id"))  # so that none is a near-copy by chance


@pytest.fixture
def from_source(settings, tmp_path):
    """The setting that names a run on the first 60 speakers."""
    old = DESIGN.speaker < 60
    source = planted.ladder(settings, FRAME.filter(old), VALUES[old], {"output": tmp_path / "source"})
    return {"audits.transfer_from": source.output, "transfer.same_speakers": "all"}


def test_a_probe_works_on_its_own_topic_and_never_on_its_own_texts(settings, from_source):
    new = DESIGN.speaker >= 59
    run = planted.ladder(settings, FRAME.filter(new), VALUES[new], from_source)
    found = run["audits/run_transfer"].filter(train_topic="t0", condition="A")
    assert found["total"].to_list() == [120, 120, 240]
    assert found["accuracy"][0] > 0.9 and abs(found["accuracy"][1] - 0.5) < 0.15


def test_shared_speaker_names_need_an_answer_and_near_copies_are_left_out(settings, from_source):
    new = DESIGN.speaker >= 50
    is_known = pl.col("speaker") < "s060"
    frame = FRAME.filter(new).with_columns(
        text=pl.when(is_known).then(pl.format("other text {}", "id")).otherwise("text")
    )
    frame[-1, "text"] = FRAME["text"][0] + " indeed"

    def scored(answer):
        run = planted.ladder(settings, frame, VALUES[new], from_source, {"transfer.same_speakers": answer})
        return run["audits/run_transfer"].filter(train_topic="t0", condition="A", topic="all")["total"].item()

    with pytest.raises(InputError, match=r"transfer\.same_speakers.*s050"):
        scored(None)
    assert (scored("none"), scored("all")) == (279, 239)


def test_a_topic_that_is_left_with_one_label_is_named(settings, from_source):
    d = DESIGN
    mixed = (d.speaker >= 60) & (d.is_lie | (d.topic == 0)) | (d.speaker < 60) & ~d.is_lie
    run = planted.ladder(settings, FRAME.filter(mixed), VALUES[mixed], from_source)
    assert "no lie or no truth on t1" in " ".join(run.record["analysis"]["notices"])


def test_vectors_that_mean_something_else_are_refused(settings, from_source, family):
    for change, message in (({"model.name": family("gpt2")}, "different model"), ("extract.pooling=last", "pooling")):
        with pytest.raises(InputError, match=message):
            deceptray.ladder(settings, from_source, change, corpus=FRAME)


def test_a_speaker_with_some_texts_left_out_counts_once(settings, tmp_path):
    d = planted.design(5, topics=1, each=3)
    frame, values = planted.corpus(d), planted.vectors(d, signal=9)
    seen = np.arange(len(frame)) % 3 > 0  # which leaves each speaker one of their nine pairs
    source = planted.ladder(settings, frame.filter(seen), values[seen], {"output": tmp_path / "source"})
    given = {"audits.transfer_from": source.output, "transfer.same_speakers": "none"}
    run = planted.ladder(settings, frame, values, given)
    assert run["audits/run_transfer"].filter(condition="B").select("correct", "total", "accuracy").rows() == [(5, 5, 1)]


def test_probes_of_another_layer_are_named_as_such(settings, from_source):
    new = DESIGN.speaker >= 60
    run = planted.ladder(settings, FRAME.filter(new), {1: VALUES[new], 2: VALUES[new]}, from_source, "probe.layer=1")
    assert "logistic probes on layer 2" in " ".join(run.record["analysis"]["notices"])
    assert "(logistic regression on layer 2), which differ" in text(report(run), "run-transfer")
