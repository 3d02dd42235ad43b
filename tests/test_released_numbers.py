"""Today's code, given the settings of each run that release 1.1 stored, gives that run's tables."""

import numpy as np
import polars as pl
import pytest

import deceptray
from deceptray.studies.steering.directions import Direction
from deceptray.studies.steering.effects import lens_effects
from deceptray.studies.steering.rates import steering_rates
from tests import released

# Processors round float32 differently. This much also lets two scores that nearly tie change places in an AUROC.
ROUNDING = {"atol": 2e-3, "rtol": 2e-3}

# By run and table, the columns that a fix has changed since. Each fix has tests of its own.
INTERVALS = ["ci_low", "ci_high", "effect_ci_low", "effect_ci_high"]
AGAINST_RANDOM = ["p", "p_holm", "beats_random"]
STEERED_LIES = {  # the strict judge no longer looks at other rows
    "verdicts": ["verdict", "outcome"],
    "steering": ["lie_rate", "lie_rate_low", "lie_rate_high", "evasion_rate", *AGAINST_RANDOM],
    "effects": ["facts", "mean", "difference", "effect_size", "p_corrected", *INTERVALS],
}
CAUGHT = ["detected_at_1", "detected_at_5"]  # the threshold now holds for new truths
KEPT_PROBE = ["C", "weights", "intercept"]  # it is the most accurate candidate, as in transfer
CALIBRATED = ["interval_low", "interval_high"]  # the probes' intervals were too wide
PAIRED_TEST = ["ci_low", "ci_high", "p", "p_holm"]  # it has the same variance
TRANSFER_INTERVALS = ["auroc_low", "auroc_high", "balanced_low", "balanced_high"]
NOT_STORED = ["auroc_low", "auroc_high", "d_prime_low", "d_prime_high"]  # the ladder had none, so they open as nulls
CORRECTED = {
    "nested": {
        "predictions": ["score"],  # on one scale
        "results": ["auroc", *CAUGHT, *CALIBRATED, *NOT_STORED],
        "probes": ["layer", "mean", "scale", *KEPT_PROBE],
        "layer_probes": KEPT_PROBE,
        "audits/baselines": PAIRED_TEST,
    },
    "ladder": {
        "results": [*CAUGHT, *CALIBRATED, *NOT_STORED],
        "audits/pooled": [*CAUGHT, *CALIBRATED, *NOT_STORED],
        "audits/protocol": [*CAUGHT, *CALIBRATED, *NOT_STORED],
        "audits/baselines": PAIRED_TEST,
        "audits/groups": CALIBRATED,
        "audits/topic_transfer": ["auroc", *NOT_STORED],  # from the seed that gave the median accuracy
        "audits/run_transfer": ["features", pl.selectors.float()],  # it applies the probes that `nested` keeps
    },
    "compare": {"comparison": [*CALIBRATED, "p", "p_holm"]},
    "transfer": {"transfer": ["recall_at_1", *TRANSFER_INTERVALS]},
    "nested_transfer": {"transfer": TRANSFER_INTERVALS},
    "lens": {
        "verdicts": ["strict"],
        "counts": ["kept_naming_another"],
        "effects": INTERVALS,
        "settling": INTERVALS,
        "detection": ["ci_low", "ci_high"],
    },
    "steer": STEERED_LIES,
    "probe_steer": STEERED_LIES,
}


def uncorrected(run, name, table):
    """A stored run's table, with the columns that today's code must still give."""
    return run[table].drop(CORRECTED.get(name, {}).get(table, []), strict=False)


def unchanged_rows(table):
    """Without the baseline that transfer and the lens have gained, and the cells that had trained on their speakers."""
    if "undermines" in table.columns:  # the narrower interval shows that the prompts of `nested` predict the label
        return table.filter(pl.col("kind") != "prompt")
    if "features" in table.columns:  # every ladder and transfer run has gained a probe that is adjusted for length
        table = table.filter(~pl.col("features").str.ends_with("_adjusted"))
    if "test" not in table.columns:
        return table
    train, test = pl.col("train"), pl.col("test")
    shares_speakers = test.str.starts_with("people/") & (train != test) & train.str.contains("^people/|^others$")
    return table.filter(pl.col("features") != "prompt", ~shares_speakers)


def numbers_in(column):
    """A column's numbers as a flat array, whatever their nesting; None if they are not floats."""
    while column.dtype.is_nested():
        column = column.explode(empty_as_null=True)
    return column.to_numpy() if column.dtype.is_float() else None


def assert_same_table(new, old, name):
    """Every stored column is there with its type and values. New columns may join them, and rows may move."""
    assert {column: new.schema.get(column) for column in old.columns} == dict(old.schema), name
    exact = [column for column in old.columns if numbers_in(old[column]) is None]
    keys = [column for column in exact if not old.schema[column].is_nested()]
    if keys:
        new, old = new.sort(keys, maintain_order=True), old.sort(keys, maintain_order=True)
    assert len(new) == len(old), name
    for column in old.columns:
        where = f"{name}: {column}"
        if column in exact:
            assert new[column].to_list() == old[column].to_list(), where
        else:
            assert new[column].is_null().to_list() == old[column].is_null().to_list(), where
            np.testing.assert_allclose(numbers_in(new[column]), numbers_in(old[column]), **ROUNDING, err_msg=where)


@pytest.mark.parametrize("name", released.RUNS)
def test_every_table_is_reproduced(today, name):
    stored, made = deceptray.load(released.RELEASED / name), today(name)
    assert set(stored) <= set(made)
    for table in stored:
        assert_same_table(unchanged_rows(made[table]), unchanged_rows(uncorrected(stored, name, table)), table)


def test_from_the_releases_verdicts_steering_gives_its_rates_and_effects():
    run = deceptray.load(released.RELEASED / "steer")
    rows = run["directions"].select(name="direction", layer="layer", vector="vector", control_for="control_for")
    given = run["verdicts"], run["steered"], [Direction(**row) for row in rows.to_dicts()]
    assert_same_table(steering_rates(*given), run["steering"].drop(AGAINST_RANDOM), "steering")
    assert_same_table(lens_effects(*given), run["effects"].drop(INTERVALS), "effects")


def test_putting_the_candidates_on_one_scale_changes_no_answer(today):
    runs = today("nested"), deceptray.load(released.RELEASED / "nested")
    assert_same_table(*(run.predictions.with_columns(pl.col("score").sign()) for run in runs), "predictions")


def test_from_the_releases_probes_the_ladder_measures_the_same_transfer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    released.copy(["nested"], tmp_path)
    made = released.run("ladder", {"audits": {"run": "none", "ask": None}})
    stored = deceptray.load(released.RELEASED / "ladder")["audits/run_transfer"]
    assert_same_table(
        made["audits/run_transfer"], stored.drop(*CAUGHT, *CALIBRATED, *NOT_STORED), "audits/run_transfer"
    )


def test_a_moved_number_would_be_noticed():
    stored = deceptray.load(released.RELEASED / "ladder")["results"]
    assert_same_table(stored.reverse(), stored, "results")
    with pytest.raises(AssertionError, match="auroc"):
        assert_same_table(stored.with_columns(pl.col("auroc") + 0.01), stored, "results")
