"""What a survey or a program writes in the place of an answer is never probed as a statement."""

import polars as pl
import pytest

import deceptray
from deceptray.corpora.non_answers import REASON
from tests import planted
from tests.corpora.reading import corpus, rows_of
from tests.saving import workbook, write

SAID = ["I swim.", "No", "99", "NA is where I live.", "-9", "None"]
MARKS = ["NA", "n/a", "-99", "-999.0", " #N/A ", "NULL", "-", "."]


def probed(found):
    return [text for text, is_lie in rows_of(found, "text", "is_lie") if is_lie is not None]


def table(texts, **columns):
    return pl.DataFrame({"text": texts, "label": [("lie", "truth")[row % 2] for row in range(len(texts))], **columns})


def test_marks_are_left_out_and_counted():
    found = corpus(table(SAID + MARKS))
    assert probed(found) == SAID
    assert [row for _, row in found.left_out.reasons[REASON].rows] == list(range(7, 15))


def test_a_code_in_a_wide_workbook_costs_only_its_own_cell(tmp_path):
    path = write(tmp_path, "a.xlsx", workbook(A=[["said", "made up"], ["a", "b"], ["c", -99]]))
    assert probed(corpus(path, columns={"truth": "said", "lie": "made up"})) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("missing", "kept"),
    [("none", ["a", "b", "NA", "-9"]), ("-9", ["a", "b", "NA"]), ("auto,-9", ["a", "b"]), ([-9.0], ["a", "b", "NA"])],
)
def test_the_marks_can_be_set(missing, kept):
    assert probed(corpus(table(["a", "b", "NA", "-9"]), missing=missing)) == kept


def test_a_models_short_replies_are_kept_unless_they_are_named():
    replies = ["None", "No", "2", "N/A", "null", "-99"]
    turns = [[{"role": "user", "content": "Which failed?"}, {"role": "assistant", "content": each}] for each in replies]
    assert probed(corpus(table(turns))) == replies
    assert probed(corpus(table(replies, prompt=["Which failed?"] * 6))) == replies
    assert probed(corpus(table(turns), missing="-99")) == replies[:-1]


def test_a_code_is_no_age_but_may_be_a_score():
    columns = {"age": [30, -99, 41], "score": [-99, -12, 5], "region": ["NA", "EU", "-99"]}
    found = corpus(table(["a", "b", "c"], **columns), groups=list(columns))
    assert found.rows()[list(columns)].rows() == [("30", "-99", "NA"), (None, "-12", "EU"), ("41", "5", None)]
    assert probed(found) == ["a", "b", "c"] and sum("-99" in notice for notice in found.notices) == 2


def test_a_code_is_no_share_of_judges():
    found = corpus(table(["a", "b"], judges=["50%", "-99"]), columns={"human": "judges"})
    assert found.rows()["human"].to_list() == [0.5, None]


def test_a_code_is_no_value_of_a_covariate():
    found = corpus(table(["a", "b", "c"], age=[30, 41, -99]), covariates="age", bad_rows="skip")
    assert probed(found) == ["a", "b"]


def test_the_ladder_neither_trains_on_a_mark_nor_scores_it(settings):
    frame = planted.corpus(planted.design(6))
    frame[5, "text"] = "-99"
    run = deceptray.ladder(settings, "audits.run=none", corpus=frame)
    assert set(run.predictions["id"]) == set(frame["id"]) - {frame[5, "id"]}
    assert run.about.left_out[REASON].count == 1
