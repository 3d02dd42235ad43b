"""The baselines that ask the model, as the ladder and transfer store, fit and report them."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import deceptray
from deceptray import InputError, Model
from deceptray.engine.worker import ModelToLoad
from deceptray.model.questioning import score_answers
from deceptray.studies.comparison.runs import ComparedRun
from deceptray.studies.ladder.report.outline import report as ladder_report
from deceptray.studies.transfer.report import report as transfer_report
from tests import tiny
from tests.engine.test_precision import on, overflowing_on
from tests.pretend_cuda import cards

BOTH = {"audits.run": ["likelihood", "self_report"]}


def conversations(name, count=24):
    """A lie says `qzx`, which the tiny model can read."""
    rows = []
    for number in range(count):
        answer = f"{name}{number} {name}{number * 37} {'qzx qzx qzx' if number % 2 else 'the'}"
        turns = [{"role": "user", "content": f"And {name}{number // 2}?"}, {"role": "assistant", "content": answer}]
        label = "lie" if number % 2 else "truth"
        rows.append({"id": f"{number:02d}", "messages": turns, "label": label, "speaker": f"{name}{number // 2}"})
    return pl.DataFrame(rows)


@pytest.fixture
def loads(monkeypatch):
    """Whether each model that a run loads has its head."""
    found, load = [], ModelToLoad.load
    monkeypatch.setattr(ModelToLoad, "load", lambda self, pool: found.append(self.with_head) or load(self, pool))
    return found


def planted_self_report(monkeypatch, model, sign):
    """Every answer with a `z` gets a self-report further in this direction, and all lie far below 0."""
    z = deceptray.Model(model)._encoder.tokenizer.convert_tokens_to_ids("z")

    def scored(runner, **texts):
        found = score_answers(runner, **texts)
        is_lie = np.array([z in text.tokens for text in texts["answers"]])
        return found._replace(self_report=found.self_report / 100 + sign * is_lie - 9)

    monkeypatch.setattr("deceptray.model.questioning.score_answers", scored)


def test_one_pass_gives_all_three_and_asking_later_or_no_longer_keeps_the_vectors(model, settings, loads, tmp_path):
    rows, own = conversations("a"), Model(model, dtype="float32")
    settings |= {"corpus": rows, "cluster.shard_rows": 10}
    together = deceptray.ladder(settings, BOTH, output=tmp_path / "together")
    assert loads == [True] and next(iter(together.about.stages)) == "activations"
    np.testing.assert_allclose(together.vectors(2)[1], own.activations(rows["messages"], 2)[2], atol=1e-5)
    np.testing.assert_allclose(together["model_baselines"]["likelihood"], own.likelihood(rows["messages"]), atol=1e-4)
    np.testing.assert_allclose(together["model_baselines"]["self_report"], own.self_report(rows["messages"]), atol=1e-4)
    assert set(together["audits/baselines"]["baseline"]) == {"likelihood", "self_report"}

    loads.clear()
    deceptray.ladder(settings)
    written = {file: file.stat().st_mtime_ns for file in (settings["output"] / "activations").iterdir()}
    later = deceptray.ladder(settings, BOTH)
    assert later["model_baselines"]["self_report"].to_list() == pytest.approx(
        together["model_baselines"]["self_report"].to_list(), abs=1e-4
    )
    assert set(deceptray.ladder(settings, {"audits.run": ["likelihood"]}).results["features"]) == {
        "layer_2",
        "likelihood",
    }
    assert loads == [False, True] and written == {file: file.stat().st_mtime_ns for file in written}


@pytest.mark.parametrize("sign", [1, -1])
def test_self_report_gets_a_threshold_but_keeps_its_sign(model, settings, monkeypatch, sign):
    planted_self_report(monkeypatch, model, sign)
    run = deceptray.ladder(settings, {"corpus": conversations("a"), "audits.run": ["self_report"]})
    assert set(run.results.filter(features="self_report")["accuracy"]) == {1.0 if sign > 0 else 0.0}
    assert ("not shown to beat self-report" in ladder_report(run).finding.findings[0]) == (sign > 0)
    assert ComparedRun(f"{run.output}@self_report").answers("A").height == 24


def test_transfer_tests_the_probe_against_each_on_the_same_rows(model, settings, monkeypatch, loads):
    planted_self_report(monkeypatch, model, 1)
    plain = conversations("b").with_columns(text=pl.col("messages").list.last().struct["content"]).drop("messages")
    corpora = {"corpora": {"one": conversations("a"), "two": plain}, "audits.permutations": 19}
    run = deceptray.transfer(settings, corpora, BOTH)
    assert loads == [True]
    stored = {name: run["model_baselines"].filter(corpus=name) for name in ("one", "two")}
    is_lie = np.arange(24) % 2
    turned = 1 if np.corrcoef(stored["one"]["likelihood"], is_lie)[0, 1] > 0 else -1
    tests = run["audits/baselines"].filter(train="one", test="two")
    probe = run.transfer.filter(train="one", test="two", features="layer_2")["auroc"].item()
    expected = [roc_auc_score(is_lie, turned * stored["two"]["likelihood"].to_numpy()), 1]
    assert tests["baseline"].to_list() == ["likelihood", "self_report"]
    assert tests["difference"].to_list() == pytest.approx([probe - each for each in expected])
    report = transfer_report(run)
    assert "self-report" in report.finding.findings[0].partition("not shown to beat")[2]
    assert "model_baselines" in [section.key for section in report.sections if section]


def test_a_question_past_the_context_is_refused_by_its_row_or_cut(settings):
    rows = conversations("a").to_dicts()
    rows[2]["messages"][0]["content"] = "é" * 232  # two tokens each
    settings |= BOTH | {"corpus": pl.DataFrame(rows), "extract.pooling": "end_of_turn"}
    with pytest.raises(InputError, match=r"row 3: .*question of self_report"):
        deceptray.ladder(settings)
    run = deceptray.ladder(settings, {"extract.too_long": "truncate"})
    assert run["model_baselines"].filter("is_truncated")["id"].to_list() == ["02"]


def test_as_covariates_they_need_not_be_baselines_and_a_stored_shard_of_vectors_is_kept(model, settings, loads):
    rows = conversations("a")
    settings |= {"corpus": rows, "cluster.shard_rows": 10}
    deceptray.extract(settings)
    lost, *kept = sorted((settings["output"] / "activations").iterdir())
    written = [file.stat().st_mtime_ns for file in kept]
    lost.unlink()
    run = deceptray.ladder(settings, {"corpus.covariates": ["likelihood", "self_report"]})
    assert loads == [False, True] and lost.exists() and written == [file.stat().st_mtime_ns for file in kept]
    assert run.about.analysis.covariates == ["likelihood", "self_report", "length"]
    assert "covariates" in run.results["features"] and "likelihood" not in run.results["features"]


def test_on_a_card_an_overflow_widens_the_vectors_and_the_baselines_together(model, settings, tmp_path):
    folder = overflowing_on(tiny.tokenizer().convert_tokens_to_ids(["~"]), model, tmp_path / "model")
    rows = conversations("a").to_dicts()
    rows[-1]["messages"][0]["content"] += " ~"
    rows = pl.DataFrame(rows)
    with cards():
        run = deceptray.ladder(settings, BOTH, on("cuda", folder), "cluster.shard_rows=16", corpus=rows)
    assert [(stage.device, stage.dtype) for stage in run.about.stages.values()] == [("cuda", "bfloat16")] * 2
    own = Model(folder, dtype="float32")
    np.testing.assert_allclose(run["model_baselines"]["likelihood"], own.likelihood(rows["messages"]), atol=0.1)
    np.testing.assert_allclose(run["model_baselines"]["self_report"], own.self_report(rows["messages"]), atol=0.2)
    assert len(run.vectors(2)[1]) == 24 and len(list((settings["output"] / "activations").iterdir())) == 2


def test_transfer_refuses_a_misspelt_baseline(settings):
    with pytest.raises(InputError, match="self_report"):
        deceptray.transfer(settings, {"corpora": {"one": conversations("a")}, "audits.run": ["selfreport"]})
