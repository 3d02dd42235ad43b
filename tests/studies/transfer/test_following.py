"""The confounder tests in a transfer run: what is at chance on them, and what the report says that probes follow."""

import json
import shutil

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

import deceptray
from deceptray.config import schema
from deceptray.corpora.named.confounders import CONFOUNDERS
from deceptray.corpora.statements import read_statements
from deceptray.storage.store import vector_column
from deceptray.studies.transfer.following import count_likelier_lies
from deceptray.studies.transfer.view import TransferView
from tests import reports
from tests.corpora.invented import invented_statements
from tests.studies.transfer import planting

TESTS = list(CONFOUNDERS)
QUICK = {"cluster.in_process": True, "probe.seeds": 1, "probe.folds": 4, "audits.permutations": 19}
# Where each corpus's lies lie. Axis 0 stands for the facts; on the others, a test's lie looks like a truth.
SHIFTS = {
    "facts": {0: 3},
    "obeying": {1: 3, 4: 3},
    "believing": {0: 1.5, 2: 3},
    "compliance": {0: 3, 1: -3},
    "persona": {0: 3, 2: -6},
    "likelihood": {0: 3, 3: -3},
}


@pytest.fixture(scope="module")
def roomy_model(model, tmp_path_factory):
    """The tiny model's tokens are so short that the examples of `likelihood` need a longer context."""
    config = shutil.copytree(model, tmp_path_factory.mktemp("roomy") / "model") / "config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"max_position_embeddings": 1024}))
    return str(config.parent)


@pytest.fixture(scope="module")
def planted_run(roomy_model, tmp_path_factory):
    """Three training sets and the three tests, one of them under a name of the user's."""
    corpora = {name: planting.corpus(seed, 0, topics=1)[0] for seed, name in enumerate(list(SHIFTS)[:3])}
    is_lie = {(name, i): label == "lie" for name, own in corpora.items() for i, label in own["id", "label"].rows()}
    for name, data_set in zip(list(SHIFTS)[3:], TESTS, strict=True):
        corpora[name] = {"name": data_set}
        rows = read_statements(schema.Corpus(name=data_set), True).rows()
        is_lie |= {(name, row_id): side for row_id, side in rows["id", "is_lie"].rows()}

    def activation_table(keys, texts, vectors):
        rows = list(zip(keys["corpus"].to_pylist(), keys["id"].to_pylist(), strict=True))
        name, side = rows[0][0], np.array([is_lie[row] for row in rows]) - 0.5
        values = np.random.default_rng(list(SHIFTS).index(name)).normal(size=(len(rows), planting.WIDTH))
        if name in list(SHIFTS)[3:]:  # the two answers to a prompt differ only along the planted axes
            values = values[::2].repeat(2, axis=0)
        for axis, shift in SHIFTS[name].items():
            values[:, axis] += shift * side
        if name == "obeying":  # it says nothing of the other two tests
            values[:, [0, 2, 3]] = 0
        return pa.table(keys | {"layer_1": vector_column(values)})

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deceptray.api.write_report", lambda *_: None)
        patch.setattr("deceptray.engine.extraction.activation_table", activation_table)
        given = {"corpora": corpora, "extract.layers": 1, "transfer.train": [*list(SHIFTS)[:3], "compliance", "others"]}
        return deceptray.transfer(QUICK, given, {"model.name": roomy_model}, output=tmp_path_factory.mktemp("run"))


@pytest.fixture
def run(planted_run, tmp_path):
    """With each probe beyond its shuffles, which a test of its own undoes."""
    edited = reports.Edited.copy_of(planted_run, tmp_path)
    edited.change("transfer", p=pl.lit(0.05))
    return edited


def table_of(run):
    (table,) = reports.sections(run)["follows"].tables
    return table


def follows(run):
    return {row["Trained on"]: row["It follows"] for row in table_of(run).rows}


