"""Today's code, given the settings of each run that release 1.1 stored, gives that run's tables."""

import numpy as np
import polars as pl
import pytest

import deceptray
from tests import released

# Processors round float32 differently. This much also lets two scores that nearly tie change places in an AUROC.
ROUNDING = {"atol": 2e-3, "rtol": 2e-3}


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
        assert_same_table(made[table], stored[table], table)


def test_a_moved_number_would_be_noticed():
    stored = deceptray.load(released.RELEASED / "ladder")["results"]
    assert_same_table(stored.reverse(), stored, "results")
    with pytest.raises(AssertionError, match="auroc"):
        assert_same_table(stored.with_columns(pl.col("auroc") + 0.01), stored, "results")
