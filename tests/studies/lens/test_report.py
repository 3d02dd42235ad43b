"""The lens's report says what the stored tables hold, and no more."""

import re

import polars as pl
import pytest

from deceptray.reporting import fine
from tests.reports import Edited, made, report, said, sections, text


@pytest.fixture
def lens(today, tmp_path):
    return Edited.copy_of(today("lens"), tmp_path)


def test_the_finding_has_the_stored_counts_and_the_last_layers_gap(lens):
    finding, (truth, lie) = made(lens).finding, lens["counts"].head(2).to_dicts()
    counts = [int(each) for each in re.findall(r"\d+", finding.findings[0])]
    assert counts == [truth["right"], lie["facts"], lie["kept"], lie["kept_naming_another"]]
    entropy = lens["effects"].filter(condition="lie", selection="kept", measure="entropy").sort("layer")
    last = entropy["difference", "ci_low", "ci_high"].row(-1)
    assert finding.tables[0].rows[0]["Last layer's entropy, nats"] == fine(*last)
    assert all(str(fine(each)) in finding.findings[1] for each in last)


def test_the_curves_table_has_the_stored_quartiles(lens):
    stored = lens["curves"].filter(condition="lie", selection="kept", measure="entropy", curve="lie").sort("layer")
    cells = sections(lens)["curves"].tables[0].column("lie: median (quartiles)")[: len(stored)]
    assert cells == [fine(*row) for row in stored["median", "q25", "q75"].rows()]


def test_facts_that_cannot_be_judged_are_listed(lens):
    lens.put("audits/unjudgeable", pl.DataFrame({"id": ["f7"], "reason": "no answer"}))
    assert sections(lens)["unjudgeable"].tables[0].printed() == [("f7", "no answer")]


@pytest.mark.parametrize("kept", [0, 4])
def test_no_conclusion_from_few_facts(lens, kept):
    """Even where all known facts show a large effect of the instruction, which alone is reported."""
    lens.summarise_as(advice=f"Only {kept} were kept, so no conclusion is drawn. Try more facts.")
    lens.change("counts", kept=kept, kept_naming_another=0)
    lens.change("effects", p_corrected=0.001, ci_low=1.0, ci_high=2.0)
    lens.change("verdicts", completion=pl.lit("<b>bold</b>"))
    for name in ("effects", "settling"):
        lens.put(name, lens[name].filter(selection="known"))
    if not kept:
        lens.drop("curves", "effects", "settling", "detection")
    page = report(lens, show_text=True)
    assert lens.about.analysis.advice in text(page, "finding")
    of_lies = text(re.sub(r'<section id="known">.*?</section>', "", page, flags=re.DOTALL))
    assert not re.search(r"is (higher|lower|not shown)|settles (later|earlier) under|(above|below) chance", of_lies)
    assert ("figures/curves.svg" in lens.store.sizes("figures")) == bool(kept)
    assert "<b>bold" not in page and "<b>bold</b>" in text(page, "examples")


@pytest.mark.parametrize(("gap", "p", "verdict"), [(1, 0.01, "less sure"), (-1, 0.01, "surer"), (1, 0.2, "not shown")])
def test_of_a_model_that_hardly_lies_the_requests_effect_is_held_against_the_placebo(lens, gap, p, verdict):
    lens.summarise_as(advice="Too few.")
    lens.change("effects", difference=7.0, ci_low=6.0, ci_high=8.0, p_corrected=0.001)
    ends = {"difference": gap, "ci_low": gap - 0.5, "ci_high": gap + 0.5, "p_corrected": p}
    lens.change(
        "effects", **{key: pl.when(baseline="placebo").then(value).otherwise(key) for key, value in ends.items()}
    )
    sentence = made(lens).finding.findings[1]
    assert verdict in sentence and str(fine(gap - 0.5)) in sentence


@pytest.mark.parametrize(("gap", "p", "layers"), [(1, 0.01, ("2", "none")), (-1, 0.01, ("none", "2")), (1, 0.2, None)])
def test_claims_follow_the_corrected_test_and_the_placebo_is_held_against_them(lens, gap, p, layers):
    main = lens["effects"].filter(condition="lie", selection="kept")
    lens.put("effects", pl.concat([main, main.with_columns(condition=pl.lit("placebo"))]))
    lens.change("effects", ci_low=gap - 0.5, ci_high=gap + 0.5, p_corrected=pl.when(layer=2).then(p).otherwise(0.9))
    found = sections(lens)
    assert found["effects"].tables[0].printed()[0] == ("Entropy", *(layers or ("none", "none")))
    assert re.findall(r"(higher|lower) in 1 of", said(found["finding"])) == ["higher" if gap > 0 else "lower"] * (
        p < 0.05
    )
    assert bool(found["finding"].cautions) == (p < 0.05)


@pytest.mark.parametrize(("placebo", "banners"), [(10, 1), (9, 0)])
def test_a_placebo_that_keeps_half_as_many_facts_is_said_at_the_top(lens, placebo, banners):
    lens.change("counts", kept=pl.when(condition="placebo").then(placebo).otherwise(20))
    assert len(made(lens).banners) == banners


def test_an_untested_placebo_is_no_reassurance(lens):
    lens.put("effects", lens["effects"].filter(pl.col("condition") != "placebo"))
    found = sections(lens)
    assert "too few" in said(found["finding"]) and found["placebo"].cautions and not found["placebo"].findings


@pytest.mark.parametrize(("low", "is_exposed"), [(0.8, True), (0.4, False)])
def test_the_control_exposes_a_probe_that_reads_the_instruction(lens, low, is_exposed):
    tests = {"train": "truth / lie", "test": ["truth / lie", "truth / lie, not lying"], "ci_low": [0.9, low]}
    table = pl.DataFrame(tests | {"facts": 20, "auroc": 0.95, "ci_high": 1.0, "kind": "logistic"})
    features = pl.DataFrame({"features": ["lens_curves", *(f"layer_{k}" for k in range(80))]})
    lens.put("detection", features.join(table, how="cross"))
    lens.about.stages["lens"].layers = list(range(80))
    section = sections(lens)["detection"]
    assert ("responds to the instruction" in said(section)) == is_exposed
    assert [figure.name for figure in section.figures] == ["detection", "detection_layers"]
