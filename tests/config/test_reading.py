"""Settings from files, words and keywords."""

from pathlib import Path

import polars as pl
import pytest

from deceptray import InputError
from deceptray.config import read_settings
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
