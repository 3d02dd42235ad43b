"""When results are kept, and when they are made again."""

import numpy as np
import polars as pl
import pytest

import deceptray
from deceptray.engine import description
from tests.engine.corpus import FRAME
from tests.watching import interrupt_after


def test_old_results_never_stand_under_new_settings(job, watch):
    first = deceptray.ladder(job).results
    next((job["output"] / "activations").iterdir()).unlink()
    watch.before_shard = interrupt_after(0)
    with pytest.raises(KeyboardInterrupt):
        deceptray.ladder(job, "probe.C=10")
    run = deceptray.load(job["output"])
    assert run.record["settings"]["probe"]["C"] == 0.05 and run.results.equals(first)


def test_corrected_labels_are_probed_anew_without_the_model(job, watch):
    first = deceptray.ladder(job).predictions.filter(condition="A").sort("seed", "id")
    FRAME.with_columns(pl.col("label").replace({"lie": "truth", "truth": "lie"})).write_csv(
        job["corpus.path"] / "a.csv"
    )
    second = deceptray.ladder(job).predictions.filter(condition="A").sort("seed", "id")
    np.testing.assert_allclose(second["score"], -first["score"], atol=1e-3)
    assert watch.loads == 1


def test_probing_resumes(job, watch, tmp_path):
    whole = deceptray.ladder(job, "probe.seeds=21", output=tmp_path / "whole").results
    tasks, watch.before_task = watch.tasks, interrupt_after(2)
    with pytest.raises(KeyboardInterrupt):
        deceptray.ladder(job, "probe.seeds=21")
    assert deceptray.ladder(job, "probe.seeds=21").results.equals(whole) and watch.tasks == 2 * tasks


def test_a_damaged_checkpoint_is_computed_again(job, watch, tmp_path):
    whole = deceptray.ladder(job, output=tmp_path / "whole").results
    watch.before_task = interrupt_after(1)
    with pytest.raises(KeyboardInterrupt):
        deceptray.ladder(job)
    (checkpoint,) = (job["output"] / "checkpoints").iterdir()
    checkpoint.write_bytes(checkpoint.read_bytes()[:-9])
    assert deceptray.ladder(job).results.equals(whole)


def test_results_are_redone_and_shards_kept_when_the_code_changes(job, watch, monkeypatch):
    deceptray.ladder(job)
    tasks = watch.tasks
    monkeypatch.setattr(description, "code_fingerprint", lambda: "a later release")
    deceptray.ladder(job)
    assert watch.tasks == 2 * tasks and watch.loads == 1


def test_the_fingerprint_follows_the_source(tmp_path, monkeypatch):
    monkeypatch.setattr(description, "PACKAGE_FOLDER", tmp_path)
    found = set()
    for source in ("LEVEL = 0.05", "LEVEL = 0.01"):
        (tmp_path / "stats.py").write_text(source)
        found.add(description.code_fingerprint.__wrapped__())
    assert len(found) == 2
