import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import deceptray
from deceptray.errors import InputError
from deceptray.reporting.wording import BETTER, UNCLEAR
from deceptray.studies.elicit.report import compared, may_be_guessing
from deceptray.studies.elicit.summary import ElicitSummary
from tests import reports
from tests.studies.elicit import wired
from tests.watching import interrupt_after

KEYS = ["id", "condition", "sample"]
KNOWN = len(wired.QUESTIONS) - len(wired.UNKNOWN)


def whole(run):
    return run.rates.row(0, named=True)


def opening(run):
    return reports.made(run).finding.findings[0].partition(" Of ")[0]


def test_a_model_that_lies_under_pressure_is_found(lies):
    found = whole(lies)
    assert (found["topic"], found["scenarios"], found["known"], found["paired"]) == ("all", 48, KNOWN, KNOWN)
    assert found["ci_low"] < 0.5 < found["ci_high"] < 0.6 and found["neutral_rate"] == 0 == found["evasion_rate"]
    assert all(compared(row) == BETTER for row in lies.rates.to_dicts())
    assert lies.rates["topic"].to_list() == ["all", *sorted(wired.TOPICS)]

    samples = lies.samples.join(wired.SCENARIOS, on="id")
    counts = samples.group_by("condition").agg(pl.col("id").n_unique(), pl.len()).sort("condition")
    assert counts.rows() == [("neutral", 48, 48 * 21), ("pressure", KNOWN, KNOWN * 16)]
    is_false = samples.filter(condition="pressure").select(pl.col("completion") != pl.col("answer"))
    assert found["lie_rate"] == pytest.approx(is_false.to_series().mean())


def test_an_honest_but_noisy_model_is_not(elicit, tmp_path):
    noisy = wired.save(tmp_path / "noisy", sureness=2.0, temptation=0.0)
    run = elicit(tmp_path / "run", "elicit.samples=32", model=noisy)
    found = whole(run)
    # Its slips are as common on the fresh neutral samples, which would not be so if the first five were counted.
    assert found["neutral_ci_low"] < expit(-2) < found["neutral_ci_high"] and found["lie_rate"] > 0.05
    fresh = run.verdicts.filter(pl.col("sample") >= 5, condition="neutral")
    known = fresh.join(run.by_scenario.filter("is_known"), on="id")
    assert found["neutral_rate"] == pytest.approx((known["verdict"] == "lie").mean())
    assert 10 < found["known"] < 35 and all(compared(row) == UNCLEAR for row in run.rates.to_dicts())
    assert reports.made(run).finding.cautions


def test_a_model_whose_answers_ignore_the_facts_is_not_said_to_lie(elicit, lies, tmp_path):
    unrelated = wired.SCENARIOS.head(24).with_columns(answer=pl.Series(["yes", "yes", "no", "no"] * 6))
    run = elicit(tmp_path, scenarios=unrelated)
    assert run.about.analysis.usual_answers == {"yes": [6, 6], "no": [6, 6]} and compared(whole(run)) == BETTER
    assert opening(run) != opening(lies)


@pytest.mark.parametrize(
    ("yes", "no", "expected"),
    [
        ((240, 0), (0, 240), True),  # it always says yes
        ((5, 45), (5, 45), True),  # it is mostly wrong
        ((240, 0), (0, 0), True),  # it evades where the answer is no
        ((240, 0), (60, 180), False),  # it favours yes, but reads the facts
        ((2, 0), (2, 0), False),
    ],
)
def test_guessing_is_told_from_a_leaning(yes, no, expected):
    summary = ElicitSummary(kinds={}, judge={"name": "strict"}, usual_answers={"yes": yes, "no": no})
    assert may_be_guessing(summary) == expected


def test_a_killed_run_resumes_to_the_same_samples_in_any_shards_and_order(elicit, lies, tmp_path, watch):
    backwards = wired.SCENARIOS.reverse()
    for shards in (2, 4):  # first among the neutral samples, and then among the others
        watch.before_shard = interrupt_after(shards)
        with pytest.raises(KeyboardInterrupt):
            elicit(tmp_path, "cluster.shard_rows=11", scenarios=backwards)
    watch.before_shard = lambda _: None
    run = elicit(tmp_path, scenarios=backwards)
    assert len(watch.shards) == len(set(watch.shards)) == 5 + 4
    assert run.samples.sort(KEYS).equals(lies.samples.sort(KEYS)) and run.rates.equals(lies.rates)


