"""Columns of covariates, as people save them."""

import numpy as np
import polars as pl
import pytest

from deceptray import InputError
from deceptray.config import schema
from deceptray.corpora.covariates import numbers_in, tidied
from deceptray.corpora.statements import read_statements
from deceptray.evaluation.covariates import encoded, from_the_model, named_columns, predicting_groups

NUMBERS = [f"{row}.5" for row in range(20)]


def read(cells, name="Tone", **settings):
    labels = ["lie", "truth"] * (len(cells) // 2)
    frame = pl.DataFrame({"text": [f"text {row}" for row in range(len(cells))], "label": labels, "Tone": cells})
    return read_statements(schema.Corpus(frame=frame, covariates=[name], **settings), labelled=True)


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "2", "−0,25", "1,234", "1.234,5", "1.5"], [1.5, 2, -0.25, 1.234, 1234.5, 1.5]),
        (["987", "1,234", "1,234,567.5", "1.234"], [987, 1234, 1234567.5, 1.234]),
        (["0,125", "1,250", "1"], [0.125, 1.25, 1]),
        (["12%", "7,5 %", "0.12"], [0.12, 0.075, 0.12]),
        (["1\u00a0234", "1'234.5", "1E-3", "+2", ".5", "007"], [1234, 1234.5, 0.001, 2, 0.5, 7]),
        (["1,2,3", "inf", "12 kg", "NA", None], [None] * 5),
    ],
)
def test_numbers_are_read_as_they_are_written(cells, numbers):
    assert numbers_in(tidied(pl.Series(cells))).to_list() == pytest.approx(numbers)


@pytest.mark.parametrize("cell", [None, " ", "NA", "#DIV/0!", ".", "3.5x", "inf", "3,5,", "35%"])
def test_an_empty_or_unreadable_cell_is_refused_by_its_row_or_skipped(cell):
    cells = [*NUMBERS[:6], cell, *NUMBERS[7:]]
    with pytest.raises(InputError, match="row 7: the covariate Tone"):
        read(cells)
    rows = read(cells, bad_rows="skip").rows()
    assert rows.filter(pl.col("is_lie").is_null())["row"].to_list() == [7]


def test_a_slip_among_codes_is_refused_and_a_word_that_recurs_is_a_category():
    with pytest.raises(InputError, match="row 20:"):
        read(["0", "1"] * 9 + ["1", "l"])
    cells = named_columns(read(["0", "1", "2", "3 or more"] * 5).rows())["Tone"]
    assert np.linalg.matrix_rank(encoded(cells)) == 4


def test_codes_can_have_any_effect_and_measures_have_a_slope():
    codes, measures = (encoded(tidied(pl.Series(cells))) for cells in (["1", "2", "3.0", "3"] * 5, NUMBERS))
    assert np.linalg.matrix_rank(codes) == 3
    np.testing.assert_array_equal(measures[:, 0], np.arange(20) + 0.5)
    assert measures.shape == (20, 1)


def test_categories_are_one_however_they_are_spelled_and_a_lone_one_is_named():
    corpus = read(["North", "north ", "SOUTH", "None"] * 4 + ["south", "nrth"])
    assert encoded(named_columns(corpus.rows())["Tone"]).sum(axis=0).tolist() == [4, 8, 1, 5]
    assert "row 18" in corpus.notices[-1]


def test_free_text_a_missing_column_and_an_empty_one_are_refused():
    with pytest.raises(InputError, match="60 different values"):
        read([f"${row}" for row in range(60)])
    with pytest.raises(InputError, match="Tome"):
        read(NUMBERS, name="Tome")
    with pytest.raises(InputError, match="Tone"):
        read(["NA"] * 20, bad_rows="skip")


def test_the_likelihood_comes_from_the_model_unless_the_table_has_it():
    assert from_the_model(read(NUMBERS, name="likelihood")) == ["likelihood"]
    frame = pl.DataFrame({"text": ["a", "b"], "label": ["lie", "truth"], "Likelihood": [-1.0, -2.0]})
    corpus = read_statements(schema.Corpus(frame=frame, covariates=["likelihood", "length"]), labelled=True)
    assert from_the_model(corpus) == [] and list(named_columns(corpus.rows())) == ["likelihood"]


def test_a_group_counts_if_it_predicts_the_label_within_topics():
    rng = np.random.default_rng(0)
    topic, is_lie = np.arange(400) // 200, np.arange(400) % 2 == 0
    follows = is_lie ^ (rng.random(400) < 0.25)
    groups = {
        "opposed": np.where(follows ^ (topic == 0), "a", "b"),
        "age": (40 + 8 * is_lie + rng.normal(0, 10, 400)).round(1).astype(str),
        "unanswered": [None if each else "yes" for each in follows],
        "noise": rng.choice(list("abcdefgh"), 400),
        "constant": ["0.1"] * 400,
        "name": [f"name {row}" for row in range(400)],
    }
    rows = pl.DataFrame({"topic": topic, "is_lie": is_lie, **groups})
    assert list(dict(predicting_groups(rows, list(groups)))) == ["opposed", "age", "unanswered"]


@pytest.mark.parametrize(
    ("texts", "tones"),
    [
        (["truth", "lie"], ["Tone_truth", "Tone_lie"]),
        (["True story", "False story"], ["TrueStoryTone", "FalseStoryTone"]),
        (["truth1", "lie1", "truth11", "lie11"], ["tone_truth1", "tone_lie1", "tone_truth11", "tone_lie11"]),
        (
            ["job truth", "job lie", "trip truth", "trip lie"],
            [f"{topic} {side} tone" for topic in ("job", "trip") for side in ("truth", "lie")],
        ),
    ],
)
def test_in_a_wide_table_each_statement_takes_its_own_columns_value(texts, tones):
    table = {header: [f"{header} of {row}" for row in range(3)] for header in texts} | {"lie_scale": [7, 8, 9]}
    table |= {header: [10 * place + row for row in range(3)] for place, header in enumerate(tones)}

    def rows_with(covariates):
        columns = {"truth": texts[::2], "lie": texts[1::2]}
        settings = schema.Corpus(frame=pl.DataFrame(table), columns=columns, covariates=covariates)
        return read_statements(settings, labelled=True).rows()

    rows = rows_with([*tones, "lie_scale"])
    assert [name for name in rows.columns if name.startswith("covariate")] == ["covariate lie_scale", "covariate tone"]
    for name, row, tone, scale in rows["id", "row", "covariate tone", "covariate lie_scale"].rows():
        assert (float(tone), float(scale)) == (10 * texts.index(name.split(":")[-1]) + row - 1, 6 + row)
    if len(texts) > 2:
        with pytest.raises(InputError, match=texts[-1]):
            rows_with(tones[:-1])
