"""Scaling from zero under Ray's own autoscaler. Its nodes run on loopback, and their GPUs are only numbers."""

import subprocess
import sys

import polars as pl
import pytest

import deceptray
from tests import servers

pytestmark = pytest.mark.slow
GPU_NODES = {"gpu": ({"CPU": 1, "GPU": 1}, 3)}
CPU_NODES = {"cpu": ({"CPU": 2}, 1)}
DRIVER = """
import json, time, ray
from pathlib import Path
from deceptray import InputError
from deceptray.cluster.on_ray import RayExecutor
from deceptray.config import schema

def refusal(device, **settings):
    executor = RayExecutor(schema.Cluster(**settings))
    try:
        executor.pool(device)
    except InputError as error:
        return str(error)
    finally:
        executor.close()
"""
GROWING = """
def workers():
    return sum(node["Alive"] and "GPU" in node["Resources"] for node in ray.nodes())

def make_worker(pool):
    def worker(name, payload):
        time.sleep(1 if not_all_at_work() else 0.05)
        return ray.get_runtime_context().get_node_id()
    Path(FOLDER, f"actor-{ray.get_runtime_context().get_node_id()}").touch()
    return worker

def not_all_at_work():
    return len(list(Path(FOLDER).glob("actor-*"))) < 3

too_large = refusal("cuda", gpus_per_actor=2)
executor = RayExecutor(schema.Cluster())
pool = executor.pool("auto")
done = list(executor.map_shards(make_worker, [(str(number), None) for number in range(120)], pool))
ended = time.monotonic()
while workers() and time.monotonic() < ended + 90:  # still connected, as a run is while it probes
    time.sleep(0.5)
print(json.dumps([too_large, pool.device, sorted(int(name) for name, _ in done), len({n for _, n in done}), workers()]))
"""


def drive(code, env):
    done = subprocess.run([sys.executable, "-c", DRIVER + code], env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return servers.printed_json(done.stdout), done.stderr


def test_the_pool_grows_to_the_clusters_limit_and_gives_its_nodes_back(tmp_path):
    with servers.autoscaling(tmp_path, GPU_NODES | CPU_NODES) as env:
        (too_large, device, shards, nodes_used, nodes_left), said = drive(
            GROWING.replace("FOLDER", repr(str(tmp_path))), env
        )
    assert "cannot start a node with 2 GPUs" in too_large
    assert (device, shards, nodes_used, nodes_left) == ("cuda", list(range(120)), 3, 0)
    assert "waiting for the cluster to start one" in said and "Actors at work: 3." in said


def test_a_whole_run_from_zero_on_a_cluster_without_gpus(model, tmp_path):
    def ladder(output):
        words = ["ladder", "corpus.name=sample", f"model.name={model}", "probe.seeds=2", "audits.run=none", output]
        command = [sys.executable, "-m", "deceptray", *words]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)

    with servers.autoscaling(tmp_path, CPU_NODES) as env:
        local, shared = ladder(f"output={tmp_path}/lost"), ladder(f"output=file://{tmp_path}/run")
    assert local.returncode == 2 and "would scatter the shards" in local.stderr
    assert shared.returncode == 0 and "because the cluster cannot start a GPU worker" in shared.stderr, shared.stderr
    assert len(pl.read_parquet(tmp_path / "run" / "activations")) == 128 and len(
        deceptray.load(tmp_path / "run").results
    )


VERSION_1 = """
undecided = refusal("auto")
executor = RayExecutor(schema.Cluster())
pool = executor.pool("cuda")
print(json.dumps([undecided, pool.actors_most > 3, refusal("cuda", gpus_per_actor=2)]))
"""


def test_the_older_autoscaler_which_does_not_say_what_it_cannot_start(tmp_path):
    with servers.autoscaling(tmp_path, GPU_NODES, version=1) as env:
        (undecided, may_grow, too_large), _ = drive(VERSION_1, env)
    assert "Set model.device" in undecided and may_grow and "1 GPUs on the largest node" in too_large


NO_QUOTA = """
from deceptray import RunError
from deceptray.cluster import placement
placement.SECONDS_OF_FAILED_LAUNCHES = 3
try:
    RayExecutor(schema.Cluster()).pool("cuda")
except RunError as error:
    print(json.dumps(str(error)))
"""


@pytest.mark.parametrize("version", [1, 2])
def test_the_wait_ends_with_the_clouds_reason_when_it_grants_no_node(tmp_path, version):
    with servers.autoscaling(tmp_path, GPU_NODES, version, provider_class="tests.cluster.no_quota.Provider") as env:
        message, _ = drive(NO_QUOTA, env)
    assert "Your vCPU limit is 0" in message


MORE_THAN_THE_CPU_NODES_HOLD = """
from deceptray.cluster.executor import Call

def work(*_):
    time.sleep(1)
    return ray.get_runtime_context().get_node_id()

executor = RayExecutor(schema.Cluster())
shards = list(executor.map_shards(lambda pool: work, [(str(n), None) for n in range(30)], executor.pool("cpu")))
tasks = list(executor.map_tasks([Call(str(n), work, ()) for n in range(16)], memory=1))
ever_started = sum("GPU" in node["Resources"] for node in ray.nodes())
print(json.dumps([len(shards), len(tasks), len({node for _, node in shards + tasks}), ever_started]))
"""


@pytest.mark.parametrize(("mark", "nodes"), [({"no_gpu": 1}, 2), ({}, 1)])
def test_work_on_cpus_starts_no_gpu_node(tmp_path, mark, nodes):
    with servers.autoscaling(tmp_path, {"gpu": ({"CPU": 2, "GPU": 1}, 2), "cpu": ({"CPU": 1} | mark, nodes)}) as env:
        assert drive(MORE_THAN_THE_CPU_NODES_HOLD, env)[0] == [30, 16, nodes, 0]
