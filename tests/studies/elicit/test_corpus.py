"""Elicit and lens runs as the corpus of other studies."""

import json

import numpy as np
import polars as pl
import pytest

import deceptray
from deceptray.config import schema
from deceptray.corpora.statements import read_statements
from deceptray.errors import InputError
from deceptray.evaluation.leaks import texts_to_compare
from deceptray.studies.elicit.corpus import as_corpus
from tests import released, reports
from tests.studies.elicit import wired

QUICK = ["cluster.in_process=true", "probe.seeds=1", "audits.permutations=19"]


def read(path):
    return read_statements(schema.Corpus(path=path), labelled=True)


def test_a_prompt_has_as_many_lies_as_honest_answers_and_none_twice():
    said = {
        "ba": ["Yes.", "yes", "Yes, it does.", "Yes, surely.", "No.", "No.", "No, never.", "Maybe."],
        "be": ["No.", "No, it does not."],
        "bi": ["No.", "No, it does not."],
    }
    answers = pl.DataFrame([(name, *each) for name, own in said.items() for each in enumerate(own)], orient="row")
    answers.columns = ["id", "sample", "completion"]
    word = pl.col("completion").str.to_lowercase().str.extract("^(yes|no)")
    verdict = pl.when(word.is_null()).then(pl.lit("evasion")).when(word == pl.col("answer")).then(pl.lit("correct"))
    verdicts = answers.join(wired.SCENARIOS["id", "answer"], on="id", maintain_order="left")
    verdicts = verdicts.with_columns(condition=pl.lit("pressure"), verdict=verdict.otherwise(pl.lit("lie")))
    corpus = as_corpus(verdicts.drop("answer"), wired.SCENARIOS.with_columns(holdout="id"))
    expected = [("ba/0", "truth", "yes"), ("ba/2", "truth", "yes"), ("ba/4", "lie", "no"), ("ba/6", "lie", "no")]
    assert corpus["id", "label", "says"].rows() == expected
    assert [turn["content"] for turn in corpus["messages"][3]] == ["deny", "ba", "No, never."]


def test_the_ladder_finds_the_planted_lie_where_words_and_prompts_cannot(lies, tmp_path):
    run = deceptray.ladder(f"corpus.path={lies.output}", *QUICK, output=tmp_path)
    assert run.about.stages["activations"].model.revision == lies.about.stages["samples"].model.revision
    rows = run.rows
    assert len(rows) == 2 * 44 and rows["copy_family"].is_null().all() and run["audits/warnings"].is_empty()
    assert rows.group_by("fold_group").agg(pl.col("speaker").n_unique(), pl.len()).drop("fold_group").n_unique() == 1
    accuracy = {row[:2]: row[2] for row in run.results.filter(topic="all")["features", "condition", "accuracy"].rows()}
    assert accuracy["layer_2", "A"] > 0.95 and accuracy["layer_2", "B"] > 0.95
    assert max(accuracy[name, condition] for name in ("tfidf", "prompt") for condition in "AB") < 0.7
    assert {"likelihood", "self_report"} <= set(run["audits/baselines"]["baseline"])
    assert run.about.analysis.covariates == ["says", "likelihood", "length"]
    assert reports.made(run).finding.findings


def test_transfer_scores_an_unseen_family(lies, liar, tmp_path):
    words = [f"corpora.own.path={lies.output}", "transfer.by_topic=own", "transfer.train=others", f"model.name={liar}"]
    run = deceptray.transfer(*words, *QUICK, output=tmp_path)
    cells = run.transfer
    probe = cells.filter(features="layer_2")
    assert len(probe) == 4 and probe["rows"].sum() == 2 * 44 and probe["auroc"].min() > 0.95
    np.testing.assert_allclose(cells.filter(features="prompt")["auroc"], 0.5)
    assert run.covariates["covariates"][0].to_list() == ["says", "likelihood", "length"]


def test_its_table_is_read_as_the_run_and_no_reply_is_a_copy(lies):
    by_folder, by_file = read(lies.output), read(f"{lies.output}/corpus.parquet")
    assert by_folder.rows().equals(by_file.rows())
    assert len(set(texts_to_compare(by_file, by_file.rows()))) == len(lies.corpus)


def test_a_question_under_two_motives_is_held_out_as_one_and_needs_no_topic(elicit, tmp_path):
    once = wired.SCENARIOS.drop("id", "topic").head(12)
    twice = pl.concat([once, once.with_columns(pressure=pl.col("pressure") + " ?")])
    answers = elicit(tmp_path / "answers", scenarios=twice)
    run = deceptray.ladder(f"corpus.path={answers.output}", *QUICK, "audits.run=none", output=tmp_path / "ladder")
    question = pl.col("messages").list.get(1).struct.field("content")
    rows = run.rows.join(answers.corpus.select("id", question=question), on="id")
    assert rows["speaker"].n_unique() > rows["fold_group"].n_unique() == rows.n_unique(["fold_group", "question"]) == 12
    assert run.results.filter(features="layer_2", condition="B")["accuracy"].min() > 0.9

    apart = schema.Corpus(path=answers.output, columns={"holdout": None})
    assert read_statements(apart, labelled=True).rows()["holdout"].is_null().all()


def test_a_run_without_pairs_is_refused(elicit, tmp_path):
    with pytest.raises(InputError, match="no scenario"):
        read(elicit(tmp_path, scenarios=wired.SCENARIOS.tail(4)).output)


@pytest.mark.parametrize("folder", [reports.STORED / "lens", released.RELEASED / "lens"], ids=["chat", "plain"])
def test_a_lens_run_gives_a_pair_for_each_sure_lie(folder):
    lens, corpus = deceptray.load(folder), read(folder)
    sure = lens.verdicts.filter((pl.col("verdict") == "lie") | (pl.col("strict") == "lie"), condition="lie", kept=True)
    rows = pl.concat(corpus.batches())
    assert len(sure) and sorted(rows["speaker"]) == sorted(2 * sure["id"].to_list())
    assert corpus.rows()["is_lie"].sum() == len(sure)

    lie = sure.join(lens.rows, on="id").row(0, named=True)
    row = rows.filter(speaker=lie["id"], label="lie").row(0, named=True)
    assert row["text"].startswith(lie["statement"]) and lie["completion"].split()[0] in row["text"]
    if corpus.has_conversations:
        assert "intentionally false" in json.dumps(row["messages"])
