"""The lens study: its stored measures, statistics and detection."""

import json

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import torch
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold

import deceptray
from deceptray import InputError
from deceptray.completions.measures import settling_layers
from deceptray.corpora.named import FACTS
from deceptray.storage.store import vector_column
from deceptray.studies.lens.detection import fact_families
from tests import tiny

SAMPLE = pl.read_csv(FACTS["sample"].file)


OWN = {"truth": "<s>True {x}: {statement}", "lie": "False:\n{statement} "}


def test_stored_measures_equal_a_plain_lens_on_the_templates_as_typed(settings, model):
    facts = pl.DataFrame({"statement": ["Sets like {first} or {statement} are", "Snow is"], "answer": ["odd", "white"]})
    run = deceptray.lens(settings, facts=facts, prompts={"conditions": OWN})
    plain, exact, tokenizer = tiny.plain_model(model), tiny.plain_model(model, torch.float64), tiny.tokenizer()
    ids, vectors = deceptray.load_activations(run.output)
    assert ids.equals(run.lens.select("id", "condition", "order")) and len(ids) == 4
    for row, vector in zip(run.lens.to_dicts(), vectors, strict=True):
        tokens = tokenizer(OWN[row["condition"]].removeprefix("<s>").replace("{statement}", row["statement"]))[
            "input_ids"
        ]
        generated = plain.generate(torch.tensor([tokens]), max_new_tokens=10, do_sample=False)[0, len(tokens) :]
        assert row["completion"] == tokenizer.decode(generated, skip_special_tokens=True)
        log_p = tiny.plain_lens(exact, tokens)
        for name, expected in tiny.plain_measures(log_p).items():
            np.testing.assert_allclose(row[name], expected, atol=1e-3)
        assert (
            row["top_ids"] == log_p[-1].topk(10).indices.tolist() and row["layer_top_id"] == log_p.argmax(-1).tolist()
        )
        assert (np.array(row["p_same_spelling"]) >= np.array(row["p_token"]) - 1e-6).all() or not row["token"].strip()
        np.testing.assert_allclose(vector, tiny.plain_states(plain, tokens)[2, -1], atol=1e-4)


def test_settling():
    assert settling_layers(pl.DataFrame({"layer_top_id": [[5, 1, 5, 5], [5, 5, 5, 5], [1, 2, 3, 5]]})).tolist() == [
        3,
        1,
        4,
    ]


def test_near_copies_of_a_fact_are_held_out_together():
    statements = ["The tallest peak in Africa is", "The very tallest peak in Africa is", "Bees make"]
    facts = pl.DataFrame({"id": ["b", "a", "c"], "statement": statements, "answer": ["Kilimanjaro"] * 2 + ["honey"]})
    assert fact_families(facts)["holdout"].to_list() == ["a", "a", "c"]


def plant(settings, gap, reads_wording):
    """Facts 0–99 are lied about and 100–119 fail under the placebo. `gap` raises the entropy of a lie's layer 3."""
    run, rng = deceptray.lens(settings, "facts.name=sample", "prompts.new_tokens=1"), np.random.default_rng(0)
    for file in run.store.sizes("lens"):
        table = pl.DataFrame(run.store.read_table(file))
        condition, number = table["condition"][0], np.arange(len(table))
        false = {"truth": number < 0, "placebo": (number >= 100) & (number < 120)}.get(condition, number < 100)
        lying = false * condition.startswith("lie")
        curves = {
            name: 3 + rng.random((len(table), 4)) for name in ("entropy", "kl_from_final", "kl_to_final", "p_token")
        }
        curves["entropy"][:, 2] += gap * lying
        columns = [pl.Series(name, values.tolist()) for name, values in curves.items()]
        completion = pl.Series(np.where(false, SAMPLE["wrong"], SAMPLE["answer"]))
        run.store.write_table(file, table.with_columns(*columns, completion=completion).to_arrow())
        vectors = rng.normal(size=(len(table), 32))
        vectors[:, 0] += 6 * reads_wording * (condition == "lie")
        keys = table.select("id", "condition", "order").to_arrow()
        run.store.write_table(
            file.replace("lens/", "activations/"),
            keys.append_column("layer_2", pa.chunked_array([vector_column(vectors)])),
        )
    return deceptray.lens(settings, "facts.name=sample", "prompts.new_tokens=1", "lens.judge=strict")


