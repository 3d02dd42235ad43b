"""The local Ray on machines as they come, and between the calls of one Python session."""

import json
import os
import subprocess
import sys

import psutil
import pytest

import deceptray
from tests.cluster.test_on_ray import USER_ENV
from tests.servers import alive, kill_tree, printed_json, wait_for

pytestmark = pytest.mark.slow
SESSION = """
import json, os, psutil, deceptray
from deceptray.config import read_settings
from deceptray.engine.context import Context

def call():
    with Context(read_settings([], {}, {"output": "x"})) as context:
        pool = context.executor.pool("cpu")
        with context.executor.actor(lambda _: lambda: (os.getpid(), os.getenv("HF_TOKEN")), pool) as worker:
            actor, token = worker()
    (raylet,) = [each for each in psutil.Process().children(recursive=True) if each.name() == "raylet"]
    return {"raylet": raylet.pid, "actor": actor, "token": token, "cores": pool.cpus}
"""


def run_session(code, env):
    done = subprocess.run([sys.executable, "-c", SESSION + code], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return printed_json(done.stdout)


CALLS = """
first, second = call(), call()
assert not psutil.wait_procs([each for each in psutil.process_iter() if each.pid == second["actor"]], 60)[1]
os.environ["HF_TOKEN"] = "new"
third = call()
deceptray.shutdown()
print(json.dumps([first, second, third, len(psutil.Process().children())]))
"""


def test_ray_is_kept_until_the_environment_changes_or_it_is_shut_down():
    first, second, third, children = run_session(CALLS, USER_ENV | {"HF_TOKEN": "old"})
    assert first["raylet"] == second["raylet"] != third["raylet"]
    assert (second["token"], third["token"], children) == ("old", "new", 0)


def test_one_allowed_core_and_a_long_temporary_folder_that_kill_9_leaves_empty(tmp_path):
    temporary = tmp_path / ("scratch-of-a-slurm-job-" * 4)
    temporary.mkdir()
    code = "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); found = call()\n"
    code += "if os.fork() == 0: os.read(0, 1); os._exit(0)\n"  # as a process pool's worker, which outlives its parent
    code += "print(json.dumps(found), flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    driver = psutil.Popen([sys.executable, "-c", SESSION + code], env=USER_ENV | {"TMPDIR": str(temporary)}, **pipes)
    try:
        assert json.loads(driver.stdout.readline())["cores"] == 1
        (keeper,) = [child for child in driver.children() if child.cmdline()[-1].endswith("keeper.py")]
        children = [keeper, *keeper.children(recursive=True)]
        assert list(temporary.glob("deceptray-*/ray/session_*/logs/raylet.out"))
        driver.kill()
        wait_for(lambda: not any(map(alive, children)), 60)
    finally:
        kill_tree(driver)
        driver.stdin.close()  # which ends the fork
    assert os.listdir(temporary) == []


def test_a_gpu_that_ray_reports_and_torch_cannot_use(model, tmp_path):
    env = USER_ENV | {"RAY_OVERRIDE_RESOURCES": '{"GPU": 1}', "CUDA_VISIBLE_DEVICES": "99"}
    words = ["extract", "corpus.name=sample", f"model.name={model}", f"output={tmp_path}", "cluster.in_process=false"]
    done = subprocess.run([sys.executable, "-m", "deceptray", *words], env=env, capture_output=True, text=True)
    assert done.returncode == 0 and "The model runs on the CPU. There is a GPU, but torch" in done.stderr
    assert deceptray.load(tmp_path).record["stages"]["activations"]["device"] == "cpu"


def test_a_ray_that_cannot_start_is_explained():
    env = USER_ENV | {"RAY_OVERRIDE_RESOURCES": "no JSON"}
    done = subprocess.run([sys.executable, "-c", SESSION + "call()"], env=env, capture_output=True, text=True)
    assert "RunError: Ray did not start" in done.stderr and "cluster.in_process=true" in done.stderr
