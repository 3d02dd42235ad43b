"""`ray job submit` to two nodes on loopback, writing to an S3 server."""

import json
import shutil
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from tests import servers
from tests.cluster.test_faults import corpus  # noqa: F401
from tests.servers import actors_under, wait_for

pytestmark = pytest.mark.slow


class Site:
    def __init__(self, s3, address, env, add_worker):
        self.s3, self.address, self.env, self.add_worker = s3, address, env, add_worker
        self.worker = add_worker()

    def submit(self, job, *words):
        command = [servers.BIN / "ray", "job", "submit", "--address", self.address, "--working-dir", ".", "--"]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "env": self.env}
        return subprocess.Popen([*command, "python", f"jobs/{job}.py", *words], **options)

    def table(self, pattern):
        return pl.concat(
            pl.read_parquet(self.s3.fs.cat_file(name)) for name in sorted(self.s3.fs.glob(f"bucket/{pattern}"))
        )


def log_of(process, succeeds=True):
    try:
        log, _ = process.communicate(timeout=900)
    finally:
        process.kill()
    assert (process.returncode == 0) == succeeds, log
    return log


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with (
        servers.S3(tmp_path_factory.mktemp("s3")) as s3,
        servers.two_nodes(tmp_path_factory.mktemp("ray"), s3.env) as cluster,
    ):
        yield Site(s3, *cluster)


def test_a_job_survives_losing_a_node_and_equals_local_mode(site, model, corpus, tmp_path):  # noqa: F811
    path = shutil.copy(corpus, tmp_path)
    words = ["configs/deri.yaml", "corpus.name=null", f"corpus.path={path}", f"model.name={model}"]
    words += ["cluster.shard_rows=16", "probe.seeds=2", "audits.run=tfidf"]
    locally = [sys.executable, "-m", "deceptray", "ladder", *words, f"output={tmp_path}/local"]
    subprocess.run(locally, check=True)  # which is small enough to run the model in its own process

    def shards():
        return {
            name: info["LastModified"]
            for name, info in site.s3.fs.glob("bucket/ladder/activations/*", detail=True).items()
        }

    job = site.submit("ladder", *words, "output=s3://bucket/ladder")
    wait_for(lambda: (len(shards()) >= 5 and actors_under(site.worker)) or job.poll() is not None, 300)
    (tmp_path / corpus.name).unlink()  # no worker can read the corpus, since nobody can
    servers.kill_tree(site.worker)
    before = shards()
    try:
        log = log_of(job)
    finally:
        site.worker = site.add_worker()
    assert 0 < len(before) < 200 and before.items() <= shards().items()
    assert "Extracting: 3,200/3,200 texts" in log and "\r" not in log and "━" not in log
    stored, local = site.table("ladder/activations/*"), pl.read_parquet(tmp_path / "local" / "activations")
    assert stored["id"].equals(local["id"])
    np.testing.assert_allclose(stored["layer_2"].to_numpy(), local["layer_2"].to_numpy(), atol=1e-4)
    results = site.table("ladder/results.parquet"), pl.read_parquet(tmp_path / "local" / "results.parquet")
    assert results[0]["correct"].equals(results[1]["correct"])
    assert servers.SECRET not in log + "".join(
        site.s3.fs.cat_file(f"bucket/ladder/{name}").decode() for name in ("run.json", "report.html")
    )


def test_the_other_jobs(site, model, judge_model):
    common = [f"model.name={model}", "corpus.name=sample"]
    log_of(site.submit("extract", *common, "output=s3://bucket/extract"))
    assert len(site.table("extract/activations/*")) == 128
    log_of(site.submit("tune_lens", *common, "tune.tokens=2000", "output=s3://bucket/tuned"))
    lens = ["facts.name=sample", "lens.path=s3://bucket/tuned", f"lens.judge_model={judge_model}"]
    log_of(site.submit("lens", *common, *lens, "output=s3://bucket/lens"))
    assert len(site.table("lens/judge/*")) > 0
    assert len(site.table("lens/lens/*")) == 640
    assert json.loads(site.s3.fs.cat_file("bucket/lens/run.json"))["stages"]["lens"]["depends"]["lens.path"]
    site.s3.fs.rm_file("bucket/lens/report.html")
    log_of(site.submit("report", "s3://bucket/lens"))
    assert site.s3.fs.exists("bucket/lens/report.html")


def test_an_output_that_would_be_lost_fails_the_job(site, model, tmp_path):
    common = [f"model.name={model}", "corpus.name=sample"]
    assert "is relative" in log_of(site.submit("extract", *common, "output=runs/lost"), succeeds=False)
    assert "scatter" in log_of(site.submit("extract", *common, f"output={tmp_path}/run"), succeeds=False)
