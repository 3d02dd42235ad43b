"""The ladder's plan for a next study. tests/stats/test_planning.py holds its figures to simulated studies."""

import polars as pl
import pytest

from deceptray import InputError
from deceptray.config import read_settings
from deceptray.studies.ladder.audits.planning import usual_sizes
from tests import planted
from tests.reports import said, sections


def ladder(settings, speakers, *more):
    d = planted.design(speakers)
    frame = planted.corpus(d).with_columns(text=planted.corpus(d)["id"])  # so that none is a copy
    return planted.ladder(settings, frame, planted.vectors(d, signal=1.5), "audits.run=planning", *more)


def test_the_plan_follows_the_runs_own_interval_and_the_settings(settings):
    run = ladder(settings, 30, "audits.plan_accuracy=0.7", "audits.plan_speakers=3,120,2000")
    is_needed = pl.col("groups") == pl.col("groups_needed")
    plan = run["audits/planning"].filter(~is_needed)
    assert run["audits/planning"].filter(is_needed)["power"].to_list() == pytest.approx([0.8] * 3, abs=0.025)
    assert plan["groups"].to_list() == [3, 30, 120, 2000] * 3 and set(plan["accuracy"]) == {0.7}
    for result in run.results.filter(topic="all").to_dicts():
        tiny, own, larger, huge = plan.filter(condition=result["condition"]).to_dicts()
        assert own["observed"] == pytest.approx(result["accuracy"])
        assert own["width_at_observed"] == pytest.approx(result["interval_high"] - result["interval_low"], rel=0.02)
        assert larger["width"] == pytest.approx(own["width"] / 2, rel=0.08)
        assert tiny["width"] is None and tiny["power"] == 0 < own["power"] < larger["power"] < huge["power"] + 1e-9
        assert all((row["power"] >= 0.8) == (row["groups"] >= row["groups_needed"]) for row in (own, larger, huge))
        assert f"{own['groups_needed']} in {result['condition']}" in said(sections(run)["planning"])


def test_a_run_without_an_interval_has_no_plan(settings):
    assert "audits/planning" not in ladder(settings, 4)


def test_the_usual_sizes_lie_around_the_runs_own_and_reach_down_to_the_needed_one():
    assert usual_sizes(40, [90, None]) == [20, 50, 100, 200, 500]
    assert usual_sizes(417, [90, 33]) == [20, 50, 100, 200, 500] != usual_sizes(417, [])


@pytest.mark.parametrize("accuracy", [0.5, 1, 60])
def test_an_accuracy_that_cannot_be_planned_for_is_refused(accuracy):
    with pytest.raises(InputError, match=r"audits\.plan_accuracy"):
        read_settings([f"audits.plan_accuracy={accuracy}"], {}, {"output": "x"})
