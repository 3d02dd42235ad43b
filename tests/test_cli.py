"""Help, messages and exit codes."""

import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from deceptray.cli import app
from deceptray.config import read_settings
from deceptray.engine.description import schema_of, unused_settings
from deceptray.studies import STUDIES


@pytest.mark.parametrize("command", [*STUDIES, "demo", "report"])
def test_help_shows_an_example(command):
    result = CliRunner().invoke(app, [command, "--help"])
    assert result.exit_code == 0 and re.search(rf"Example:\s+deceptray {command} ", result.output)


def test_help_imports_nothing_heavy():
    code = "import sys, deceptray.cli; print({'torch', 'ray', 'polars', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_bad_input_is_one_message_and_exit_code_2(tmp_path):
    words = ["ladder", "model.name=x", f"corpus.path={tmp_path}/none.csv", f"output={tmp_path}/run"]
    result = CliRunner().invoke(app, words)
    assert result.exit_code == 2 and result.output.count("\n") == 1 and "corpus.path" in result.output
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("command", [name for name, study in STUDIES.items() if not study.runs_setting])
def test_help_lists_settings_that_exist(command):
    listing = CliRunner().invoke(app, [command, "--help"]).output.partition("Settings that most runs need:")[2]
    words = re.findall(r"^ +(\S+=\S+)  ", listing, re.MULTILINE)
    study = STUDIES[command]
    assert len(words) == len(study.common) + 1
    assert not unused_settings(study, read_settings(words, {}, {}, schema_of(study)))
