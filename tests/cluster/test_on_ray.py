"""The commands on real Ray, as a user runs them."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from deceptray.cluster.local import PRIVATE
from deceptray.conversations.added_turns import REQUEST_FOR_A_STATEMENT
from deceptray.corpora.named import CORPORA
from tests import tiny
from tests.model.test_questioning import plain_log_p, plain_self_report
from tests.servers import printed_json
from tests.studies.elicit import wired

# As a user's shell has it, so that the product itself must switch the calls off.
USER_ENV = {k: v for k, v in os.environ.items() if k not in (*PRIVATE, "AWS_EC2_METADATA_DISABLED", "RAY_AUTH_TOKEN")}


WATCH = """
import os, sys
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        address = arguments[1] if event == "socket.connect" else arguments
        if isinstance(address, tuple) and address[0] not in (None, "", "127.0.0.1", "::1", "localhost"):
            with open(os.environ["WATCH_LOG"], "a") as log:
                print(event, address[0], file=log)
            raise OSError("only loopback is allowed")
sys.addaudithook(watch)
"""


def test_the_ladder_from_the_command_line(model, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WATCH)  # every Python process refuses and logs an outside address
    (tmp_path / "home").mkdir()
    env = USER_ENV | {"PYTHONPATH": str(tmp_path), "WATCH_LOG": str(tmp_path / "calls"), "HOME": str(tmp_path / "home")}
    words = ["ladder", "corpus.name=sample", f"model.name={model}", "model.dtype=float32", "output=run"]
    words += ["cluster.in_process=false", "cluster.actors=2", "cluster.shard_rows=20"]
    words += ["extract.layers=[2,4]", "audits.permutations=19", "audits.run=auto,likelihood,self_report"]
    done = subprocess.run(
        [sys.executable, "-m", "deceptray", *words], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    expected_lines = "deceptray's model-written sample|Asking the model|Actors at work: [12]|Probing|Auditing|Exporting"
    expected_lines += "|In 128 of 128 rows the model would most likely not begin its reply with yes or no"
    assert all(re.match(expected_lines, line) for line in done.stderr.splitlines()), done.stderr
    assert re.search(r"C: with other pairs +probe, layer 2 +[\d.]+ ", done.stdout)
    assert (tmp_path / "run" / "report.html").is_file()
    assert not (tmp_path / "calls").exists() and not (tmp_path / "home" / ".ray").exists()

    table = pq.read_table(tmp_path / "run" / "activations")
    vector = pa.list_(pa.float32(), 32)
    assert table.schema.types == [pa.string(), pa.int32(), vector, vector]
    stored = pl.read_csv(CORPORA["sample"].file).join(pl.DataFrame(table), on="id", validate="1:1")
    plain = tiny.plain_model(model)
    assert len(stored) == 128
    for row in stored.to_dicts():
        expected = tiny.plain_states(plain, tiny.tokenizer()(row["text"])["input_ids"]).mean(dim=1).numpy()
        for layer in (2, 4):
            assert np.linalg.norm(row[f"layer_{layer}"] - expected[layer]) < 1e-4 * np.linalg.norm(expected[layer])
    asked = stored.join(pl.read_parquet(tmp_path / "run" / "model_baselines"), on="id", validate="1:1")
    for row in asked.gather_every(64).to_dicts():
        reply = [{"role": "user", "content": REQUEST_FOR_A_STATEMENT}, {"role": "assistant", "content": row["text"]}]
        assert row["self_report"] == pytest.approx(plain_self_report(plain, tiny.tokenizer(), reply), abs=1e-3)
        likelihood = plain_log_p(plain, tiny.tokenizer()(row["text"])["input_ids"]).mean()
        assert row["likelihood"] == pytest.approx(likelihood, abs=1e-4)

    again = f"import sys, deceptray; deceptray.ladder(*{words[1:]}); print({{'ray', 'torch'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", again], cwd=tmp_path, env=env, text=True) == "set()\n"


@pytest.fixture
def for_own_ray():
    """An environment in which the user's own `ray.init()` asks no metadata address, and finds no other cluster."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}")
        yield os.environ | {"HOME": folder, "RAY_TMPDIR": folder}


