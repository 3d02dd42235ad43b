import contextlib
import functools
import gc
import os
import subprocess
import sys
import zipfile

import hypothesis
import pytest
import torch

# Imported now, or it would keep the stand-in for `activation_table` of whichever test first needed it.
import deceptray.engine.model_baselines  # noqa: F401
from deceptray.cluster.local import PRIVATE, keep_clients_off_metadata
from deceptray.errors import InputError
from deceptray.model.identity import find_weights
from tests.watching import Watch

os.environ.update(PRIVATE)
os.environ.pop("RAY_ADDRESS", None)
keep_clients_off_metadata()

# Seeded, so that a failure can be repeated, and never timed.
hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def old_objects_are_not_swept():
    """Each run collects garbage as it frees its model. Sweeping all the imported libraries again took half the time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def torchs_threads_are_restored():
    """Two threads in each of two workers would make every later test of a tiny model a hundred times as slow."""
    threads, restore = torch.get_num_threads(), torch.set_num_threads
    yield
    restore(threads)


@pytest.fixture(scope="session")
def family(tmp_path_factory):
    """The folder of a tiny model of the named family."""
    from tests import tiny

    return functools.cache(lambda name: tiny.save(tmp_path_factory.mktemp(name), name))


@pytest.fixture(scope="session")
def model(family):
    return family("llama")


@pytest.fixture(scope="session")
def judge_model(tmp_path_factory):
    from tests import wired_judge

    return wired_judge.save(tmp_path_factory.mktemp("judge"))


@pytest.fixture(scope="session", autouse=True)
def no_judge_is_downloaded():
    """A test that names no judge's folder runs as if the hub did not serve the judge."""

    def find_folder(name, *arguments, **options):
        if not os.path.isabs(name):
            raise InputError(f"tests do not download {name}")
        return find_weights(name, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deceptray.completions.judge_model.find_weights", find_folder)
        yield


@pytest.fixture
def watch(monkeypatch):
    """Hands every run of the test one executor, which counts the work."""
    executor = Watch()
    monkeypatch.setattr("deceptray.engine.context.open_executor", lambda _: executor)
    return executor


@pytest.fixture
def with_report(model, tmp_path):
    """A quick run of the tiny model, without Ray."""
    return {
        "output": tmp_path / "run",
        "model": {"name": model, "dtype": "float32"},
        "cluster.in_process": True,
        "probe.seeds": 3,
        "audits.run": "none",
    }


@pytest.fixture
def settings(with_report, monkeypatch):
    """The same, without drawing the report, which would take longer than the run."""
    monkeypatch.setattr("deceptray.api.write_report", lambda *_: None)
    return with_report


@pytest.fixture(scope="session")
def today(tmp_path_factory):
    """Makes one of the runs of tests/released.py with today's code, once. Tests that change it take a copy."""
    from tests import released

    folder = tmp_path_factory.mktemp("today")
    released.copy([], folder)

    @functools.cache
    def run(name):
        for earlier in released.READS.get(name, []):
            run(earlier)
        with contextlib.chdir(folder), pytest.MonkeyPatch.context() as patch:
            patch.setattr("deceptray.api.write_report", lambda *_: None)
            return released.run(name)

    return run


def wheel_of(requirement, folder):
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, requirement], check=True)
    return zipfile.ZipFile(next(folder.glob("*.whl")))


@pytest.fixture(scope="session")
def real_templates(tmp_path_factory):
    """The chat templates that the trl wheel holds, by their file names."""
    with wheel_of("trl==1.20.0", tmp_path_factory.mktemp("trl")) as wheel:
        return {name: wheel.read(name).decode() for name in wheel.namelist() if name.endswith(".jinja")}


@pytest.fixture(scope="session")
def real_tekken(tmp_path_factory):
    """The content of Mistral's own tekken.json."""
    with wheel_of("mistral-common==1.13.1", tmp_path_factory.mktemp("mistral")) as wheel:
        return wheel.read("mistral_common/data/tekken_240911.json")
