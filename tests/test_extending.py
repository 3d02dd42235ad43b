"""The examples of docs/extending.md, added to a copy of the package in just the way that the page says."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pytest

import deceptray

PAGE = Path("docs/extending.md").read_text()
FILES = re.findall(r"```python\n# (deceptray/\S+)\n(.*?)```", PAGE, re.DOTALL)
REGISTRATIONS = re.findall(r"Register it in `(\S+)`: import `(\w+)`, and add `(.+?)` to `(\w+)`", PAGE)
COMMANDS = """
import sys
from deceptray.cli import main

common = [f"model.name={sys.argv[1]}", "corpus.name=alibis", "cluster.in_process=true"]
for words in (["ladder", "probe.kind=ridge", "probe.seeds=1", "audits.run=by_length"], ["norms", "norms.order=1"]):
    try:
        main([*words, *common])
    except SystemExit as end:
        assert not end.code
"""


@pytest.fixture(scope="module")
def runs(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("extended")
    shutil.copytree("deceptray", folder / "deceptray")
    assert len(FILES) == 5 and len(REGISTRATIONS) == 4
    for name, code in FILES:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(code)
    for name, module, entry, table in REGISTRATIONS:
        package = ".".join(Path(name).parent.parts)
        source = (folder / name).read_text()
        source = re.sub(rf"^({table} = .)$", rf"from {package} import {module}\n\1\n    {entry}", source, flags=re.M)
        (folder / name).write_text(source)
    lines = [f"p{n}-{code},{'I was out. ' * (n + 1)}{code}" for n in range(10) for code in "LT"]
    (folder / "alibis.csv").write_text("\n".join(["code,alibi", *lines]))
    environment = os.environ | {"DECEPTRAY_DATA": str(folder)}
    subprocess.run([sys.executable, "-c", COMMANDS, model], cwd=folder, env=environment, check=True)
    return {name: deceptray.load(folder / "runs" / name) for name in ("ladder", "norms")}


def test_the_kind_of_probe_is_used(runs):
    assert set(runs["ladder"].results["kind"]) == {"ridge"}


def test_the_audit_is_stored_and_shown(runs):
    halves = runs["ladder"]["audits/by_length"].filter(condition="A")
    assert halves["accuracy"].mean() == pytest.approx(runs["ladder"].results["accuracy"][0])
    assert b'<section id="by-length">' in runs["ladder"].store.read("report.html")


def test_the_corpus_is_decoded(runs):
    assert runs["ladder"].rows.filter(pl.col("id") == "p7-L").select("speaker", "label").rows() == [("p7", "lie")]


def test_the_study_runs_with_its_own_setting(runs):
    _, vectors = deceptray.load_activations(runs["norms"])
    assert runs["norms"]["norms"]["norm"].item() == pytest.approx(abs(vectors).sum(axis=1).mean())
    exported = pl.read_csv(runs["norms"].store.read("tables/finding.csv"))
    assert exported["norm"].item() == pytest.approx(runs["norms"]["norms"]["norm"].item(), rel=1e-5)
