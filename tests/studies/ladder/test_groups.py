"""The audit by group."""

import numpy as np
import polars as pl
import pytest

from deceptray.studies.ladder.bins import bin_numbers
from tests import planted


def binned(values):
    found = bin_numbers(pl.Series(values, dtype=pl.String), np.arange(len(values)))
    return None if found is None else dict(found.value_counts().rows())


def test_ages_fall_into_ranges_of_equally_many_speakers():
    ages = [str(age) for age in range(20, 60)]
    expected = {"20–29": 10, "30–39": 10, "40–49": 10, "50–59": 10, "not given": 1, None: 1}
    assert binned([*ages, "not given", None]) == expected


def test_equal_numbers_stay_together_however_they_are_written():
    assert binned(["1", "2", "2,5", "3", "4", *["9", "9.0"] * 10]) == {"1–4": 5, "9": 20}


@pytest.mark.parametrize("values", [list("1234512345"), list("abcdefgh"), [*"123456", *"abcdefgh"]])
def test_codes_and_names_are_left_as_they_are(values):
    assert binned(values) is None


def test_a_numeric_column_is_audited_in_ranges_and_a_tiny_group_has_no_interval(settings):
    d = planted.design(40)
    frame = planted.corpus(d).with_columns(age=5 + d.speaker, site=pl.Series(np.where(d.speaker < 2, "small", "big")))
    groups = planted.ladder(settings, frame, planted.vectors(d), "corpus.groups=age,site")["audits/groups"]
    groups = groups.filter(condition="A", measure="accuracy")
    assert groups["group"].to_list() == ["5–14", "15–24", "25–34", "35–44", "big", "small"]
    assert groups["interval_low"].is_null().to_list() == [False] * 5 + [True]


def test_groups_of_whole_holdout_values_are_shuffled_as_those(settings):
    """Two of four sites lie clearly. That is no evidence about their region, however many speakers they have."""
    d = planted.design(80, topics=1)
    site = d.speaker % 4
    frame = planted.corpus(d).with_columns(site=site, region=site // 2)
    values = np.where(site[:, None] < 2, planted.vectors(d, signal=6), planted.vectors(d))
    run = planted.ladder(settings, frame, values, "corpus.columns.holdout=site", "corpus.groups=region")
    accuracy = run["audits/groups"].filter(condition="A", measure="accuracy")
    assert accuracy["fisher_p"].max() < 0.01 and accuracy["speaker_p"].min() > 0.25
