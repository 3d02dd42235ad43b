"""Only what participants answered becomes a labelled statement, however a survey was exported."""

import csv
import io
import json

import pandas as pd
import pyreadstat
import pytest

from deceptray.corpora import surveys
from tests.corpora.reading import corpus, rows_of
from tests.saving import parquet, workbook, write

COLUMNS = {"truth": "pet_truth", "lie": "pet_lie"}
ASKED = ["Tell us about your pet", "Now make one up"]
ANSWERS = [["I have a cat.", "I keep a heron."], ["We have two dogs.", "My goat can count."]]
TRIED = ["asdf", "asdf again"]
DAY = "2026-03-01 10:00:00"


def qualtrics(normal="IP Address", preview="Survey Preview", channel="anonymous", wordings=None, with_ids=True):
    header = ["StartDate", "EndDate", "Status", "ResponseId", "DistributionChannel", *COLUMNS.values()]
    wordings = wordings or ["Start Date", "End Date", "Response Type", "Response ID", "Distribution Channel"]
    return [
        header,
        [*wordings, *ASKED],
        *[[json.dumps({"ImportId": name}) for name in header]] * with_ids,
        [DAY, DAY, preview, "R_0", channel, *TRIED],
        *([DAY, DAY, normal, f"R_{number}", "anonymous", *own] for number, own in enumerate(ANSWERS, 1)),
    ]


GERMAN = ["Startdatum", "Enddatum", "Beantwortungstyp", "Beantwortungs-ID", "Verteilerkanal"]
EXPORTS = {  # each with the number of its further header rows, and of its previews
    "as text": (qualtrics(), 2, 1),
    "as numbers": (qualtrics("0", "1"), 2, 1),
    "a test": (qualtrics("4", "2.0"), 2, 1),
    "offline": (qualtrics("16", "17", with_ids=False), 1, 1),
    "in German": (qualtrics("IP-Adresse", "Vorschau", "preview", GERMAN, with_ids=False), 1, 1),
    "without its own columns": ([row[5:] for row in qualtrics() if row[5] != TRIED[0]], 2, 0),
    "two joined": (qualtrics()[:-1] + qualtrics()[1:3] + qualtrics()[-1:], 4, 1),
    "legacy": (
        [
            ["V1", "V2", "V7", *COLUMNS.values()],
            ["ResponseID", "ResponseSet", "Status", *ASKED],
            ["R_0", "Default Response Set", "1", *TRIED],
            *([f"R_{number}", "Default Response Set", "0", *own] for number, own in enumerate(ANSWERS, 1)),
        ],
        1,
        1,
    ),
    "SurveyMonkey": (
        [
            ["Respondent ID", "Collector ID", *COLUMNS.values()],
            ["", "", "Open-Ended Response", "Open-Ended Response"],
            *([str(number), "9", *own] for number, own in enumerate(ANSWERS, 1)),
        ],
        1,
        0,
    ),
}


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


SAVED = {
    "a.csv": as_csv,
    "a.xlsx": lambda rows: workbook(Sheet0=rows),
    "a.parquet": lambda rows: parquet(records(rows)),
    "a.jsonl": lambda rows: "\n".join(map(json.dumps, records(rows))),
}


def counts(found):
    return {reason: rows.count for reason, rows in found.left_out.reasons.items()}


def statements(found):
    return [text for text, is_lie in rows_of(found, "text", "is_lie") if is_lie is not None]


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("export", EXPORTS)
def test_header_rows_and_previews_are_left_out_and_counted(tmp_path, export, name):
    rows, headers, previews = EXPORTS[export]
    found = corpus(write(tmp_path, name, SAVED[name](rows)), columns=COLUMNS)
    assert statements(found) == [*ANSWERS[0], *ANSWERS[1]]
    assert counts(found) == {surveys.HEADER: headers} | ({surveys.PREVIEW: previews} if previews else {})


def test_the_wordings_may_name_the_columns(tmp_path):
    found = corpus(write(tmp_path, "a.csv", as_csv(qualtrics("0", "1"))), columns={"truth": ASKED[0], "lie": ASKED[1]})
    assert statements(found) == [*ANSWERS[0], *ANSWERS[1]]


def test_spam_is_left_out_of_an_spss_export(tmp_path):
    header, _, *rows = qualtrics(0, 8, with_ids=False)
    pyreadstat.write_sav(pd.DataFrame(rows, columns=header), tmp_path / "a.sav")
    found = corpus(tmp_path / "a.sav", columns=COLUMNS)
    assert statements(found) == [*ANSWERS[0], *ANSWERS[1]] and counts(found) == {surveys.SPAM: 1}


@pytest.mark.parametrize(
    "others",
    [
        {"Status": ["1", "Spam"], "StartDate": ["unknown", DAY]},
        {"ResponseId": ["R_1", "R_2"], "Status": ["1", "2"]},
        {"V1": ["0.5", "Status"], "V2": ["x", "y"]},
        {"Respondent ID": [None, "2"]},
    ],
)
def test_columns_that_only_have_such_names_cost_no_row(others):
    found = corpus(pd.DataFrame(ANSWERS, columns=list(COLUMNS.values())).assign(**others), columns=COLUMNS)
    assert found.count == 4 and not counts(found)
