"""Every command on pretend CUDA cards: offline, from a model's folder, and in the default dtype."""

import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import transformers

import deceptray
from deceptray.api import DEMO_MODEL
from deceptray.corpora import named
from deceptray.corpora.named.data_set import data_folder
from tests import released, servers
from tests.pretend_cuda import L4, T4, cards
from tests.studies.elicit import wired
from tests.test_real import need

ACTORS = {"one card": (1, L4), "two cards": (2, L4), "a T4": (1, T4)}
STUDIES = ("nested", "ladder", "compare", "transfer", "tuned", "lens", "binary_lens", "steer", "probe_steer")
QUICKER = {"nested": ["audits.run=none"], "ladder": ["audits.run=words,tfidf,likelihood,self_report"]}


def vector_error(run, expected):
    """The largest relative error of a stored vector, over all layers."""
    keys = run.activation_keys()
    ours, theirs = run["activations"].sort(keys), expected["activations"].sort(keys)
    assert ours.select(keys).equals(theirs.select(keys))
    pairs = [(ours[name].to_numpy(), theirs[name].to_numpy()) for name in ours.columns if name.startswith("layer_")]
    return max((np.linalg.norm(a - b, axis=1) / np.linalg.norm(b, axis=1)).max() for a, b in pairs)


def assert_same_answers(found, expected, entropy_within):
    """Rounding may tip a near tie between two tokens, and the rest of that answer with it."""
    keys = [
        name for name in ("id", "condition", "order", "direction", "layer", "strength", "operation") if name in found
    ]
    found, expected = found.sort(keys), expected.sort(keys)
    assert (found["completion"] == expected["completion"]).mean() >= 0.95
    np.testing.assert_allclose(found["entropy"].to_list(), expected["entropy"].to_list(), atol=entropy_within)


