"""Which dtype a run takes, what becomes of an overflow, and what the record says of a model's weights."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
import transformers as hf

import deceptray
from deceptray import InputError, RunError
from deceptray.model.generation import Generator
from deceptray.reporting.methods import describe_model
from tests import quantized, tiny
from tests.engine.test_adapters import FRAME, save_adapter
from tests.pretend_cuda import L4, T4, cards

PROMPTS = {"conditions": {"truth": "{statement}", "lie": "Lie: {statement}"}, "new_tokens": 4}
FACTS = pl.DataFrame({"statement": ["Snow is", "Grass is"], "answer": ["white", "green"]})
TUNE = {"tokens": 200, "held_out_tokens": 50}


def overflowing_on(tokens, model, folder):
    """A copy of the model in which these tokens' embeddings are past the range of float16."""
    changed = tiny.plain_model(model)
    changed.get_input_embeddings().weight[tokens] *= 1e6
    changed.save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return str(folder)


def on(device, folder, dtype="auto"):
    return {"model": {"name": folder, "device": device, "dtype": dtype}}


@pytest.mark.parametrize("shares", [True, False])
def test_an_overflow_after_the_first_token_is_never_stored(settings, model, tmp_path, monkeypatch, shares):
    sound = deceptray.lens(settings, prompts=PROMPTS, facts=FACTS, output=tmp_path / "sound")
    folder = overflowing_on([sound["lens"]["token_id"][0]], model, tmp_path / "model")
    if not shares:
        monkeypatch.setattr(Generator, "_can_share", lambda *_: False)
    with pytest.raises(RunError, match=f"while it answered for the id {sound['lens']['id'][0]}"):
        deceptray.lens(settings, on("cpu", folder, "float16"), prompts=PROMPTS, facts=FACTS)
    assert not list(Path(settings["output"]).rglob("*.parquet"))


@pytest.mark.parametrize(("capability", "wider"), [(L4, "bfloat16"), (T4, "float32")])
def test_auto_does_all_shards_again_in_a_dtype_that_holds_the_model(settings, model, tmp_path, capability, wider):
    texts = ["I was at home.", "We sailed all summer.", "It cost 7 ~ 8."]
    folder = overflowing_on(tiny.tokenizer().convert_tokens_to_ids(["~"]), model, tmp_path / "model")
    corpus = pl.DataFrame({"text": texts})
    with cards(capability=capability):
        before = deceptray.extract(settings, on("cuda", folder), "cluster.shard_rows=1", corpus=corpus.head(2))
        run = deceptray.extract(settings, on("cuda", folder), corpus=corpus)
    assert [each.about.stages["activations"].dtype for each in (before, run)] == ["float16", wider]
    assert len(list(Path(run.output, "activations").iterdir())) == 3
    plain = tiny.plain_model(folder)
    for found, text in zip(deceptray.load_activations(run)[1], texts, strict=True):
        expected = tiny.plain_states(plain, tiny.tokenizer()(text)["input_ids"])[2].mean(dim=0).numpy()
        assert np.linalg.norm(found - expected) < (1e-5 if wider == "float32" else 3e-2) * np.linalg.norm(expected)


def test_a_model_that_always_overflows_runs_under_auto_in_every_kind_of_work(settings, model, tmp_path):
    folder = overflowing_on(slice(None), model, tmp_path / "model")
    with cards():
        lens = deceptray.lens(settings, on("cuda", folder), prompts=PROMPTS, facts=FACTS)
        tuned = deceptray.tune_lens(
            settings, on("cuda", folder), "corpus.name=sample", tune=TUNE, output=tmp_path / "t"
        )
        assert deceptray.Model(folder).dtype == "bfloat16"
        with pytest.raises(RunError, match=r"Use model\.dtype=bfloat16"):
            deceptray.extract(settings, on("cuda", folder, "float16"), corpus=FRAME, output=tmp_path / "chosen")
    assert lens.about.stages["lens"].dtype == tuned.about.tuning.dtype == "bfloat16"
    assert np.isfinite(lens["lens"]["entropy"].to_list()).all() and np.isfinite(tuned.held_out_kl.to_numpy()).all()


def test_answers_do_not_depend_on_the_kind_of_cpu(settings, model, tmp_path, monkeypatch):
    tables = []
    for has_bfloat16 in (True, False):
        features = dict(torch.cpu.get_capabilities()) | {"avx512_bf16": has_bfloat16, "amx_bf16": has_bfloat16}
        monkeypatch.setattr("torch.cpu.get_capabilities", lambda features=features: features)
        run = deceptray.lens(
            settings, on("cpu", model), prompts=PROMPTS, facts=FACTS, output=tmp_path / str(has_bfloat16)
        )
        assert run.about.stages["lens"].dtype == "float32"
        tables.append(run["lens"])
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize("command", ["extract", "tune_lens", "lens"])
def test_a_token_without_an_embedding_is_refused_by_its_row_before_the_model_loads(
    settings, model, tmp_path, watch, command
):
    folder = shutil.copytree(model, tmp_path / "model")
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    tokenizer.add_special_tokens({"pad_token": "<pad>"})
    tokenizer.save_pretrained(folder)
    (tmp_path / "texts.csv").write_text("id,text,statement,answer\na,Sound.,Snow is,white\nb,A <pad> b.,A <pad> is,x\n")
    section = "facts" if command == "lens" else "corpus"
    with pytest.raises(InputError, match=r"(texts\.csv, row 3|the id b): .*'<pad>'"):
        getattr(deceptray, command)(settings, on("cpu", folder), {f"{section}.path": tmp_path / "texts.csv"})
    assert watch.loads == 0


def test_the_quantization_is_in_the_record_and_the_methods(settings, model, tmp_path):
    folder = quantized.FORMATS["compressed-tensors W4A16"](model, tmp_path / "model")
    stage = deceptray.extract(settings, on("cpu", folder), corpus=FRAME).about.stages["activations"]
    assert stage.model.quantization == "compressed-tensors W4A16" and stage.model.quantization in describe_model(stage)


@pytest.mark.parametrize(
    ("command", "dtype", "has_adapter", "is_corrected"),
    [
        ("extract", "bfloat16", True, True),
        ("tune_lens", "bfloat16", True, True),
        ("lens", "float16", False, True),
        ("extract", "float32", True, False),
        ("extract", "float16", False, False),
        ("lens", "bfloat16", False, False),
    ],
)
def test_a_rerun_says_which_stored_work_has_been_corrected(
    settings, model, tmp_path, watch, monkeypatch, command, dtype, has_adapter, is_corrected
):
    settings |= on("cpu", save_adapter(model, tmp_path / "adapter") if has_adapter else model, dtype)
    settings |= {"prompts": PROMPTS, "facts": FACTS} if command == "lens" else {"corpus": FRAME, "tune": TUNE}
    function = getattr(deceptray, command)
    with monkeypatch.context() as as_release_1_1:
        as_release_1_1.setattr("deceptray.engine.models.RUNNER_VERSION", 1)
        function(settings)
    if is_corrected:
        with pytest.raises(InputError, match="an earlier release"):
            function(settings)
        function(settings, overwrite=True)
    function(settings)
    assert watch.loads == 1 + is_corrected
