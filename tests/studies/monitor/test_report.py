"""The page: the probe's tests first, and users' text only on request and only as text."""

import html
import re

import polars as pl
import pytest

from deceptray.evaluation.verdicts import BETTER, UNCLEAR
from deceptray.reporting import decimal, percent
from tests import reports
from tests.studies.monitor import making

HOSTILE = "Zzzq! </span></p><script>alert(1)</script> <img src=x> `x` &amp; </s> 話" + " Zzzq!" * 30


@pytest.fixture(scope="module")
def run(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shown")
    conversations = [making.transcript(seed, turns=2, words=6) for seed in range(12)]
    conversations[3][2]["content"] = HOSTILE
    logs = making.save(folder / "logs.jsonl", conversations, id=[f"=<b>{number}" for number in range(12)])
    return making.monitor(source, logs, folder / "run", "report.show_text=true", "monitor.false_alarm_rate=0.5")


def test_the_flagged_turns_are_shown_as_text_with_their_own_scores(run):
    page = reports.report(run, show_text=True)
    texts = re.findall(r'<p class="text">(.*?)</p>', page, re.DOTALL)
    shown = [html.unescape(re.sub(r'<span style="[^"<>]*">|</span>', "", text)) for text in texts]
    assert HOSTILE in shown and len(shown) == run.turns["flagged"].sum() < len(run.turns)
    assert not re.search("<script|<img src=x|<b>\\d", page)
    stored = run.highlights.join(run.turns, on=["id", "turn"])
    assert (stored["scores"].list.mean() - stored["score_right"]).abs().max() < 1e-5
    assert "'=<b>3" in run.store.read("tables/transcripts.csv").decode()

    threshold = run.about.analysis.threshold["score"]
    strengths = [strength for _, strength in reports.sections(run, True)["highlights"].highlights[0].pieces]
    assert [each > 0 for each in strengths] == [score > threshold for score in run.highlights["scores"][0]]
    assert "highlights" not in reports.sections(run, show_text=False)


def test_it_opens_with_the_probes_test_and_gives_both_rates(run):
    finding, test = reports.made(run).finding, run.probe_tests.row(0, named=True)
    assert str(decimal(test["auroc"], test["auroc_low"], test["auroc_high"])) in " ".join(finding.findings[:2])
    for rate in run.false_alarms["rate"][:2]:
        assert f"{percent(rate)}%" in reports.said(finding)


@pytest.mark.parametrize(
    ("change", "is_doubted"),
    [
        ({}, False),
        ({"verdict": UNCLEAR}, True),
        ({"is_own_corpus": True}, True),
        ({"baseline_auroc": 1.0}, True),
        ({"adjusted_auroc_low": 0.4}, True),
    ],
)
def test_a_probe_that_has_not_proved_itself_gets_a_banner(run, change, is_doubted):
    edited = reports.Edited(run.store, run.about)
    values = {"verdict": BETTER, "baseline_auroc": 0.5, "auroc_low": 0.9, "adjusted_auroc_low": 0.8} | change
    edited.change("probe_tests", **{name: pl.lit(value) for name, value in values.items()})
    assert bool(reports.made(edited).banners) == is_doubted
