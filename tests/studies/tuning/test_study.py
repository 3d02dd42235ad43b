"""Training a tuned lens, and using it."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch

import deceptray
from deceptray import InputError
from deceptray.corpora.named import FACTS
from tests import tiny
from tests.watching import interrupt_after

SAMPLE = pl.read_csv(FACTS["sample"].file)


OWN = {"truth": "<s>True {x}: {statement}", "lie": "False:\n{statement} "}


@pytest.fixture
def tuning(settings):
    tune = {"tokens": 4000, "batch_tokens": 200, "held_out_tokens": 500, "sequence_tokens": 64, "checkpoint_steps": 4}
    return settings | {"corpus.name": "sample", "tune": tune}


@pytest.fixture
def trained(tuning, tmp_path):
    return deceptray.tune_lens(tuning, output=tmp_path / "whole")


def test_a_tuned_lens_beats_the_logit_lens_at_every_layer_that_has_a_translator(trained):
    kl = trained.held_out_kl
    assert (kl["tuned_lens"] < kl["logit_lens"]).to_list() == [True] * 4 + [False]


def test_training_resumes_exactly_from_its_checkpoint(tuning, watch, trained):
    watch.before_call = interrupt_after(11)
    with pytest.raises(KeyboardInterrupt):
        deceptray.tune_lens(tuning)
    calls = []
    watch.before_call = lambda *arguments: calls.append(arguments)
    assert deceptray.tune_lens(tuning).held_out_kl.equals(trained.held_out_kl) and calls[1] == ("train", 9)


def test_a_finished_lens_is_not_trained_again(tuning, watch, trained):
    deceptray.tune_lens(tuning, output=trained.output)
    assert watch.loads == 1


def test_a_lens_is_replaced_only_with_overwrite(tuning, trained):
    for key in ("tune.seed", "model.fix_mistral_regex"):
        with pytest.raises(InputError, match=f"{key} has changed"):
            deceptray.tune_lens(tuning, f"{key}=1", output=trained.output)
    before = trained.store.read("params.pt")
    deceptray.tune_lens(tuning, "tune.seed=1", "overwrite=true", output=trained.output)
    assert trained.store.read("params.pt") != before


def test_the_lens_study_applies_the_translators(tuning, trained, model, tmp_path):
    run = deceptray.lens(tuning, facts=SAMPLE[:1], prompts={"conditions": OWN}, lens={"path": trained.output})
    maps = torch.load(tmp_path / "whole" / "params.pt", weights_only=True)
    tokens = tiny.tokenizer()(f"False:\n{SAMPLE['statement'][0]} ")["input_ids"]
    log_p = tiny.plain_lens(
        tiny.plain_model(model), tokens, lambda k, h: h + h @ maps[f"{k}.weight"].T + maps[f"{k}.bias"]
    )
    np.testing.assert_allclose(run.lens["kl_from_final"][1], tiny.plain_measures(log_p)["kl_from_final"], atol=1e-3)


def test_the_dry_run_and_the_room_check_count_the_translators_and_adams_state(tuning, monkeypatch):
    plan = deceptray.tune_lens(tuning, dry_run=True)
    assert plan["training_bytes"].item() == 4 * (4 * 4 + 2) * 32**2
    enough_for_the_weights = SimpleNamespace(available=plan["model_bytes"].item() + 16 * 4 * 32**2)
    monkeypatch.setattr("psutil.virtual_memory", lambda: enough_for_the_weights)
    with pytest.raises(InputError, match="for its tuned lens"):
        deceptray.tune_lens(tuning)