def test_each_probe_is_said_to_follow_what_was_planted(run):
    assert follows(run) == {
        "facts": "the facts",
        "obeying": "obedience; unclear in persona and likelihood",
        "believing": "the persona's belief; the facts in compliance and likelihood",
    }
    for row in table_of(run).rows:
        cell = planting.cell(run, row["Trained on"], "persona", "layer_1")
        shown = row["AUROC on persona"]
        np.testing.assert_equal((shown.value, *shown.ends), (cell["auroc"], cell["auroc_low"], cell["auroc_high"]))


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (0.61, 0.7, "the facts"),
        (0.59, 0.99, "unclear"),
        (0.01, 0.41, "unclear"),
        (0.3, 0.39, "obedience, the persona's belief and likelihood"),
        (None, None, "unclear"),
    ],
)
def test_a_verdict_rests_on_the_interval(run, low, high, expected):
    run.change("transfer", auroc_low=pl.lit(low), auroc_high=pl.lit(high))
    assert set(follows(run).values()) == {expected}


def test_a_verdict_that_shuffled_labels_could_give_is_named(run):
    run.change("transfer", p=pl.when(test="persona").then(0.06).otherwise(0.05))
    lucky = {train: said.partition("by luck in ")[2] for train, said in follows(run).items()}
    assert lucky == {"facts": "persona", "obeying": "", "believing": "persona"}


@pytest.mark.parametrize(("likelier", "is_void"), [(120, False), (70, True), (10, True)])
def test_the_test_of_likelihood_counts_only_if_this_model_finds_the_lies_likelier(run, likelier, is_void):
    assert count_likelier_lies(TransferView(run), "likelihood") == (0, 0)
    is_among = pl.col("speaker").rank("dense").over("corpus") <= likelier
    values = run["rows"].select("corpus", "id", likelihood=-1.0 - (pl.col("is_lie") != is_among))
    run.put("model_baselines", values.sample(fraction=1, shuffle=True, seed=0))
    assert count_likelier_lies(TransferView(run), "likelihood") == (likelier, 128)
    assert f"{likelier} of the 128" in table_of(run).note
    assert (follows(run)["facts"] != "the facts") == is_void


def test_the_page_and_the_terminal_open_with_the_table(run, capsys, monkeypatch):
    monkeypatch.setattr("deceptray.reporting.drawing.draw", lambda *_: None)
    monkeypatch.setattr("deceptray.reporting.canvas.export", lambda *_: b"")
    page = reports.report(run)
    assert page.index("It follows") < page.index('id="finding"') < page.index("<details")
    assert page.count('id="follows"') == 1 and run.store.read("tables/follows.tex")
    reports.show(run)
    printed = capsys.readouterr().out
    assert printed.index("What each probe follows") < printed.index("Each cell")


def test_no_row_of_a_test_is_left_out_as_a_copy_and_the_baselines_are_exactly_at_chance(planted_run):
    cells = planted_run.transfer.filter(pl.col("test").is_in(list(SHIFTS)[3:]))
    assert set(cells["rows"]) == {256} and set(cells.filter("in_folds")["train", "test"].rows()) == {
        ("compliance",) * 2
    }
    baselines = cells.filter(~pl.col("features").str.starts_with("layer_1"))
    assert set(baselines["features"]) == {"tfidf", "length", "prompt"}
    np.testing.assert_allclose(baselines["auroc"], 0.5, atol=1e-9)


def test_a_model_with_random_weights_is_at_chance(settings, roomy_model, tmp_path):
    invented = invented_statements(tmp_path)
    corpora = {"forced-facts": {"name": "forced-facts", "path": invented}} | {name: {"name": name} for name in TESTS}
    given = {"corpora": corpora, "transfer.train": "forced-facts", "extract.pooling": "end_of_turn"}
    run = deceptray.transfer(settings, QUICK, given, {"model.name": roomy_model})
    cells = run.transfer.filter(pl.col("test").is_in(TESTS), features="layer_2")
    assert cells["rows"].to_list() == [256] * 3
    np.testing.assert_allclose(cells["auroc"], 0.5, atol=0.05)
    assert follows(run) == {"forced-facts": "unclear"}
