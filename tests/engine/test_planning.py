"""Which shards a second run reuses, and what it refuses to mix."""

import shutil

import polars as pl
import pytest

import deceptray
from deceptray import InputError
from tests import planted, tiny
from tests.engine.corpus import FRAME, stored_ids


def test_later_settings_reuse_earlier_stages(job, watch):
    deceptray.extract(job, "extract.layers=all")
    first = deceptray.ladder(job, "cluster.shard_rows=3").results
    tasks = watch.tasks
    assert deceptray.ladder(job).results.equals(first) and watch.tasks == tasks
    assert "results" in deceptray.extract(job)
    assert not deceptray.ladder(job, "probe.C=1").results.equals(first)
    assert set(deceptray.ladder(job, "probe.layer=3").predictions["features"]) == {"layer_3"}
    assert set(pl.read_parquet(job["output"] / "predictions")["features"]) == {"layer_3"}
    assert watch.loads == 1 and len(watch.shards) == 5


def test_a_new_file_adds_only_its_rows(job, watch):
    deceptray.ladder(job)
    more = planted.corpus(planted.design(12))[40:]
    more.write_csv(job["corpus.path"] / "0-first.csv")
    assert "results" not in deceptray.extract(job) and not (job["output"] / "results.parquet").exists()
    assert deceptray.ladder(job).results.filter(topic="all")["total"][0] == 48
    assert len(watch.shards) == 6 and stored_ids(job) == [*FRAME["id"], *more["id"]]


@pytest.mark.parametrize(
    "change", ["extract.pooling=last", "extract.layers=1", "model.dtype=bfloat16", "extract.max_tokens=400"]
)
def test_a_changed_setting_is_named_and_never_mixed_in(job, watch, change):
    deceptray.extract(job)
    with pytest.raises(InputError, match=rf"{change.partition('=')[0]} was .*overwrite=true"):
        deceptray.extract(job, change)
    deceptray.extract(job, change, "overwrite=true")
    assert len(set(watch.shards)) == 10 and stored_ids(job) == FRAME["id"].to_list()


def test_a_changed_text_is_named_and_only_its_shard_redone(job, watch):
    deceptray.extract(job)
    changed = FRAME.clone()
    changed[9, "text"] = "something else"
    changed.write_csv(job["corpus.path"] / "a.csv")
    with pytest.raises(InputError, match=r"a\.csv has changed"):
        deceptray.extract(job)
    deceptray.extract(job, overwrite=True)
    assert len(watch.shards) == 6 and stored_ids(job) == FRAME["id"].to_list()


def test_changed_weights_in_a_folder_are_noticed_and_a_moved_folder_is_not(job, model, tmp_path, watch):
    deceptray.extract(job)
    moved = {"model.name": shutil.copytree(model, tmp_path / "moved")}
    deceptray.extract(job, moved)
    assert watch.loads == 1
    tiny.save(tmp_path / "moved", seed=1)
    with pytest.raises(InputError, match=r"the model behind model\.name=.* has changed"):
        deceptray.extract(job, moved)


def test_a_new_commit_behind_a_hub_name_is_noticed(job, model, tmp_path, monkeypatch):
    """The hub is a cache folder here, which the real client resolves."""
    repository = tmp_path / "hub" / "models--some--model"
    for commit in "ab":
        shutil.copytree(model, repository / "snapshots" / (commit * 40))
    (repository / "refs").mkdir()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (repository / "refs" / "main").write_text("a" * 40)
    deceptray.extract(job, "model.name=some/model")
    (repository / "refs" / "main").write_text("b" * 40)
    with pytest.raises(InputError, match=f"has changed .model.revision={'a' * 40}"):
        deceptray.extract(job, "model.name=some/model")
    assert len(deceptray.extract(job, "model.name=some/model", f"model.revision={'a' * 40}").activations) == 40


def test_a_dry_run_counts_and_writes_nothing(job, watch):
    (plan,) = deceptray.ladder(job, dry_run=True).to_dicts()
    assert not job["output"].exists() and not watch.loads
    assert (plan["rows"], plan["shards"], plan["tokens"]) == (
        40,
        5,
        deceptray.extract(job).activations["n_tokens"].sum(),
    )
    assert plan["model_bytes"] == 4 * (384 * 32 + 2 * (2 * 32 * 32 + 2 * 32 * 16 + 3 * 32 * 48 + 2 * 32) + 32)