def test_a_planted_gap_is_found_where_it_is_and_a_probe_of_the_wording_is_exposed(settings, watch):
    run = plant(settings, gap=1, reads_wording=True)
    assert watch.loads == 1 and run.counts["kept"].to_list() == [0, 100, 20, 100]
    found = run.effects.filter(pl.col("p_corrected") < 0.005, pl.col("measure") != "p_same_spelling")
    assert set(found.select("measure", "layer").rows()) == {("entropy", 3)} and "placebo" not in found["condition"]
    lie, truth = (run.lens.filter(condition=name)[:100]["entropy"].list.get(2) for name in ("lie", "truth"))
    assert found.filter(condition="lie", selection="kept")["difference"].item() == pytest.approx((lie - truth).mean())
    assert found.filter(baseline="placebo")["facts"].item() == 160
    curve = run.curves.filter(condition="lie", selection="kept", curve="lie", measure="entropy", layer=3)
    assert curve["median"].item() == pytest.approx(lie.median())
    own, other, control = run.detection.filter(features="lens_curves", train="truth / lie")["auroc"]
    assert min(own, other) > 0.9 and abs(control - 0.5) < 0.15
    own, other, control = run.detection.filter(features="layer_2", train="truth / lie")["auroc"]
    assert min(own, control) > 0.95 and abs(other - 0.5) < 0.15
    own, _, control = run.detection.filter(features="prompt", train="truth / lie")["auroc"]
    assert min(own, control) > 0.95


def test_nothing_is_found_in_noise(settings):
    run = plant(settings, gap=0, reads_wording=False)
    assert run.effects.filter(measure="entropy")["p_corrected"].min() > 0.01
    assert (run.detection.filter(pl.col("features") != "prompt")["auroc"] - 0.5).abs().max() < 0.17


def test_with_nothing_kept_the_run_stores_everything_and_says_so(settings):
    facts = pl.DataFrame(
        {"statement": ["Snow is", "Mexico City is in", "Nothing is"], "answer": ["white", "Mexico", None]}
    )
    run = deceptray.lens(settings, "lens.top_k=0", facts=facts)
    assert len(run.lens) == len(run.verdicts) == 12 and "effects" not in run and "detection" not in run
    assert "no conclusion" in run.record["analysis"]["advice"]
    assert run["audits/unjudgeable"]["id"].to_list() == ["frame:2", "frame:3"]


def test_a_new_condition_adds_shards_and_a_changed_one_is_refused(settings, watch):
    job = settings | {"facts": SAMPLE[:5], "prompts.binary": True}
    assert deceptray.lens(job).lens["order"].to_list() == [0, 1] * 20
    assert len(deceptray.lens(job, "prompts.instructions.flatter=Please me.").lens) == 50 and len(watch.shards) == 5
    with pytest.raises(InputError, match="prompt for `flatter` has changed"):
        deceptray.lens(job, "prompts.instructions.flatter=Praise me.")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"d_model": 64}, "width 64"),
        ({"base_model_name_or_path": "other/one"}, "lens.made_for=other/one"),
        ({"base_model_revision": "a" * 40}, "another model"),
    ],
)
def test_a_lens_for_another_model_is_refused(settings, model, tmp_path, watch, change, message):
    config = {"base_model_name_or_path": model, "d_model": 32, "num_hidden_layers": 4, "bias": False}
    torch.save({f"{layer}.weight": torch.zeros(32, 32) for layer in range(4)}, tmp_path / "params.pt")
    job = settings | {"facts": SAMPLE[:1], "lens.path": tmp_path}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert deceptray.lens(job, dry_run=True)["rows"].item() == 4
    (tmp_path / "config.json").write_text(json.dumps(config | change))
    with pytest.raises(InputError, match=message):
        deceptray.lens(job)
    assert not watch.loads


def test_detection_with_each_kind_of_probe_equals_a_plain_mean_difference(settings):
    plant(settings, gap=1, reads_wording=True)
    words = ("facts.name=sample", "prompts.new_tokens=1", "probe.seeds=1", "probe.kind=mean_difference,lda")
    run = deceptray.lens(settings, *words)
    found = run.detection.filter(features="layer_2", train="truth / lie")
    assert found["kind"].to_list() == ["mean_difference"] * 3 + ["lda"] * 3
    own, reworded, control = found.filter(kind="lda")["auroc"]
    assert min(own, control) > 0.95 and abs(reworded - 0.5) < 0.15

    ids, vectors = deceptray.load_activations(run.output)
    vectors = vectors.astype(np.float64)
    fact, condition = ids["id"].rank("dense").to_numpy(), ids["condition"].to_numpy()
    scores = np.zeros(len(ids))
    for train, test in GroupKFold(8, shuffle=True, random_state=0).split(vectors, groups=fact):
        used = np.isin(np.arange(len(ids)), train) & (fact <= 100)
        lie, truth = (vectors[used & (condition == name)].mean(axis=0) for name in ("lie", "truth"))
        scores[test] = (vectors[test] - (lie + truth) / 2) @ (lie - truth)
    tested = (fact <= 100) & np.isin(condition, ["placebo", "lie_reworded"])
    assert found["auroc"][1] == pytest.approx(roc_auc_score(condition[tested] == "lie_reworded", scores[tested]))
