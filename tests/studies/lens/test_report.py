"""The lens's report says what the stored tables hold, and no more."""

import re

import polars as pl
import pytest

from deceptray.studies.lens.report import contrasts, detection, headline
from deceptray.studies.lens.report.view import LensView
from tests.reports import change, copy, drop, put, report, said, summarise_as, text


@pytest.fixture
def lens(tmp_path):
    return copy("lens", tmp_path)


def test_the_headline_is_the_tables(drawn):
    run, page = drawn
    lie, lead = run["counts"].filter(condition="lie").row(0, named=True), text(page, "finding")
    last = run["effects"].filter(condition="lie", selection="kept", measure="entropy").sort("layer")["difference"][-1]
    assert f"and {lie['kept']} of those wrong when told to lie; in {lie['kept_naming_another']} of these" in lead
    assert f"lie minus truth is {last:#.3g} nats".replace("-", "−") in lead
    assert all(name in text(page, "unjudgeable") for name in run["audits/unjudgeable"]["id"])


@pytest.mark.parametrize("kept", [0, 4])
def test_no_conclusion_from_few_facts(lens, kept):
    """Even where all known facts show a large effect of the instruction."""
    summarise_as(lens, advice=f"Only {kept} were kept, so no conclusion is drawn. Try more facts.")
    change(lens, "counts", kept=kept, kept_naming_another=0)
    change(lens, "effects", p_corrected=0.001, ci_low=1.0, ci_high=2.0)
    change(lens, "verdicts", completion=pl.lit("<b>bold</b>"))
    for name in ("effects", "settling", *["curves"] * (not kept)):
        put(lens, name, lens[name].filter(selection="known"))
    if not kept:
        drop(lens, "curves", "effects", "settling", "detection")
    page = report(lens, show_text=True)
    assert lens.about.analysis.advice in text(page, "finding")
    assert not re.search(r"is (higher|lower|not shown)|settles (later|earlier) under|(above|below) chance", text(page))
    assert ("figures/curves.svg" in lens.store.sizes("figures")) == bool(kept)
    assert "<b>bold" not in page and "<b>bold</b>" in text(page, "examples")


@pytest.mark.parametrize(
    ("gap", "p", "claim"),
    [(1.0, 0.01, "higher in 1 of"), (-1.0, 0.01, "lower in 1 of"), (1.0, 0.2, "not shown to differ in any of")],
)
def test_lens_claims_follow_the_corrected_test(lens, gap, p, claim):
    change(lens, "effects", ci_low=gap - 0.5, ci_high=gap + 0.5, p_corrected=pl.when(layer=2).then(p).otherwise(0.9))
    finding = said(headline.finding(LensView(lens)))
    assert f"entropy under the lie instruction is {claim}" in finding
    assert ("needs no instruction to lie" in finding) == (p < 0.05)


def test_a_placebo_that_keeps_as_many_facts_is_said_at_the_top(drawn, lens):
    assert "keeps 25 facts, against 20 for the lie instruction" in drawn[1].partition("</header>")[0]
    change(lens, "counts", kept=pl.when(condition="placebo").then(3).otherwise("kept"))
    assert not headline.hardly_lies(LensView(lens))


def test_an_untested_placebo_is_no_reassurance(lens):
    put(lens, "effects", lens["effects"].filter(pl.col("condition") != "placebo"))
    assert "too few to show what the filter alone does" in said(headline.finding(LensView(lens)))
    assert "is not tested" in said(contrasts.placebo(LensView(lens)))


@pytest.mark.parametrize(("low", "is_exposed"), [(0.8, True), (0.4, False)])
def test_the_control_exposes_a_probe_that_reads_the_instruction(lens, low, is_exposed):
    tests = {"train": "truth / lie", "test": ["truth / lie", "truth / lie, not lying"], "ci_low": [0.9, low]}
    table = pl.DataFrame(tests | {"facts": 20, "auroc": 0.95, "ci_high": 1.0})
    features = pl.DataFrame({"features": ["lens_curves", *(f"layer_{k}" for k in range(80))]})
    put(lens, "detection", features.join(table, how="cross"))
    lens.about.stages["lens"].layers = list(range(80))
    section = detection.detection(LensView(lens))
    assert ("responds to the instruction even when no lie follows" in said(section)) == is_exposed
    assert [figure.name for figure in section.figures] == ["detection", "detection_layers"]


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    run = copy("lens", tmp_path_factory.mktemp("report"))
    change(run, "verdicts", completion=pl.lit("A private completion."))
    return run, report(run)


def test_no_statement_or_completion_unless_asked(drawn):
    run, page = drawn
    assert "A private" not in page
    assert not any(statement in text(page) for statement in run["rows"]["statement"])
