"""Whole transfer runs of the tiny model: what is computed, stored, refused and shown."""

import numpy as np
import polars as pl
import pytest

import deceptray
from deceptray import InputError
from tests import planted, reports
from tests.studies.transfer import planting


def frame(seed, speakers=6):
    rows = planted.corpus(planted.design(speakers), seed)
    return rows.with_columns(speaker=pl.lit(f"c{seed}") + pl.col("speaker"))


@pytest.fixture
def job(settings):
    return settings | {"corpora": {"a": frame(0), "b": frame(1)}, "probe.seeds": 1}


def test_the_model_loads_once_and_a_new_corpus_adds_only_its_own_shards(job, watch):
    deceptray.transfer(job)
    assert (watch.loads, len(watch.shards)) == (1, 2)
    chat = pl.DataFrame({"messages": [[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]]})
    more = {"corpora.chat": chat, "transfer.control": "chat"}
    deceptray.transfer(job, more)
    assert (watch.loads, len(watch.shards)) == (2, 3)
    tasks = watch.tasks
    deceptray.transfer(job, more)
    assert (watch.loads, watch.tasks) == (2, tasks)


def test_corpora_with_the_same_ids_keep_their_own_vectors(job, settings, tmp_path):
    keys, vectors = deceptray.load_activations(deceptray.transfer(job))
    _, alone = deceptray.load_activations(deceptray.extract(settings, corpus=frame(1), output=tmp_path / "alone"))
    np.testing.assert_allclose(vectors[(keys["corpus"] == "b").to_numpy()], alone, atol=1e-5)


def test_a_long_text_is_skipped_in_its_own_corpus_only(job):
    long = frame(1).with_columns(text=pl.when(id="r00000").then(pl.lit("lake " * 300)).otherwise("text"))
    run = deceptray.transfer(job, {"corpora.b": long, "extract.too_long": "skip", "extract.max_tokens": 100})
    assert dict(run.rows["corpus"].value_counts().rows()) == {"a": 24, "b": 23}


def test_a_kind_is_skipped_where_it_has_no_support(job):
    polar = frame(0).with_columns(Polarity=pl.Series(["Affirmative", "affirmative", "NEGATED", "negated"] * 6))
    corpora = {"a": polar, "b": frame(1).drop("speaker")}
    run = deceptray.transfer(job, {"corpora": corpora, "probe.kind": "ttpd,lat,lda", "transfer.train": "a,b"})
    trained = run.transfer.filter(features="layer_2").select("train", "kind").unique()
    assert set(trained.rows()) == {("a", "ttpd"), ("a", "lat"), ("a", "lda"), ("b", "lda")}
    notices = " ".join(run.record["analysis"]["notices"])
    assert "lat is skipped for b: it needs pairs" in notices and "ttpd is skipped for b: it needs a polarity" in notices


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"corpora": {"a": None, "b": None}}, "corpora: name some"),
        ({"transfer.control": "chat"}, r"transfer\.control: should be one of a, b"),
        ({"transfer.train": "c"}, r"transfer\.train: should be some of a, b, others"),
        ({"transfer.train": "b", "transfer.control": "b"}, "is the control"),
        ({"corpora.b": frame(1).drop("label")}, r"corpora\.b\.columns\.label.*transfer\.control=b"),
        ({"corpora.b.lie": "7"}, r"corpora\.b\.lie: no row is labelled"),
        ({"corpora.b.pth": "x"}, r"corpora\.b\.pth: no such setting\. Did you mean corpora\.b\.path"),
        ({"corpora.b.bad_rows": "x"}, r"corpora\.b\.bad_rows: should be"),
        ({"corpora.others": frame(2)}, "not `others`"),
        ({"corpora.b": frame(1).drop("topic"), "transfer.by_topic": "b"}, "only one topic"),
        ({"corpora.b": frame(1).with_columns(frame(0)["speaker"])}, r"transfer\.same_speakers: a and b both have"),
        ({"transfer.same_speakers": "a,c"}, r"transfer\.same_speakers: should be all, none or some of a, b"),
        ({"probe.kind": "ttpd"}, "no training set supports"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(job, given, message):
    with pytest.raises(InputError, match=message):
        deceptray.transfer(job, given)
    assert not job["output"].exists()


def test_the_stored_settings_give_the_run_again(settings, tmp_path):
    frame(0).write_csv(tmp_path / "mine.csv")
    run = deceptray.transfer(settings, "corpora=sample", f"corpora.mine.path={tmp_path / 'mine.csv'}", "probe.seeds=1")
    assert deceptray.transfer(run.record["settings"], output=tmp_path / "again").transfer.equals(run.transfer)


def test_a_ladder_can_take_a_transfer_runs_probes(job, settings, tmp_path):
    source = deceptray.transfer(job, "transfer.train=a")
    given = {"corpus": frame(1), "audits.transfer_from": source.output}
    (audited,) = deceptray.ladder(settings, given, output=tmp_path / "ladder")["audits/run_transfer"].filter(
        topic="all"
    )["auroc"]
    assert audited == pytest.approx(planting.cell(source, "a", "b")["auroc"])


def test_the_report_opens_with_the_grid_and_one_sentence(with_report, monkeypatch, capsys):
    hostile = reports.HOSTILE[2]
    (first, x), (second, y), (chat, z) = planting.corpus(0, 0), planting.corpus(1, 0, signal=-3), planting.control(120)
    first = first.with_columns(pl.col("topic").replace("t0", hostile))
    corpora = {"a": (first, {1: x, 2: x}), "b": (second, {1: y, 2: y}), "chat": (chat, {1: z, 2: z})}
    more = {"transfer": {"control": "chat", "by_topic": "a", "train": "a/others"}, "probe.kind": "logistic,lda"}
    run = planting.transfer(with_report, monkeypatch, corpora, more)
    page = run.store.read("report.html").decode()
    assert "does better than chance in 2 of 3 cases and worse than chance in 1" in reports.text(page, "finding")
    figures = {name[8:-4] for name in run.store.sizes("figures")}
    assert figures == {"grid", "layers", "scores", "roc", "corpora", "components"}
    assert hostile not in page and first["text"][0] not in page
    reports.show(run)
    assert "Recall" in capsys.readouterr().out


def test_with_two_corpora_others_is_not_counted_again(settings, monkeypatch, capsys):
    reports.show(planting.transfer(settings, monkeypatch, {"a": planting.corpus(0, 0), "b": planting.corpus(1, 0)}))
    assert "better than chance in 2 of 2 cases" in capsys.readouterr().out
