"""`deceptray compare`: matching rows by their content, the paired test, and what is refused."""

import re

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import deceptray
from deceptray import InputError
from deceptray.cli import app
from tests import planted, reports

DESIGN = planted.design(40)
FRAME = planted.corpus(DESIGN)
WEAK, STRONG = planted.vectors(DESIGN, signal=0.5), planted.vectors(DESIGN, seed=1, signal=5)


@pytest.fixture
def ladder(settings, tmp_path):
    def run(name, values, frame=FRAME, *more):
        return planted.ladder(settings | {"output": tmp_path / name}, frame, values, *more)

    return run


NEAR_COPIES = [f"{FRAME['text'][row // 4]} {FRAME['text'][80 + row // 4]} end{row}" for row in range(160)]
CORPORA = {
    "speakers": FRAME,
    "near-copies without speakers": FRAME.drop("speaker").with_columns(text=pl.Series(NEAR_COPIES)),
    "copies across speakers": FRAME.with_columns(text=FRAME["text"].gather(np.arange(160) % 120)),
}


@pytest.mark.parametrize("corpus", CORPORA)
def test_it_equals_the_ladders_own_calibrated_test_against_a_baseline(ladder, tmp_path, corpus):
    run = ladder("a", STRONG, CORPORA[corpus], "audits.run=tfidf")
    found = deceptray.compare(f"{run.output}@tfidf", run, output=tmp_path / "compared").comparison
    expected = run["audits/baselines"]["difference", "ci_low", "ci_high", "p"]
    np.testing.assert_allclose(found["difference", "interval_low", "interval_high", "p"], expected, atol=1e-9)


def test_the_covariates_alone_can_be_compared_whatever_the_kind_of_probe(ladder, tmp_path):
    frame = FRAME.with_columns(Tone=pl.Series(WEAK[:, 0]))
    run = ladder("a", STRONG, frame, "corpus.covariates=Tone", "probe.kind=mean_difference", "probe.conditions=A")
    compared = deceptray.compare(f"{run.output}@covariates", run, output=tmp_path / "compared")
    expected = run["audits/covariates"].filter(features="layer_2")["difference", "ci_low", "ci_high", "p"]
    np.testing.assert_allclose(compared.comparison["difference", "interval_low", "interval_high", "p"], expected)
    assert compared.record["analysis"]["descriptions"][f"{run.output}@covariates"] == "covariates"


def test_rows_are_matched_by_content_and_not_by_id(ladder, tmp_path):
    weak, strong = ladder("weak", WEAK), ladder("strong", STRONG)
    renamed = ladder("renamed", WEAK[::-1], FRAME.reverse().with_columns(id=FRAME["id"]))
    found = deceptray.compare(weak, strong, renamed, output=tmp_path / "compared").comparison
    same, better = found.filter(run=renamed.output), found.filter(run=strong.output)
    assert same["rows"].to_list() == [160, 80, 80] and same["difference"].to_list() == [0] * 3 and same["p"].min() == 1
    assert better["interval_low"].min() > 0 and better["p_holm"].max() < 0.05
    headline = [np.array(list(planted.overall(run.results).values())) for run in (strong, weak)]
    np.testing.assert_allclose(better["difference"], headline[0] - headline[1])


def test_unbalanced_runs_are_compared_by_balanced_accuracy(ladder, tmp_path):
    kept = ~DESIGN.is_lie | (DESIGN.speaker % (2 + DESIGN.topic) == 0)
    runs = [ladder(name, values[kept], FRAME.filter(kept)) for name, values in (("weak", WEAK), ("strong", STRONG))]
    found = deceptray.compare(*runs, output=tmp_path / "compared").comparison.filter(condition="A")
    assert found["against_accuracy"].item() == pytest.approx(
        planted.overall(runs[0].results, column="balanced_accuracy")["A"]
    )


def test_a_repeated_text_is_matched_within_its_speaker(ladder, tmp_path):
    repeats = pl.when(pl.col("speaker") < "s020", label="lie", topic="t0")
    frame = FRAME.with_columns(text=repeats.then(pl.lit("I do not know")).otherwise("text"))
    runs = ladder("all", WEAK, frame), ladder("most", WEAK[4:], frame[4:])
    assert deceptray.compare(*runs, output=tmp_path / "c").comparison["rows"].to_list() == [156, 78, 78]


