import re
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from deceptray import InputError
from deceptray.cli import COMMANDS, app
from deceptray.config import Settings, read_settings
from deceptray.config.schema import Section
from deceptray.errors import redact
from deceptray.prompting.prompts import build_prompts


def read(*sources, **keywords):
    return read_settings(sources, keywords, {"output": "x"})


def test_later_sources_win_and_text_stays_text(tmp_path):
    path = tmp_path / "a.yaml"
    path.write_bytes(
        "\ufeffProbe:\r\n  c: 1e-3\r\n  seeds: 5\r\n\r\ncorpus: {lie: 007, truth: no, groups: sex}\r\n"
        'prompts.conditions: {truth: "${ {statement}\\n"}\r\n'.encode()
    )
    found = read(
        path, "probe.seeds=7", "extract.layers=[3, 1]", "prompts.conditions.lie={statement} = [x", probe={"folds": 4}
    )
    assert (found.probe.C, found.probe.seeds, found.probe.folds, found.extract.layers) == (0.001, 7, 4, [3, 1])
    assert (found.corpus.lie, found.corpus.truth, found.corpus.groups) == ("007", "no", ["sex"])
    assert found.prompts.conditions == {"truth": "${ {statement}\n", "lie": "{statement} = [x"}


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("probe.sedes=3", r"probe.sedes: no such setting. Did you mean probe.seeds\?"),
        ("probe.C=-1", "probe.C: should be greater than.*or should be 'auto'"),
        ("probe.C=nan", "probe.C"),
        ("extract.layers=deep", "extract.layers"),
        ("model=gpt2", "such as model.name"),
        ("corpus.columns.text=", "corpus.columns.text"),
        ("cluster.gpus_per_actor=1.5", "cluster.gpus_per_actor"),
        ("corpus.groups=[a", "well-formed"),
        ("missing.yaml", "no such config file"),
    ],
)
def test_a_bad_setting_is_named(word, message):
    with pytest.raises(InputError, match=message):
        read(word)


def test_odd_but_plain_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("C=0.1.yaml").write_text("probe: {C: 0.1}")
    assert read("C=0.1.yaml").probe.C == 0.1
    assert read({"corpus": pl.DataFrame()}, "corpus.path=a.csv").corpus.frame is None
    assert build_prompts(read("prompts.instructions.Lie=Fib.").prompts).templates["lie"][0]["content"] == "Fib."
    with pytest.raises(InputError, match=r"corpus\.path: [^(]*\(got a list\)"):
        read(corpus={"path": [{"text": "a secret"}]})


def test_a_key_given_twice_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_text("probe: {C: 1}\nprobe: {seeds: 2}\n")
    with pytest.raises(InputError, match="line 2: `probe` is given twice"):
        read(tmp_path / "a.yaml")


@pytest.mark.parametrize("path", sorted(Path("configs").glob("*.yaml")), ids=str)
def test_every_config_is_valid(path):
    settings = read(path)
    assert settings.model.name and (settings.corpus.name or settings.facts.name)
    assert {"truth", "lie"} <= build_prompts(settings.prompts).templates.keys()


def keys(section, prefix=""):
    for name, field in section.model_fields.items():
        if isinstance(field.default, Section):
            yield from keys(type(field.default), f"{prefix}{name}.")
        elif not field.exclude:
            yield f"{prefix}{name}"


def test_the_settings_page_lists_every_key_with_its_default():
    listed = {}
    for names, default in re.findall(r"^\| (`.+?`) \| `(.+?)` \|", Path("docs/settings.md").read_text(), re.MULTILINE):
        listed |= dict.fromkeys(re.findall("`(.+?)`", names), default)
    assert sorted(listed) == sorted(keys(Settings))
    del listed["output"]
    assert read(*(f"{key}={default}" for key, default in listed.items())).model_dump() == read().model_dump()


@pytest.mark.parametrize("command", [*COMMANDS, "report"])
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


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("s3://KEY:se/cr+et@bucket/run", "s3://bucket/run"),
        ("see https://host/a.csv?X-Amz-Signature=abc&b=1 now", "see https://host/a.csv now"),
        ("simplecache::ftp://me:p@ss@host/x", "simplecache::ftp://host/x"),
        ("s3://bucket/model@v2/a?.csv", "s3://bucket/model@v2/a?.csv"),
    ],
)
def test_credentials_leave_urls(text, clean):
    assert redact(text) == clean
