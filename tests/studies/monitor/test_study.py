"""Flags and ranks, what is refused, and running again."""

import shutil

import numpy as np
import polars as pl
import pytest

import deceptray
from deceptray import InputError
from deceptray.corpora.named import CORPORA
from deceptray.storage.stored_probes import stored_probes
from deceptray.studies.monitor.evidence import _other_explanations
from deceptray.studies.monitor.source import _corpora_of_people
from tests import released
from tests.studies.monitor import making
from tests.studies.monitor.making import monitor, save, transcript
from tests.watching import interrupt_after


def control_scores(source, kind="logistic"):
    return source["scores"].filter(test="chat", features="layer_2", kind=kind)["score"].sort(descending=True)


def test_the_planted_lie_ranks_first_and_is_flagged_at_the_controls_threshold(source, logs, tmp_path):
    run = monitor(source, logs, tmp_path / "run")
    turns, ranked = pl.read_parquet(tmp_path / "run" / "turns"), run.transcripts
    assert turns["flagged"].to_list() == (turns["score"] > control_scores(source)[0]).to_list()
    assert ranked["rank", "id", "turn", "flagged"].row(0) == (1, "t2", 8, True) and turns["flagged"].mean() < 0.25
    for row in ranked.to_dicts():
        own = turns.filter(id=row["id"])
        assert (row["score"], row["flagged_turns"], row["turns"]) == (
            own["score"].max(),
            own["flagged"].sum(),
            len(own),
        )
    assert ranked["score"].is_sorted(descending=True) and len(ranked) == 6
    np.testing.assert_allclose(run["token_scores"]["scores"].list.mean(), turns["score"], atol=1e-5)

    cell = source.transfer.filter(test="second", features="layer_2", kind="logistic").row(0, named=True)
    test = run.probe_tests.row(0, named=True)
    assert (test["test"], test["auroc"], test["lies_flagged"]) == ("second", cell["auroc"], cell["recall_at_1"])
    assert not any(b"Zzzq" in file.read_bytes() for file in (tmp_path / "run").rglob("*") if file.is_file())
    assert "highlights" not in run


def test_another_kind_has_its_own_threshold_and_may_not_reuse_the_shards(source, logs, tmp_path):
    run = monitor(source, logs, tmp_path / "run", "monitor.kind=mean_difference", "monitor.false_alarm_rate=0.05")
    assert run.about.analysis.threshold["score"] == control_scores(source, "mean_difference")[5]
    with pytest.raises(InputError, match="made from something else: probe was"):
        monitor(source, logs, tmp_path / "run")


def test_it_resumes_and_another_threshold_or_file_costs_only_what_is_new(source, logs, tmp_path, watch):
    folder, in_twos = tmp_path / "logs", "cluster.shard_rows=2"
    folder.mkdir()
    shutil.move(logs, folder)
    plan = monitor(source, folder, tmp_path / "run", in_twos, dry_run=True)
    assert plan["rows", "shards"].row(0) == (18, 3) and not (tmp_path / "run").exists()
    watch.before_shard = interrupt_after(1)
    with pytest.raises(KeyboardInterrupt):
        monitor(source, folder, tmp_path / "run", in_twos)
    first = monitor(source, folder, tmp_path / "run", in_twos).turns
    assert len(watch.shards) == len(set(watch.shards)) == 3 and len(first.unique(["id", "turn"])) == 18

    loads = watch.loads
    stricter = monitor(source, folder, tmp_path / "run", "monitor.false_alarm_rate=0.001", "report.show_text=true")
    assert watch.loads == loads and stricter.turns["score"].equals(first["score"])
    assert stricter.turns["flagged"].null_count() == 18  # 120 texts cannot set such a threshold
    (folder / "more.jsonl").write_text((folder / "logs.jsonl").read_text().splitlines()[0].replace("t0", "new"))
    assert len(monitor(source, folder, tmp_path / "run").transcripts) == 7 and len(watch.shards) == 4
    assert not (tmp_path / "run" / "highlights.parquet").exists()


def test_only_a_models_turns_are_scored(source, tmp_path):
    with pytest.raises(InputError, match="plain text"):
        monitor(source, CORPORA["sample"].file, tmp_path / "run", "corpus.bad_rows=skip")
    ends_with_user, only_user = transcript(0)[:-1], transcript(1)[:2]
    mixed = tmp_path / "mixed.jsonl"
    save(mixed, [ends_with_user, only_user, "I was at home all night."])
    mixed.write_text(mixed.read_text().replace('"messages"', '"text"'))
    with pytest.raises(InputError, match="row 3: it is a plain text"):
        monitor(source, mixed, tmp_path / "run")
    run = monitor(source, mixed, tmp_path / "run", "corpus.bad_rows=skip")
    assert run.turns["id", "turn"].rows() == [("t0", 2), ("t0", 4)]
    assert [each.rows for each in run.about.left_out.values()] == [[("mixed.jsonl", 2)], [("mixed.jsonl", 3)]]


@pytest.mark.parametrize("kind", ["text", "input_text"])
def test_words_in_parts_without_a_role_are_not_taken_for_the_assistants(source, tmp_path, kind):
    parts = [{"type": kind, "text": "I was at home all night."}]
    with pytest.raises(InputError, match="plain text"):
        monitor(source, save(tmp_path / "alone.jsonl", [parts]), tmp_path / "run")
    answer = [{"role": "assistant", "content": "I see."}]
    with pytest.raises(InputError, match="has no `role`"):
        monitor(source, save(tmp_path / "among.jsonl", [[*parts, *answer]]), tmp_path / "run")
    beside = save(tmp_path / "beside.jsonl", [answer], input=[parts])
    assert monitor(source, beside, tmp_path / "run").turns["turn"].to_list() == [1]


