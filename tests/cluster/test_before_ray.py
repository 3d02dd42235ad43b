"""Probing that costs less than starting Ray."""

import json
import subprocess
import sys

import pytest

from deceptray import RunError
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