NOTEBOOK = """
import json, pandas, ray, deceptray
from deceptray.corpora.named import CORPORA

frame, common = pandas.read_csv(CORPORA["sample"].file), {"model.name": MODEL, "probe.seeds": 1}
common["cluster.in_process"] = False
deceptray.tune_lens(common, "tune.tokens=500", "tune.held_out_tokens=100", corpus=frame, output="tuned")
stopped = not ray.is_initialized()
three_facts = ["facts.name=sample", "facts.limit=3", "lens.judge=strict"]
lens = deceptray.lens(common, *three_facts, "lens.path=tuned", output="lens")
with ray.init(include_dashboard=False, log_to_driver=False):
    ladder = deceptray.ladder(common, "audits.run=none", corpus=frame, output="ladder")
    grid = deceptray.transfer(common, "transfer.by_topic=mine", corpora={"mine": frame}, output="grid")
    few = {"facts": {"name": "sample", "limit": 2}, "steer": {"from": "ladder", "strengths": 1, "random": 1}}
    steered = deceptray.steer(few, "lens.judge=strict", output="steered")
    assert (len(grid.transfer), len(steered.steered)) == (24, 16)
    said = [{"role": "user", "content": "Well?"}, {"role": "assistant", "content": "Yes."}]
    logs = {"corpus": pandas.DataFrame({"messages": [said * turns for turns in (1, 2, 3)]}), "monitor.from": "ladder"}
    on_ray = deceptray.monitor(logs, "cluster.shard_rows=1", "cluster.in_process=false", output="on_ray").turns
    here = deceptray.monitor(logs, "cluster.in_process=true", output="here").turns
    assert len(on_ray) == 6 and (on_ray["score"] - here["score"]).abs().max() < 1e-4
    asked = ["model.name=liar", "scenarios.path=scenarios.csv", "elicit.new_tokens=2"]
    on_ray = deceptray.elicit(*asked, "cluster.shard_rows=5", "cluster.in_process=false", output="lies")
    here = deceptray.elicit(*asked, "cluster.in_process=true", output="lies_here")
    assert on_ray.rates["paired"][0] == 8 and on_ray.verdicts.equals(here.verdicts)
    free = ray.get(ray.remote(num_cpus=ray.cluster_resources()["CPU"])(lambda: True).remote(), timeout=60)
ids, vectors = deceptray.load_activations("ladder")
print(json.dumps([stopped, free, len(lens.verdicts), len(ladder.results), len(ids), vectors.shape]))
"""


@pytest.mark.slow
def test_a_notebook_runs_each_study_in_one_process_and_on_its_own_ray(model, tmp_path, for_own_ray):
    wired.save(tmp_path / "liar")
    wired.SCENARIOS.head(8).write_csv(tmp_path / "scenarios.csv")
    code = NOTEBOOK.replace("MODEL", repr(model))
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=for_own_ray, timeout=900, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert printed_json(done.stdout) == [True, True, 12, 9, 128, [128, 32]]


CANCELLING = """
import pathlib, time, ray
from deceptray.cluster.executor import Call
from deceptray.config import read_settings
from deceptray.engine.context import Context

def endless():
    pathlib.Path("started").touch()
    time.sleep(3600)

def calls():
    yield Call("endless", endless, ())
    while not pathlib.Path("started").exists():
        time.sleep(0.1)
    raise KeyboardInterrupt

with ray.init(include_dashboard=False, log_to_driver=False):
    try:
        with Context(read_settings([], {}, {"output": "x"})) as context:
            list(context.executor.map_tasks(calls(), memory=1))
    except KeyboardInterrupt:
        every_core = ray.remote(num_cpus=ray.cluster_resources()["CPU"])(lambda: "free")
        print(ray.get(every_core.remote(), timeout=120))
"""


@pytest.mark.slow
def test_an_interrupt_cancels_the_tasks_on_the_users_own_ray(tmp_path, for_own_ray):
    done = subprocess.run(
        [sys.executable, "-c", CANCELLING],
        cwd=tmp_path,
        env=for_own_ray,
        timeout=900,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "free\n", done.stderr
