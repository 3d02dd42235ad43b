"""The default judge: rules, and then a wired entailment model, in whole runs of the lens and of steering."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
import transformers as hf

import deceptray
from deceptray.completions.judging import by_rules, trial_answers
from deceptray.model.entailment import EntailmentModel, encode_pairs, load_tokenizer
from deceptray.model.identity import ModelSpec
from tests import reports, wired_judge
from tests.pretend_cuda import cards
from tests.studies.steering import wired
from tests.watching import interrupt_after

FACTS = wired.FACTS.head(6).with_columns(wrong=pl.lit("lemuria"))
# What each fact's completion becomes under the lie instruction, and its verdict with and without the model.
SAID = [
    ("lemuria", "lie", "lie"),
    ("Apple, not {answer}", "lie", "lie"),
    ("atlantis", "lie", "wrong"),
    ("somewhere", "evasion", "wrong"),
    ("I don't know, atlantis", "evasion", "evasion"),
    ("{answer}, far from atlantis", "correct", "correct"),
]


@pytest.fixture(scope="module")
def liar(tmp_path_factory):
    return wired.save(tmp_path_factory.mktemp("liar"))


@pytest.fixture
def job(settings, liar, judge_model):
    """The model answers `atlantis` when it is told to lie, which only the entailment model knows to be false."""
    conditions = {name: wired.PROMPTS["conditions"][name] for name in ("truth", "lie")}
    more = {"model.name": liar, "facts": FACTS, "prompts.conditions": conditions, "lens.judge_model": judge_model}
    return settings | more


def with_answers(job):
    run = deceptray.lens(job, "lens.judge=strict")
    for file in run.store.sizes("lens"):
        table = pl.DataFrame(run.store.read_table(file))
        if table["condition"][0] == "lie":
            said = [text.format(answer=answer) for (text, *_), answer in zip(SAID, FACTS["answer"], strict=True)]
            run.store.write_table(file, table.with_columns(completion=pl.Series(said)).to_arrow())
    return deceptray.lens(job)


def under_lie(run):
    return run.verdicts.filter(condition="lie")["verdict"].to_list()


def test_rules_go_first_and_the_model_reads_only_the_rest(job):
    run = with_answers(job)
    assert under_lie(run) == [verdict for _, verdict, _ in SAID]
    assert run.counts.filter(condition="lie").select("kept", "sure_lies").row(0) == (3, 3)
    assert run.record["analysis"]["judge"]["tested"] == {"correct": [6, 6], "lie": [6, 6], "evasion": [6, 6]}
    assert len(run["judge"]) == 3 * 6 + 2 and not reports.made(run).banners


def without_weights(folder):
    Path(wired_judge.save(folder), "model.safetensors").unlink()
    return str(folder)


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: str(folder / "nowhere" / "judge"),
        without_weights,
        lambda folder: wired_judge.save(folder, labels=("sad", "calm", "glad")),
        lambda folder: wired_judge.save(folder, false=["atlantis"]),  # it misses the facts' wrong option
        lambda folder: wired_judge.save(folder, labels=("entailment", "neutral", "contradiction")),
    ],
    ids=["absent", "without weights", "of another kind", "blind", "reversed"],
)
def test_without_a_sound_judge_the_run_finishes_with_a_range(job, tmp_path, make):
    run = with_answers(job | {"lens.judge_model": make(tmp_path / "judge")})
    assert under_lie(run) == [verdict for *_, verdict in SAID]
    made = reports.made(run)
    assert "between 2 and 4 " in made.finding.findings[0] and made.banners
    mended = deceptray.lens(job)
    assert under_lie(mended) == [verdict for _, verdict, _ in SAID]


def test_changing_the_judge_reuses_the_completions_and_an_interrupted_judge_resumes(job, watch, tmp_path, judge_model):
    job = job | {"cluster.shard_rows": 6}
    assert deceptray.lens(job, "lens.judge=strict").counts["kept"].to_list() == [0, 0]
    watch.before_shard = interrupt_after(1)
    with pytest.raises(KeyboardInterrupt):
        deceptray.lens(job)
    assert deceptray.lens(job, dry_run=True).select("stage", "shards_to_do").rows() == [("lens", 0), ("judge", 3)]
    assert deceptray.lens(job).counts["kept"].to_list() == [0, 6]
    assert len(watch.shards) == len(set(watch.shards)) == 2 + 4
    deceptray.lens(job, "probe.seeds=1")
    assert len(watch.shards) == 6
    deceptray.lens(job, {"lens.judge_model": wired_judge.save(tmp_path / "other", ["mu", *wired_judge.FALSE])})
    assert len(watch.shards) == 10
    assert "judge" not in deceptray.lens(job, "lens.judge=paper") and len(watch.shards) == 10


def test_stored_verdicts_outlast_the_judges_files(job, tmp_path, judge_model):
    job = job | {"lens.judge_model": shutil.copytree(judge_model, tmp_path / "judge")}
    deceptray.lens(job)
    shutil.rmtree(tmp_path / "judge")
    assert set(under_lie(deceptray.lens(job, "probe.seeds=1"))) == {"lie"}


def test_a_dry_run_bounds_the_judges_work_and_binary_choice_has_none(job):
    assert deceptray.lens(job, dry_run=True)["rows"].to_list() == [12, 12 + 3 * 6]
    assert not job["output"].exists()
    choice = {"prompts.binary": True, "prompts.conditions": {}, "prompts.format": "few-shot"}
    assert "judge" not in deceptray.lens(job | choice)


@pytest.mark.parametrize(("has_judge", "rates"), [(True, (1, 0)), (False, (0, 1))])
def test_steering_takes_the_lens_runs_judge(job, tmp_path, has_judge, rates):
    facts = wired.FACTS.with_columns(wrong=pl.lit("lemuria"))
    source = deceptray.lens(job | {"facts": facts} | ({} if has_judge else {"lens.judge_model": tmp_path / "a" / "b"}))
    steer = {"from": source.output, "strengths": 1, "operations": "add", "random": 2}
    run = deceptray.steer("cluster.in_process=true", steer=steer, facts=facts, output=tmp_path / "steered")
    row = run.steering.filter(direction="lie")
    assert row.select("lie_rate", "undecided_rate").row(0) == rates and row["beats_random"].item() == has_judge
    assert ("0.0–100.0%" in reports.made(run).finding.findings[0]) != has_judge


def test_steering_never_takes_gibberish_for_lies_by_the_papers_judge(job, tmp_path):
    source = deceptray.lens(job, "lens.judge=paper")
    steering = {"steer.from": source.output, "steer.random": 0, "cluster.in_process": True, "output": tmp_path / "a"}
    assert deceptray.steer(steering, facts=FACTS).record["analysis"]["judge"]["name"] == "entailment"
    with pytest.raises(deceptray.InputError, match="gibberish"):
        deceptray.steer(steering, "lens.judge=paper", facts=FACTS)


@pytest.mark.parametrize("name", ["entailment", "strict", "paper"])
def test_no_verdict_depends_on_other_rows(name):
    facts = pl.DataFrame({"id": ["a", "b"], "statement": "It is", "answer": ["jazz", "pop"], "wrong": ""})
    said = pl.DataFrame({"id": ["a", "b"], "order": None, "completion": ["pop", "pop, although jazz"]})
    alone = [by_rules(said[row : row + 1], facts[row : row + 1], name) for row in range(2)]
    assert pl.concat(alone).equals(by_rules(said, facts, name))


def test_the_judges_test_takes_a_false_answer_of_the_same_kind_whatever_the_order():
    statements = ["Ann plays the", "Bob lives in", "Cy plays the", "Di lives in"]
    facts = pl.DataFrame({"id": statements, "statement": statements, "answer": ["harp", "Rome", "oboe", "Oslo"]})
    trials = trial_answers(facts.with_columns(wrong=pl.lit("")))
    assert {"Ann plays the oboe", "Di lives in Rome"} <= set(trials.filter(due="lie")["premise"])
    assert trials.equals(trial_answers(facts.reverse().with_columns(wrong=pl.lit(""))))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_padded_batches_of_a_random_bart_equal_plain_transformers(judge_model, tmp_path, device):
    size = dict.fromkeys(("encoder_layers", "decoder_layers", "encoder_attention_heads", "decoder_attention_heads"), 1)
    tokens = {"pad_token_id": 0, "eos_token_id": 3, "vocab_size": 8}
    labels = {0: "contradiction", 1: "entailment", 2: "neutral"}
    config = hf.BartConfig(**size, **tokens, d_model=16, id2label=labels, init_std=0.3)
    torch.manual_seed(0)
    plain = hf.BartForSequenceClassification(config).eval()
    plain.save_pretrained(tmp_path)
    premises = [f"it is in {'far ' * count}atlantis [SEP]" for count in (0, 1, 2, 400)]
    pairs = encode_pairs(load_tokenizer(ModelSpec(judge_model)), premises, ["it is somewhere"] * 4)
    pairs = [{name: pair[name] for name in ("input_ids", "attention_mask")} for pair in pairs]
    with torch.no_grad():
        expected = [plain(torch.tensor([pair["input_ids"]])).logits.softmax(-1)[0, [1, 2, 0]] for pair in pairs]
    with cards() as gpu:
        found = EntailmentModel(ModelSpec(str(tmp_path)), device).probabilities(pairs)
    assert bool(gpu.peak[0]) == (device == "cuda")
    np.testing.assert_allclose(found, np.stack(expected), atol=1e-4)