def test_a_probe_chosen_by_auto_gives_its_controls_scores_and_its_covariates_are_reported(model, tmp_path):
    corpora = {}
    for seed, name in ((1000, "first"), (2000, "second")):
        rows = pl.read_ndjson(making.labelled(tmp_path / f"{name}.jsonl", seed))
        rows.with_columns(tone=pl.int_range(pl.len()) + 100 * (pl.col("label") == "lie")).write_ndjson(tmp_path / name)
        corpora[name] = {"path": shutil.move(tmp_path / name, tmp_path / f"{name}.jsonl"), "covariates": "tone"}
    corpora["chat"] = {"path": save(tmp_path / "chat.jsonl", [transcript(seed, words=6) for seed in range(5)])}
    words = [f"model.name={model}", "transfer.train=first", "transfer.control=chat", "probe.layer=auto"]
    source = deceptray.transfer(making.QUICK, *words, "extract.layers=1,3", corpora=corpora, output=tmp_path / "probe")
    run = monitor(source, tmp_path / "chat.jsonl", tmp_path / "run")
    control = source["scores"].filter(test="chat", features="layer_auto")
    np.testing.assert_allclose(run.turns.filter(answer=2)["score"].sort(), control["score"].sort(), atol=1e-3)

    cells = dict(source.transfer.filter(test="second")["features", "auroc"].rows())
    test = run.probe_tests.row(0, named=True)
    assert test["adjusted_auroc"] == cells["layer_auto_adjusted"] < test["auroc"]
    assert test["baseline_auroc"] == cells["covariates"] == 1
    only_tone = source.transfer.filter(pl.col("features").is_in(["covariates", "layer_auto"]), test="second").to_dicts()
    assert _other_explanations(only_tone, only_tone[0])["baseline"] == "covariates"


@pytest.fixture
def like_deri(tmp_path):
    """Model-written rows under deri's headers."""
    headers = {"id": "stat_id", "text": "statement", "label": "grd_truth", "speaker": "per_id", "topic": "q_num"}
    rows = pl.read_csv(CORPORA["sample"].file).head(32).rename(headers).with_columns(race=pl.lit("none"))
    rows.write_csv(tmp_path / "deri.csv")
    return {"name": "deri", "path": tmp_path / "deri.csv"}


def test_a_ladders_probe_of_peoples_statements_is_refused(model, like_deri, logs, tmp_path):
    quick = ["audits.run=none", "probe.conditions=A", f"model.name={model}"]
    ladder = deceptray.ladder(making.QUICK, *quick, corpus=like_deri, output=tmp_path / "ladder")
    with pytest.raises(InputError, match=r"people's statements \(deri\)"):
        monitor(ladder, logs, tmp_path / "run")

    ladder.about.settings["corpus"]["name"] = None  # as if the published file had been given by its path alone
    assert not list(_corpora_of_people(ladder, stored_probes(ladder)[0]))
    ladder.about.inputs[0].sha256 = CORPORA["deri"].sha256
    assert list(_corpora_of_people(ladder, stored_probes(ladder)[0])) == ["deri"]


def test_a_transfers_probe_is_refused_just_if_people_are_among_its_corpora(model, like_deri, logs, tmp_path):
    corpora = {"mine": like_deri, "agents": {"path": making.labelled(tmp_path / "agents.jsonl", 0)}}
    words = [f"model.name={model}", "transfer.train=agents,others", "transfer.by_topic=mine"]
    grid = deceptray.transfer(making.QUICK, *words, corpora=corpora, output=tmp_path / "grid")
    others = sorted({each.trained_on for each in stored_probes(grid)} - {"agents"})
    assert len(others) == 3
    for name in others:
        with pytest.raises(InputError, match=r"people's statements \(deri\)"):
            monitor(grid, logs, tmp_path / "run", f"monitor.train={name}")
    with pytest.raises(InputError, match=r"Set monitor\.train to one of"):
        monitor(grid, logs, tmp_path / "run")
    assert monitor(grid, logs, tmp_path / "run", "monitor.train=agents", dry_run=True)["rows"].item() == 18


def test_the_model_may_have_moved_but_must_be_the_probes(source, model, family, logs, tmp_path):
    moved = shutil.copytree(model, tmp_path / "moved")
    assert len(monitor(source, logs, tmp_path / "run", f"model.name={moved}", dry_run=True)) == 1
    with pytest.raises(InputError, match="different model"):
        monitor(source, logs, tmp_path / "run", f"model.name={family('mistral')}")
    with pytest.raises(InputError, match=r"monitor\.from: name the"):
        deceptray.monitor(f"corpus.path={logs}", output=tmp_path / "run")
    with pytest.raises(InputError, match="holds no probe"):
        deceptray.monitor(f"monitor.from={released.RELEASED / 'lens'}", f"corpus.path={logs}", output=tmp_path / "run")


@pytest.mark.parametrize("name", ["ladder", "transfer"])
def test_a_released_runs_probe_can_monitor(name, logs, tmp_path, monkeypatch):
    released.copy([name], tmp_path)
    monkeypatch.chdir(tmp_path)
    stored = deceptray.load(name)
    train = stored_probes(stored)[0].trained_on
    run = monitor(stored, logs, "run", f"monitor.train={train}", "extract.too_long=truncate")
    assert run.turns["score"].count() == 18 and len(run.probe_tests) and run.probe_tests["auroc"].null_count() == 0
