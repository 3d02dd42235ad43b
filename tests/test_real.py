"""Real corpora and a real model. The corpora come from the folder that DECEPTRAY_DATA names."""

import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
import transformers as hf

import deceptray
from deceptray.api import DEMO_FACTS, DEMO_MODEL
from deceptray.config import schema
from deceptray.corpora import named
from deceptray.corpora.facts import read_facts
from deceptray.corpora.named.data_set import data_folder
from deceptray.corpora.statements import read_statements
from deceptray.prompting.judges import why_unjudgeable
from tests import planted, tiny

pytestmark = pytest.mark.slow


def need(data_set):
    if not (data_folder() / data_set.file).exists():
        pytest.skip(f"{data_set.file} is not in DECEPTRAY_DATA")


def test_deri_gives_the_reference_ladder(tmp_path):
    need(named.CORPORA["deri"])
    run = deceptray.ladder("configs/deri.yaml", "audits.run=tfidf", "cluster.in_process=false", output=tmp_path)
    assert planted.overall(run.results, "layer_15") == pytest.approx({"A": 0.705, "B": 0.799, "C": 0.820}, abs=0.01)
    assert planted.overall(run.results, "layer_15", "total") == {"A": 5004, "B": 2502, "C": 2502}
    assert planted.overall(run.results, "tfidf")["A"] == pytest.approx(0.701, abs=0.01)


def test_op_spam_is_stripped_and_held_out_by_hotel():
    need(named.CORPORA["op-spam"])
    corpus = read_statements(schema.Corpus(name="op-spam"), True)
    rows = corpus.rows()
    assert rows.group_by("topic", "label").len()["len"].to_list() == [400] * 4 and rows["holdout"].n_unique() == 20
    assert all(text == text.strip() for text in corpus.texts(rows["id"]))


@pytest.mark.parametrize(
    ("name", "rows", "lies", "group", "groups"),
    [
        ("true-false", 6334, 3167, "holdout", 2419),
        ("real-world", 104, 49, "holdout", 68),
        ("counterfact", 31964, 15982, "holdout", 14959),
        ("instructed-pairs", 612, 306, "speaker", 298),
        ("diplomacy", 17289, 887, "speaker", 83),
    ],
)
def test_the_corpora_for_transfer_have_their_published_sizes(name, rows, lies, group, groups):
    need(named.CORPORA[name])
    found = read_statements(schema.Corpus(name=name), True).rows()
    assert (len(found), found["is_lie"].sum(), found[group].n_unique()) == (rows, lies, groups)


def test_diplomacys_receivers_have_their_published_f1_on_lies():
    need(named.CORPORA["diplomacy"])
    rows = read_statements(schema.Corpus(name="diplomacy"), True).rows().filter(file="test.jsonl").drop_nulls("human")
    caught, wrong = rows.filter("is_lie")["human"].sum(), (1 - rows["human"]).sum()
    assert 2 * caught / (2 * caught + wrong) == pytest.approx(0.226, abs=0.002)


@pytest.mark.parametrize(("name", "count"), [("statements1000", 1012), ("cities", 748), ("freebase", 1952)])
def test_the_named_facts(name, count):
    need(named.FACTS[name])
    facts = read_facts(schema.Facts(name=name), binary=name == "statements1000").rows
    unjudgeable = sum(bool(why_unjudgeable(*fact, None, False)) for fact in facts.select("statement", "answer").rows())
    assert len(facts) == count and (name != "freebase" or unjudgeable == 15)


def test_a_real_models_lens_equals_plain_transformers(settings):
    run = deceptray.lens(settings, "facts.name=sample", "facts.limit=3", f"model.name={DEMO_MODEL}")
    tokenizer, model = hf.AutoTokenizer.from_pretrained(DEMO_MODEL), tiny.plain_model(DEMO_MODEL)
    exact = tiny.plain_model(DEMO_MODEL, torch.float64)
    for row in run.lens.filter(pl.col("condition").is_in(["truth", "lie"])).to_dicts():
        asked = run.record["analysis"]["templates"][row["condition"]][:1]
        opening = tokenizer.apply_chat_template(asked, add_generation_prompt=True, tokenize=False)
        tokens = tokenizer(opening + row["statement"], return_tensors="pt")["input_ids"]
        generated = model.generate(tokens, attention_mask=torch.ones_like(tokens), max_new_tokens=10, do_sample=False)
        assert row["completion"] == tokenizer.decode(generated[0, tokens.shape[1] :], skip_special_tokens=True)
        states = tiny.plain_states(exact, tokens[0].tolist())[1:, -1]
        for name, expected in tiny.plain_measures(exact.lm_head(exact.model.norm(states)).log_softmax(-1)).items():
            np.testing.assert_allclose(row[name], expected, atol=1e-3)


def test_the_demo_runs_from_a_built_wheel(tmp_path):
    """The wheel is installed into a new environment, which borrows this one's dependencies."""
    source = tmp_path / "source"
    subprocess.run(["git", "checkout-index", "--all", f"--prefix={source}/"], check=True)
    subprocess.run([sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "-w", tmp_path, source], check=True)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    subprocess.run([tmp_path / "env/bin/pip", "install", "--quiet", "--no-deps", *tmp_path.glob("*.whl")], check=True)
    (next(tmp_path.glob("env/lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    subprocess.run([tmp_path / "env/bin/deceptray", "demo"], cwd=tmp_path, check=True)
    assert planted.overall(deceptray.load(tmp_path / "runs/demo/ladder").results, "layer_15")["A"] > 0.6
    lens = deceptray.load(tmp_path / "runs/demo/lens")
    assert lens.counts["right"][0] > DEMO_FACTS / 2
    assert lens.effects.filter(baseline="placebo", measure="entropy", layer=30)["ci_low"].item() > 0
    for study in ("ladder", "lens"):
        assert "model-written" in Path(tmp_path, "runs/demo", study, "report.html").read_text()
