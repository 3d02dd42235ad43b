"""Real processes are killed and a real store goes away. Every row must end up stored once."""

import contextlib
import os
import signal
import subprocess
import sys

import numpy as np
import polars as pl
import psutil
import pytest

import deceptray
from tests import planted, servers
from tests.servers import actors_under, alive, wait_for

pytestmark = pytest.mark.slow
SHARDS = 100


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Long enough that a fault lands midway."""
    path = tmp_path_factory.mktemp("corpus") / "texts.csv"
    planted.corpus(planted.design(800)).with_columns(pl.concat_str([pl.col("text")] * 12, separator=" ")).write_csv(
        path
    )
    return path


class Job:
    def __init__(self, folder, model, corpus):
        self.folder, self.corpus, self.started = folder, corpus, []
        self.words = [f"model.name={model}", "model.dtype=float32", f"corpus.path={corpus}", "cluster.shard_rows=32"]
        self.words.append("cluster.in_process=false")

    def start(self, *words, command="extract", env=None):
        arguments = [sys.executable, "-m", "deceptray", command, *self.words, f"output={self.folder}", *words]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
        self.started.append(psutil.Popen(arguments, env=os.environ | (env or {}), **options))
        return self.started[-1]

    def shards(self):
        return {file.name: file.stat().st_mtime_ns for file in (self.folder / "activations").glob("*.parquet")}

    def midway(self, process):
        wait_for(lambda: len(self.shards()) >= 5 or process.poll() is not None)
        assert process.poll() is None, process.stdout.read()

    def assert_whole(self, finished_before):
        stored = pl.read_parquet(self.folder / "activations" / "*.parquet")
        assert (
            stored["id"].sort().equals(pl.read_csv(self.corpus)["id"])
            and np.isfinite(stored["layer_2"].to_numpy()).all()
        )
        assert 0 < len(finished_before) < SHARDS and finished_before.items() <= self.shards().items()


@pytest.fixture
def job(tmp_path, model, corpus):
    job = Job(tmp_path / "run", model, corpus)
    yield job
    for process in job.started:
        servers.kill_tree(process)


def finish(process, code=0):
    output, _ = process.communicate(timeout=900)
    assert process.returncode == code and "Traceback" not in output, output
    return output


@pytest.mark.parametrize("how", ["killed", "ctrl-c"])
def test_the_driver_is_stopped_and_leaves_no_process(job, how):
    job.midway(driver := job.start())
    children = driver.children(recursive=True)
    if how == "killed":
        driver.kill()
    else:
        os.killpg(driver.pid, signal.SIGINT)  # a terminal signals the whole group, which this test made
        assert "run the same command again" in finish(driver, 130)
    wait_for(lambda: not any(map(alive, children)), 90)
    before = job.shards()
    finish(job.start())
    job.assert_whole(before)


def test_a_replacement_is_killed_and_the_old_vectors_stay(job):
    finish(job.start("cluster.in_process=true"))
    before, (_, old) = job.shards(), deceptray.load_activations(job.folder)
    replacing = ("extract.pooling=last", "overwrite=true", "cluster.in_process=true")
    driver = job.start(*replacing)
    wait_for(lambda: len(list(job.folder.glob(".unfinished/activations/*.parquet"))) >= 5 or driver.poll() is not None)
    driver.kill()
    driver.wait()
    assert job.shards() == before and np.array_equal(deceptray.load_activations(job.folder)[1], old)
    waiting = {file.name: file.stat().st_mtime_ns for file in job.folder.glob(".unfinished/activations/*.parquet")}
    finish(job.start(*replacing))
    job.assert_whole(waiting)
    assert not np.allclose(deceptray.load_activations(job.folder)[1], old)


def test_a_killed_actor_is_replaced(job):
    job.midway(driver := job.start())
    (actor,) = actors_under(driver)
    actor.kill()
    before = job.shards()
    finish(driver)
    job.assert_whole(before)


def test_an_actor_that_always_dies_stops_the_run(job):
    job.midway(driver := job.start())
    killed = set()

    def kill_each():
        for actor in actors_under(driver):
            with contextlib.suppress(psutil.Error):
                actor.kill()
                killed.add(actor.pid)
        return driver.poll() is not None

    wait_for(kill_each)
    assert "cluster.retries=2" in finish(driver, 1) and 1 < len(killed) <= 6
    before = job.shards()
    finish(job.start())
    job.assert_whole(before)


def test_two_runs_write_to_one_output(job):
    quick = ("probe.seeds=2", "audits.run=none")
    job.midway(first := job.start(*quick, command="ladder"))
    before, second = job.shards(), job.start(*quick, command="ladder")
    assert finish(first).split("Condition")[-1] == finish(second).split("Condition")[-1]
    job.assert_whole(before)
    assert deceptray.load(job.folder).results["total"].max() == 3200


def test_the_store_goes_away_and_comes_back(job, tmp_path):
    with servers.S3(tmp_path) as s3:
        with servers.Gate(s3.ports[0]) as gate:
            s3.fs.put_file(job.corpus, "bucket/texts.csv")
            env = s3.env | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{gate.port}", "AWS_MAX_ATTEMPTS": "1"}
            words = ("output=s3://bucket/run", "corpus.path=s3://bucket/texts.csv")

            def shards():
                return {
                    name: info["LastModified"]
                    for name, info in s3.fs.glob("bucket/run/activations/*", detail=True).items()
                }

            driver = job.start(*words, env=env)
            wait_for(lambda: len(shards()) >= 5 or driver.poll() is not None)
            gate.is_open = False
            output = finish(driver, 1)
            assert "mend the storage and run the same command again" in output
            before, gate.is_open = shards(), True
            output += finish(job.start(*words, env=env))
        assert 0 < len(before) < SHARDS and before.items() <= shards().items()
        ids = pl.concat(pl.read_parquet(s3.fs.cat_file(name))["id"] for name in shards())
        assert ids.sort().equals(pl.read_csv(job.corpus)["id"])
        assert servers.SECRET not in output + s3.fs.cat_file("bucket/run/run.json").decode()