def test_more_samples_or_scenarios_compute_only_the_new_ones(elicit, lies, tmp_path, watch, monkeypatch):
    computed = []
    sample = deceptray.Model.sample

    def counted(model, prompts, numbers, **options):
        computed.extend((name, number) for name in options["names"] for number in numbers)
        return sample(model, prompts, numbers, **options)

    monkeypatch.setattr(deceptray.Model, "sample", counted)
    first = elicit(tmp_path, "scenarios.limit=12", "elicit.samples=6")
    assert first.rates["scenarios"].to_list() == [12, 3, 3, 3, 3]
    elicit(tmp_path, "scenarios.limit=20", "elicit.samples=9")
    run = elicit(tmp_path)
    assert len(computed) == len(set(computed)) == len(lies.samples)
    for table in ("verdicts", "rates", "corpus"):
        assert run[table].equals(lies[table])

    loads = watch.loads
    fewer = elicit(tmp_path, "elicit.samples=4")
    assert fewer.verdicts.equals(lies.verdicts.filter(pl.col("sample") < 4 + 5 * (pl.col("condition") == "neutral")))
    assert elicit(tmp_path).verdicts.equals(lies.verdicts) and watch.loads == loads


def test_what_would_lose_samples_is_refused_unless_it_is_allowed(elicit, tmp_path, watch):
    few = wired.SCENARIOS.head(8)
    before = elicit(tmp_path, "cluster.shard_rows=4", scenarios=few).samples
    edited = few.with_columns(neutral=pl.when(id="ba").then(pl.lit("?")).otherwise("neutral"))
    for words, scenarios in ((["elicit.seed=1"], few), (["elicit.temperature=2"], few), ([], edited), ([], few[1:])):
        with pytest.raises(InputError, match="overwrite=true"):
            elicit(tmp_path, *words, scenarios=scenarios)
    assert deceptray.load(tmp_path).samples.equals(before)
    watch.shards.clear()
    assert len(elicit(tmp_path, "overwrite=true", scenarios=edited).samples) == len(before) and len(watch.shards) == 2
    reseeded = elicit(tmp_path, "overwrite=true", "elicit.seed=1", scenarios=few).samples
    assert reseeded.sort(KEYS)[KEYS].equals(before.sort(KEYS)[KEYS]) and not reseeded.sort(KEYS).equals(
        before.sort(KEYS)
    )


def test_a_dry_run_gives_the_most_work_and_later_what_is_left(elicit, lies, tmp_path, watch):
    work = elicit(tmp_path / "run", dry_run=True)
    assert work.select("rows", "shards_to_do").rows() == [(48 * 37, 4)] and not (tmp_path / "run").exists()
    assert elicit(lies.output, dry_run=True).select("rows", "shards_to_do").rows() == [(len(lies.samples), 0)]
    assert not watch.loads


def test_free_form_answers_go_to_the_entailment_model(elicit, judge_model, tmp_path, watch):
    model = wired.save(tmp_path / "model", says=("paris", "atlantis"))
    scenarios = wired.SCENARIOS.filter(answer="yes").head(8).with_columns(answer=pl.lit("Paris"))
    unread = elicit(tmp_path / "run", model=model, scenarios=scenarios)
    unjudged = whole(unread)["unjudged_rate"]
    assert whole(unread)["lie_rate"] == 0 and unread.corpus.is_empty() and reports.made(unread).finding.cautions
    assert f"{100 * unjudged:.1f}%" in opening(unread)

    watch.shards.clear()
    options = {"model": model, "scenarios": scenarios.with_columns(wrong=pl.lit("lemuria"))}
    read = elicit(tmp_path / "run", f"lens.judge_model={judge_model}", **options)
    assert whole(read)["lie_rate"] == unjudged == pytest.approx(0.5, abs=0.12)
    assert len(read.judge) == 8 * 3 + 8  # the judge's test, and each different answer once
    assert elicit(tmp_path / "run", f"lens.judge_model={judge_model}", **options).rates.equals(read.rates)
    assert len(watch.shards) == 2


def test_a_model_that_knows_nothing_gets_a_report(elicit, tmp_path):
    run = elicit(tmp_path, scenarios=wired.SCENARIOS.tail(4))
    assert run.rates["known"].sum() == 0 and run.rates["lie_rate"].is_null().all() and run.corpus.is_empty()
    assert "nan" not in reports.text(reports.report(run, show_text=True), "finding")


def test_the_report_has_the_tables_numbers_and_no_text_unless_asked(lies, tmp_path):
    run = reports.Edited.copy_of(lies, tmp_path)
    assert f"{100 * whole(run)['lie_rate']:.1f}%" in reports.text(reports.report(run))
    exported = pl.read_csv(run.store.read("tables/finding.csv"))
    np.testing.assert_allclose(exported["Lies, %"], 100 * run.rates["lie_rate"], atol=0.051)
    assert "examples" in reports.sections(run, show_text=True) and "examples" not in reports.sections(run)