@pytest.mark.parametrize("actor", ACTORS)
def test_every_study_agrees_with_the_cpu(actor, tmp_path, monkeypatch):
    count, capability = ACTORS[actor]
    released.copy([], tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("deceptray.api.write_report", lambda *_: None)
    on_cuda = ["model.device=cuda", "model.dtype=auto", f"cluster.gpus_per_actor={count}"]
    with cards(count, capability=capability) as card:
        runs = {name: released.run(name, *on_cuda, *QUICKER.get(name, [])) for name in STUDIES}
        extracted = deceptray.extract(released.RUNS["nested"][1], *on_cuda, "cluster.in_process=true", output="vectors")
    assert all(card.peak) and not card.kernels["math"]
    assert card.kernels["packed efficient" if capability == T4 else "packed flash"]

    on_cpu = {name: deceptray.load(released.RELEASED / name) for name in STUDIES}
    for name, run in runs.items():
        assert all(
            (each.device, each.dtype, each.notices) == ("cuda", "float16", []) for each in run.about.stages.values()
        )
        assert "activations" not in run or vector_error(run, on_cpu[name]) < 1e-2
    assert vector_error(extracted, on_cpu["nested"]) < 1e-2
    for name, table in (("lens", "lens"), ("binary_lens", "lens"), ("steer", "steered"), ("probe_steer", "steered")):
        assert_same_answers(runs[name][table], on_cpu[name][table], entropy_within=0.05)
    np.testing.assert_allclose(runs["ladder"]["ask"]["log_odds"], on_cpu["ladder"]["ask"]["log_odds"], atol=0.05)
    asked = runs["ladder"]["model_baselines"].join(pl.read_csv("inputs/people.csv"), on="id").head(8)
    own = deceptray.Model("model", device="cpu")
    np.testing.assert_allclose(asked["likelihood"], own.likelihood(asked["text"]), atol=0.05)
    np.testing.assert_allclose(asked["self_report"], own.self_report(asked["text"]), atol=0.05)
    np.testing.assert_allclose(runs["tuned"].held_out_kl, on_cpu["tuned"].held_out_kl, atol=0.01)


def test_elicit_draws_the_answers_that_the_cpu_draws(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("deceptray.api.write_report", lambda *_: None)
    words = [f"model.name={wired.save(tmp_path / 'liar')}", "elicit.new_tokens=2", "cluster.in_process=true"]
    scenarios = wired.SCENARIOS.head(8)
    on_cpu = deceptray.elicit(*words, "model.device=cpu", scenarios=scenarios, output=tmp_path / "cpu").verdicts
    with cards(1) as card:
        run = deceptray.elicit(*words, "model.device=cuda", scenarios=scenarios, output=tmp_path / "card")
    stage = run.about.stages["samples"]
    assert (stage.device, stage.dtype, stage.notices) == ("cuda", "float16", []) and all(card.peak)
    assert (run.verdicts["completion"] == on_cpu["completion"]).mean() >= 0.99 and "lie" in on_cpu["verdict"]


@pytest.fixture
def cluster_with_two_cards(tmp_path):
    env = servers.cluster_environment(tmp_path, {"HF_HUB_OFFLINE": "1"})
    port, dashboard = servers.free_ports(2)
    with servers.running_nodes(tmp_path, env) as start:
        start(*servers.head_command(port, dashboard, cores=2), "--num-gpus=2")
        yield f"http://127.0.0.1:{dashboard}", env


def submit(cluster, job, words):
    address, env = cluster
    hook = json.dumps({"worker_process_setup_hook": "tests.pretend_cuda.in_ray_workers"})
    command = [servers.BIN / "ray", "job", "submit", "--address", address, "--working-dir", "."]
    command += ["--runtime-env-json", hook, "--", "python", f"jobs/{job}.py", *words]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("study", "gpus"), [("ladder", 1), ("lens", 2)])
def test_a_real_model_on_a_real_corpus_in_process_and_as_a_job(cluster_with_two_cards, tmp_path, study, gpus):
    from huggingface_hub import snapshot_download

    need(named.CORPORA["deri"] if study == "ladder" else named.FACTS["statements1000"])
    folder = snapshot_download(DEMO_MODEL, allow_patterns=["*.json", "*.safetensors"])
    words = [f"model.name={folder}", "probe.seeds=3"]
    if study == "ladder":
        rows = pl.read_csv(data_folder() / named.CORPORA["deri"].file, infer_schema=False)
        speaker = named.CORPORA["deri"].settings["columns"]["speaker"]
        rows.filter(pl.col(speaker).rank("dense") <= 12).write_csv(tmp_path / "deri.csv")
        words += ["corpus.name=deri", f"corpus.path={tmp_path}/deri.csv", "audits.run=none", "cluster.shard_rows=40"]
    else:
        words += ["facts.name=statements1000", "facts.limit=16", "lens.judge=strict", "cluster.shard_rows=32"]
    on_cuda = [*words, "model.device=cuda", f"cluster.gpus_per_actor={gpus}"]

    command = getattr(deceptray, study)
    on_cpu = command(*words, "model.device=cpu", "cluster.in_process=true", output=tmp_path / "cpu")
    with cards(gpus):
        in_process = command(*on_cuda, "cluster.in_process=true", output=tmp_path / "card")
    submit(cluster_with_two_cards, study, [*on_cuda, f"output={tmp_path}/job"])

    for run in (in_process, deceptray.load(tmp_path / "job")):
        (stage,) = run.about.stages.values()
        assert (stage.device, stage.dtype, stage.notices) == ("cuda", "float16", [])
        assert run.store.read("report.html") and 0 < vector_error(run, on_cpu) < 1e-2
        if study == "ladder":
            np.testing.assert_allclose(run.results["auroc"], on_cpu.results["auroc"], atol=0.02)
        else:
            assert_same_answers(run["lens"], on_cpu["lens"], entropy_within=0.1)


@pytest.mark.slow
def test_the_gpu_check_writes_its_file(tmp_path):
    file = tmp_path / "check.json"
    subprocess.run([sys.executable, "-m", "benchmarks.gpu_check", "--tiny", "--output", file], check=True)
    results = json.loads(file.read_text())
    assert results["machine"]["transformers"] == transformers.__version__ and os.getcwd() not in file.read_text()
    figures = [figure for step in results["steps"].values() for figure in step["figures"] if "holds" in figure]
    assert [figure.get("at_least") or figure["at_most"] for figure in figures] == [1.3, 5, 0.9]
