"""The faults that need no cluster to show."""

import errno
import json
from pathlib import Path

import pytest

import deceptray
from deceptray import InputError, RunError
from tests.engine.corpus import FRAME, stored_ids
from tests.watching import interrupt_after


def test_a_truncated_or_deleted_file_is_made_again(job, watch):
    first = deceptray.ladder(job).results
    shards = sorted((job["output"] / "activations").iterdir())
    shards[0].unlink()
    for file in (shards[1], job["output"] / "results.parquet"):
        file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(RunError, match="2 of 5 shards"):
        deceptray.load_activations(job["output"])
    assert deceptray.ladder(job).results.equals(first)
    assert watch.shards[5:] == [shard.stem for shard in shards[:2]]


def test_a_flipped_byte_is_caught_by_the_checksum(job):
    deceptray.extract(job)
    shard = next((job["output"] / "activations").iterdir())
    data = bytearray(shard.read_bytes())
    data[len(data) // 3] ^= 1
    shard.write_bytes(data)
    with pytest.raises(RunError, match=shard.name):
        deceptray.ladder(job)


def test_an_interrupted_stage_is_never_read_as_whole_and_resumes(job, watch):
    watch.before_shard = interrupt_after(2)
    with pytest.raises(KeyboardInterrupt):
        deceptray.ladder(job)
    assert not watch.tasks
    with pytest.raises(RunError, match="incomplete"):
        deceptray.load(job["output"])["activations"]
    with pytest.raises(InputError, match="no finished"):
        deceptray.report(job["output"])
    deceptray.ladder(job)
    assert len(watch.shards) == 5 and stored_ids(job) == FRAME["id"].to_list()


def test_a_full_disk_leaves_no_partial_file(job, watch, monkeypatch):
    real = Path.write_bytes

    def filling(path, data):
        if len(watch.shards) == 2:
            real(path, data[:10])
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, data)

    with monkeypatch.context() as patch, pytest.raises(RunError, match=r"No space left.*run the same command again"):
        patch.setattr(Path, "write_bytes", filling)
        deceptray.extract(job)
    assert len(list((job["output"] / "activations").iterdir())) == 2
    deceptray.extract(job)
    assert len(watch.shards) == 5 and stored_ids(job) == FRAME["id"].to_list()


@pytest.mark.parametrize("same", [True, False])
def test_a_second_run_that_begins_midway(job, watch, same):
    other = () if same else ("extract.pooling=last", "overwrite=true")

    def begin_another(_):
        if len(watch.shards) == 2:
            watch.before_shard = lambda _: None
            deceptray.ladder(job, *other)

    watch.before_shard = begin_another
    if same:
        deceptray.ladder(job)
    else:
        with pytest.raises(RunError, match="Another run"):
            deceptray.ladder(job)
    record = json.loads((job["output"] / "run.json").read_text())
    assert record["settings"]["extract"]["pooling"] == ("mean" if same else "last")
    assert stored_ids(job) == FRAME["id"].to_list() and len(deceptray.load(job["output"]).results) == 9
