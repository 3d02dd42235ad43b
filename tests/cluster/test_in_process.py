"""`cluster.in_process=true`."""

import subprocess
import sys

import pytest

import deceptray

SCRIPT = """
import logging, sys, transformers
from huggingface_hub import utils

def state():
    levels = [logging.getLogger(name).level for name in ("", "transformers", "huggingface_hub")]
    return levels, transformers.logging.is_progress_bar_enabled(), utils.are_progress_bars_disabled()

before = state()
import deceptray
deceptray.ladder("corpus.name=sample", "probe.seeds=1", "audits.run=none", "cluster.in_process=true", *sys.argv[1:])
print("ray" in sys.modules, state() == before)
"""


@pytest.fixture(scope="module")
def finished(model, tmp_path_factory):
    words = [f"model.name={model}", f"output={tmp_path_factory.mktemp('run')}"]
    return subprocess.run([sys.executable, "-c", SCRIPT, *words], capture_output=True, text=True, check=True)


def test_ray_is_never_imported(finished):
    assert finished.stdout.split()[0] == "False"


def test_other_libraries_logging_is_as_it_was(finished):
    assert finished.stdout.split()[1] == "True"


def test_only_deceptrays_own_lines_are_printed(finished):
    own = ("deceptray's model-written sample", "Extracting", "Probing", "Exporting")
    assert [line for line in finished.stderr.splitlines() if not line.startswith(own)] == []


def test_an_error_in_a_task_reaches_the_caller_as_it_was_raised(settings, monkeypatch):
    monkeypatch.setattr("deceptray.probe.solver.fit", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        deceptray.ladder(settings, "corpus.name=sample")
