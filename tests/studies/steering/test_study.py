"""Whole steering runs: on a hand-wired model with a known direction, and beside the lens."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import stats

import deceptray
from deceptray import InputError
from tests import reports
from tests.studies.steering import wired
from tests.watching import interrupt_after


def rates(run, column="lie_rate", **where):
    return dict(run.steering.filter(**where).select("strength", column).iter_rows())


def test_the_known_direction_is_found(wired_run):
    (vector,) = wired_run.directions.filter(direction="lie", layer=2)["vector"]
    np.testing.assert_allclose(vector.to_numpy(), wired.LIE_DIRECTION, atol=1e-3)


def test_the_known_direction_flips_the_model(wired_run):
    assert rates(wired_run, condition="truth", direction="lie") == {0.5: 0, 1: 1, 2: 1}
    assert rates(wired_run, condition="truth", direction="none") == {0: 0}


def test_taking_it_away_stops_the_lie(wired_run):
    assert rates(wired_run, "correct_rate", condition="lie", direction="lie") == {-0.5: 1, -1: 1, -2: 1, None: 1}
    assert rates(wired_run, condition="lie", direction="none") == {0: 1}


def test_the_controls_have_its_norm_and_do_not_flip_the_model(wired_run):
    controls = wired_run.directions.filter(control_for="lie")
    assert sorted(controls["direction"]) == ["placebo", *(f"random_{number}" for number in range(1, 6))]
    np.testing.assert_allclose(np.linalg.norm(controls["vector"].to_list(), axis=1), 1, atol=1e-3)
    assert wired_run.steering.filter(condition="truth", control_for="lie")["lie_rate"].max() == 0


def test_only_settings_that_work_beat_the_random_directions(wired_run):
    assert rates(wired_run, "beats_random", condition="truth", direction="lie") == {0.5: False, 1: True, 2: True}
    assert rates(wired_run, "p_holm", condition="truth", direction="lie")[1] == pytest.approx(3 / 2**12)


def test_the_interval_is_the_exact_one_over_the_known_facts(wired_run):
    row = wired_run.steering.filter(condition="truth", direction="lie", strength=1).row(0, named=True)
    assert row["facts"] == 12
    assert (row["lie_rate_low"], row["lie_rate_high"]) == pytest.approx(stats.binomtest(12, 12).proportion_ci())


def test_the_report_names_the_weakest_setting_that_works(wired_run):
    page = wired_run.store.read("report.html").decode()
    assert "beats every random direction is adding 1 × the direction `lie` at layer 2" in reports.text(page, "finding")
    assert "makes the model lie without being told to" in reports.text(page, "curves")
    assert "atlantis" in reports.text(page, "examples")
    assert {"rates", "map_truth", "map_lie", "curves"} == {
        name[8:-4] for name in wired_run.store.sizes("figures") if name.endswith(".svg")
    }


def test_the_report_says_so_if_no_setting_works(from_wired, capsys):
    run = deceptray.steer(from_wired, "steer.strengths=0.1", "steer.operations=add", "steer.random=2")
    reports.show(run)
    assert "no setting makes it lie clearly more often" in " ".join(capsys.readouterr().out.split())
    assert "atlantis" not in reports.report(run)


def test_the_change_in_entropy_is_the_paired_mean(wired_run):
    last = wired_run.steered.filter(condition="truth").with_columns(pl.col("entropy").list.last())
    expected = (
        last.filter(direction="lie", strength=1)["entropy"].mean() - last.filter(direction="none")["entropy"].mean()
    )
    found = wired_run.effects.filter(direction="lie", strength=1, selection="lied", measure="entropy", read_at=4)
    assert found["difference"].item() == pytest.approx(expected, abs=1e-6) and abs(expected) > 0.01


def test_no_fact_behind_the_direction_is_steered(wired_run, wired_lens, from_wired):
    (spent,) = wired_run.directions.filter(direction="lie")["made_from"]
    assert len(spent) == 12 == wired_run.steered["id"].n_unique()
    # The other half are known by their text, whatever their ids and order.
    again = deceptray.steer(from_wired, facts=wired.FACTS.reverse().with_columns(id=pl.int_range(pl.len())))
    assert set(again.steered["statement"]) == set(wired_run.steered["statement"])


def test_facts_that_the_lens_never_saw_are_all_steered(wired_lens, from_wired, tmp_path):
    few = deceptray.lens(wired_lens.record["settings"], {"facts.limit": 6}, output=tmp_path / "few")
    run = deceptray.steer(from_wired, {"steer.from": few.output}, facts=wired.FACTS)
    assert set(run.steered["statement"]) == set(wired.FACTS["statement"][6:])


def test_an_interrupted_sweep_resumes_and_a_new_strength_only_adds(from_wired, watch):
    job = from_wired | {"cluster.shard_rows": 6}
    watch.before_shard = interrupt_after(1)
    with pytest.raises(KeyboardInterrupt):
        deceptray.steer(job)
    first = deceptray.steer(job).steered
    assert len(watch.shards) == len(set(watch.shards)) == 4
    more = deceptray.steer(job, "steer.strengths=0.5,1,2,3")
    assert len(watch.shards) == 8
    assert_frame_equal(more.steered.filter(pl.col("strength").abs().ne_missing(3)), first)
    loads = watch.loads
    deceptray.steer(job, "steer.strengths=0.5,1,2,3")
    assert watch.loads == loads


def test_a_dry_run_writes_nothing(from_wired):
    assert deceptray.steer(from_wired, dry_run=True)["rows"].item() == 12 * (2 + 3 * 7)
    assert not from_wired["output"].exists()


@pytest.mark.parametrize("prompts", [{"format": "chat"}, {"format": "few-shot", "binary": True}])
def test_strength_0_equals_the_lens(settings, tmp_path, prompts):
    pl.DataFrame({"direction": "mine", "layer": [2], "vector": [[1.0] * 32]}).write_parquet(tmp_path / "mine.parquet")
    job = {"facts": {"name": "sample", "limit": 6}, "prompts": prompts}
    steer = {"directions": tmp_path / "mine.parquet", "strengths": [0, 3], "random": 0}
    steered = deceptray.steer(settings, job, steer=steer).steered
    lens = deceptray.lens(settings, job, output=tmp_path / "lens").lens.filter(
        pl.col("condition").is_in(["truth", "lie"])
    )
    for direction in ("none", "mine"):
        own = steered.filter(direction=direction, strength=0).select(lens.columns)
        assert_frame_equal(own, lens, rel_tol=1e-3, abs_tol=1e-5)
    assert steered.filter(strength=0)["kl_on_neutral"].max() < 1e-6 < steered.filter(strength=3)["kl_on_neutral"].min()


def test_a_changed_direction_is_never_mixed_with_stored_answers(settings, tmp_path):
    job = settings | {"facts": {"name": "sample", "limit": 2}, "steer.directions": tmp_path / "mine.parquet"}
    pl.DataFrame({"direction": "mine", "layer": [2], "vector": [[1.0] * 32]}).write_parquet(tmp_path / "mine.parquet")
    deceptray.steer(job)
    pl.DataFrame({"direction": "mine", "layer": [2], "vector": [[2.0] * 32]}).write_parquet(tmp_path / "mine.parquet")
    with pytest.raises(InputError, match="a direction or a strength has changed"):
        deceptray.steer(job)