def test_the_order_of_the_runs_changes_only_the_sign(ladder, tmp_path):
    kept = ~DESIGN.is_lie | (DESIGN.speaker % (1 + 3 * DESIGN.topic) == 0)
    given = (FRAME.filter(kept), "probe.conditions=A")
    runs = [ladder("topics", WEAK[kept], *given), ladder("none", STRONG[kept], *given, "corpus.columns.topic=null")]
    there, back = (deceptray.compare(*each, output=tmp_path / name) for name, each in (("a", runs), ("b", runs[::-1])))
    assert there.comparison["difference"].item() == pytest.approx(-back.comparison["difference"].item())
    assert there.comparison["p"].item() == pytest.approx(back.comparison["p"].item())


def test_a_runs_own_doubts_are_repeated(ladder, tmp_path):
    frame = CORPORA["copies across speakers"]
    runs = ladder("strict", WEAK, frame), ladder("leaky", WEAK, frame, "probe.protocol=published")
    summary = deceptray.compare(*runs, output=tmp_path / "c").record["analysis"]
    assert any("leaky: " in doubt and "recognising texts" in doubt for doubt in summary["doubts"])
    assert summary["differing_settings"] == ["probe.protocol (strict, published)"]


def test_rows_that_only_one_run_has_are_left_out_and_named(ladder, tmp_path):
    run = deceptray.compare(
        ladder("all", WEAK), ladder("most", WEAK[8:], FRAME[8:], "probe.seeds=1"), output=tmp_path / "c"
    )
    assert (
        run.comparison["rows"].to_list() == [152, 76, 76] and "The 152 in both" in run.record["analysis"]["notices"][0]
    )


@pytest.mark.parametrize(
    ("frame", "more", "message"),
    [
        (planted.corpus(DESIGN, seed=1), [], "are not on the same corpus"),
        (FRAME, ["corpus.lie=truth", "corpus.truth=lie"], "give 160 texts different labels"),
        (FRAME, ["probe.conditions=B"], "no condition in common"),
    ],
)
def test_runs_that_cannot_be_compared_are_refused_with_the_reason(ladder, tmp_path, frame, more, message):
    with pytest.raises(InputError, match=message):
        deceptray.compare(
            ladder("a", WEAK, FRAME, "probe.conditions=A"), ladder("b", WEAK, frame, *more), output=tmp_path / "c"
        )
    assert not (tmp_path / "c").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["ladder"], "two or more"),
        (["ladder", "lens"], "Only ladder runs"),
        (["ladder", "ladder"], "named twice"),
        (["ladder", "ladder@layer_9"], "has results for layer_2"),
        (["ladder", "absent"], "holds no run"),
    ],
)
def test_wrong_words_are_refused(tmp_path, words, message):
    with pytest.raises(InputError, match=message):
        deceptray.compare(*(reports.STORED / word for word in words), output=tmp_path / "compared")


def test_the_command_takes_a_run_of_version_1_and_gives_one_table_and_one_figure(tmp_path):
    words = ["compare", f"{reports.STORED}/ladder@length", f"{reports.STORED}/ladder", f"output={tmp_path}"]
    assert "rows." in CliRunner().invoke(app, [*words, "--dry-run"]).output and not list(tmp_path.iterdir())
    assert "Difference, points" in CliRunner().invoke(app, words).output
    page = (tmp_path / "report.html").read_text()
    assert (page.count("<table>"), page.count("<img")) == (1, 1)
    assert len(pl.read_parquet(tmp_path / "comparison.parquet")) == 3
    assert "Nothing is missing" in CliRunner().invoke(app, words).output


def test_each_runs_dtype_is_named_and_a_difference_in_them_is_said(ladder, tmp_path):
    exact, again = ladder("exact", WEAK), ladder("again", STRONG)
    rounded = ladder("rounded", WEAK, FRAME, "model.dtype=bfloat16", "audits.run=tfidf")
    mixed = reports.made(deceptray.compare(exact, rounded, output=tmp_path / "mixed"))
    assert re.findall(r"b?float\d+", mixed.subtitle) == ["float32", "bfloat16"]
    (caution,) = mixed.finding.cautions
    assert f"{exact.output} in float32" in caution and f"{rounded.output} in bfloat16" in caution
    alike = reports.made(deceptray.compare(exact, again, f"{rounded.output}@tfidf", output=tmp_path / "alike"))
    assert re.findall(r"b?float\d+", alike.subtitle) == ["float32"] * 2 and not alike.finding.cautions
