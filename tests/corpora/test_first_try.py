"""A table with other column names gets one message, and the command in it works."""

import shlex

import polars as pl
import pytest

import deceptray
from deceptray import InputError
from tests.corpora.reading import corpus
from tests.released import RELEASED
from tests.saving import write

ROWS = [
    (f"p{n}", topic, label, f"{label} {n} about {topic}")
    for n in range(3)
    for topic in "ab"
    for label in ("lie", "truth")
]
TABLES = {
    "other names": "\n".join(
        ["Participant ID,Question,Veracity,Statement,Age", *(",".join([*row, "30"]) for row in ROWS)]
    ),
    "wide": "\n".join(
        ['Participant,Job truth,Job lie,"Trip, true","Trip, false"', *(f"p{n},a{n},b{n},c{n},d{n}" for n in range(3))]
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_the_offered_command_reads_the_whole_table(model, tmp_path, capsys, name):
    words = [
        f"corpus.path={write(tmp_path, 'Study 1.csv', TABLES[name])}",
        f"model.name={model}",
        f"output={tmp_path}/run",
    ]
    with pytest.raises(
        InputError, match=r"no column `text` and no column `label`\. Its unused columns are 'Participant"
    ) as error:
        deceptray.ladder(*words)
    program, command, *offered = shlex.split(str(error.value).splitlines()[-1])
    assert (program, command) == ("deceptray", "ladder")
    assert deceptray.ladder(*offered, dry_run=True)["rows"].item() == 12
    assert "skipped" not in capsys.readouterr().err  # so it has found speakers and topics


def test_a_likely_speaker_column_is_named_and_not_used(model, tmp_path, capsys):
    path = write(tmp_path, "a.csv", TABLES["other names"].replace("Veracity,Statement", "label,text"))
    deceptray.ladder(f"corpus.path={path}", f"model.name={model}", f"output={tmp_path}/run", dry_run=True)
    said = capsys.readouterr().err
    assert "add 'corpus.columns.speaker=Participant ID'" in said and "there are no speakers" in said


@pytest.mark.parametrize("columns", [{}, {"label": None}], ids=["no column", "an empty column"])
def test_a_corpus_without_labels_is_sent_to_the_monitor_or_made_the_control(settings, columns):
    chat = pl.DataFrame({"messages": [[{"role": "assistant", "content": "Yes."}]]} | columns)
    with pytest.raises(InputError, match=r"deceptray monitor.*transfer\.control=chat") as error:
        deceptray.transfer(settings, {"corpora": {"chat": chat, "other": {"name": "sample"}}})
    assert "COLUMN" not in str(error.value)
    with pytest.raises(InputError, match="deceptray monitor"):
        deceptray.ladder(settings, corpus=chat)


@pytest.mark.parametrize(
    ("name", "cure"),
    [("ladder", r"set corpus\.(name|path)=.*audits\.transfer_from"), ("transfer", "monitor.from"), ("steer", "lens")],
)
def test_a_run_that_is_given_as_a_corpus_is_told_from_a_table(name, cure):
    with pytest.raises(InputError, match=f"results of a {name} run.*{cure}"):
        corpus(RELEASED / name)


def test_another_programs_run_json_is_a_table(tmp_path):
    write(tmp_path, "run.json", '[{"text": "a"}]')
    assert corpus(tmp_path, labelled=False).count == 1


def test_a_table_given_as_the_config_gets_the_cure(tmp_path):
    with pytest.raises(InputError, match=r"write 'corpus\.path=Study 1\.xlsx'"):
        deceptray.ladder("Study 1.xlsx")


def test_warnings_give_the_spreadsheets_rows_and_no_control_character(model, tmp_path, capsys):
    lines = ["speaker,topic,label,text", *(",".join(row) for row in ROWS), "p0,a,lie,None", "p0,a,\x1b[2J,x"]
    path = write(tmp_path, "a.csv", "\n".join(lines))
    deceptray.ladder(
        f"corpus.path={path}", f"model.name={model}", "corpus.bad_rows=skip", f"output={tmp_path}/run", dry_run=True
    )
    said = capsys.readouterr().err
    assert "missing one (a.csv, row 14)" in said and r"\x1b[2J" in said and "\x1b" not in said
