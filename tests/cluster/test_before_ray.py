"""Work that is too small to repay Ray's start."""

import json
import subprocess
import sys

import pytest
import torch

import deceptray
from deceptray import RunError
from deceptray.cluster import before_ray, local
from deceptray.cluster.executor import Call
from deceptray.cluster.on_ray import RayExecutor
from deceptray.config import schema

PROBING = """
import json, sys, numpy, psutil, polars, deceptray
from deceptray.cluster import before_ray

rng = numpy.random.default_rng(0)
rows = polars.DataFrame({"label": ["lie", "truth"] * 200, "speaker": numpy.arange(400) // 4})
vectors = rng.normal(size=(400, 300)) + 0.2 * (numpy.arange(400) % 2)[:, None]

def probe():  # without any cluster setting, cross_validate never leaves this process
    results = deceptray.cross_validate(vectors, rows, "cluster.retries=1", kind="logistic,lda", seeds=8)
    return results.write_json(), "ray" in sys.modules, bool(psutil.Process().children())

before_ray.SECONDS_WORTH_A_START = 1e9
here = probe()
"""
THEN_ON_RAY = """
from deceptray.cluster import local
local.LocalRay.is_starting = lambda _: False
before_ray.SECONDS_WORTH_A_START = 0
print(json.dumps([here, probe()]))
"""


def test_cheap_probing_starts_no_ray():
    assert subprocess.check_output([sys.executable, "-c", PROBING + "print(here[1:])"], text=True) == "(False, False)\n"


@pytest.mark.slow
def test_probing_that_moves_to_ray_midway_gives_identical_numbers():
    here, moved = json.loads(subprocess.check_output([sys.executable, "-c", PROBING + THEN_ON_RAY]))
    assert here[0] == moved[0] and here[1:] == [False, False] and moved[1:] == [True, True]


def test_a_task_that_fails_here_stops_the_run_as_it_would_on_ray():
    with pytest.raises(RunError, match=r"A probing task failed \(ZeroDivisionError"):
        list(RayExecutor(schema.Cluster()).map_tasks([Call("task", divmod, (1, 0))], memory=1))


class RayWanted(Exception):
    pass


@pytest.fixture
def small(settings, monkeypatch):
    """Settings that leave the choice to deceptray. Any move to start or join a Ray raises."""

    def refuse(*_):
        raise RayWanted

    monkeypatch.setattr(local, "kept_ray", refuse)
    monkeypatch.setattr(RayExecutor, "_ray", property(refuse))
    del settings["cluster.in_process"]
    return settings


def test_small_studies_start_no_ray_and_leave_torch_as_it_was(small, tmp_path, monkeypatch):
    monkeypatch.setattr(before_ray, "SECONDS_WORTH_A_START", float("inf"))
    threads = torch.get_num_threads()
    monkeypatch.setattr("joblib.cpu_count", lambda: threads + 1)
    assert deceptray.ladder(small, "corpus.name=sample").results["total"].max() == 128
    few_tokens = ("tune.tokens=500", "tune.held_out_tokens=100")
    with torch.no_grad():
        tuned = deceptray.tune_lens(small, "corpus.name=sample", *few_tokens, output=tmp_path / "tuned")
        assert not torch.is_grad_enabled()
    assert (tuned.held_out_kl["tuned_lens"] != tuned.held_out_kl["logit_lens"]).any()
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("asked", ["cluster.in_process=false", "cluster.address=127.0.0.1:1", "cluster.actors=2"])
def test_small_work_goes_to_the_ray_that_is_asked_for(small, asked):
    with pytest.raises(RayWanted):
        deceptray.extract(small, "corpus.name=sample", asked)


@pytest.mark.parametrize("variable", ["RAY_JOB_CONFIG_JSON_ENV_VAR", "RAY_ADDRESS"])
def test_small_work_in_a_job_or_beside_a_cluster_goes_to_ray(small, variable, monkeypatch):
    monkeypatch.setenv(variable, "127.0.0.1:1")
    with pytest.raises(RayWanted):
        deceptray.extract(small, "corpus.name=sample")


@pytest.mark.parametrize("limit", ["MOST_FLOP_PER_CORE", "MOST_ROWS"])
def test_larger_work_goes_to_ray(small, limit, monkeypatch):
    monkeypatch.setattr(before_ray, limit, 100)
    with pytest.raises(RayWanted):
        deceptray.extract(small, "corpus.name=sample", "model.device=cpu")


def test_the_demo_goes_to_ray(small, model, tmp_path):
    with pytest.raises(RayWanted):
        deceptray.demo(f"model.name={model}", output=tmp_path)


def test_a_precision_that_the_user_has_lowered_does_not_reach_the_shards(small):
    with torch.autocast("cpu"), pytest.raises(RayWanted):
        deceptray.extract(small, "corpus.name=sample")
    torch.backends.mkldnn.matmul.fp32_precision = "bf16"
    try:
        with pytest.raises(RayWanted):
            deceptray.extract(small, "corpus.name=sample")
    finally:
        torch.backends.mkldnn.matmul.fp32_precision = "none"


def test_a_model_that_fails_here_stops_the_run_as_it_would_on_ray(small, monkeypatch):
    monkeypatch.setattr("deceptray.model.model.Model.activations", lambda *_, **__: 1 / 0)
    with pytest.raises(RunError, match=r"The model failed \(ZeroDivisionError"):
        deceptray.extract(small, "corpus.name=sample")


BOTH_WAYS = """
import sys, deceptray

for where in ("auto", "false"):
    words = ["corpus.name=sample", f"model.name={sys.argv[1]}", "cluster.shard_rows=50", f"cluster.in_process={where}"]
    deceptray.extract(*words, "model.device=cpu", output=f"{sys.argv[2]}/{where}")
    print("ray.data" in sys.modules)
"""


@pytest.mark.slow
def test_shards_from_this_process_and_from_ray_data_are_the_same_files(model, tmp_path):
    used_ray = subprocess.check_output([sys.executable, "-c", BOTH_WAYS, model, tmp_path], text=True)
    here, on_ray = (
        {file.name: file.read_bytes() for file in (tmp_path / where / "activations").iterdir()}
        for where in ("auto", "false")
    )
    assert used_ray.split() == ["False", "True"] and len(here) == 3 and here == on_ray
