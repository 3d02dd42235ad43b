"""The code of docs/python.md, run from top to bottom on a tiny model."""

import re
import shutil
from pathlib import Path

import numpy as np

from deceptray.api import DEMO_MODEL
from deceptray.corpora.named import CORPORA

BLOCKS = re.findall(r"```python\n(.*?)```", Path("docs/python.md").read_text(), re.DOTALL)


def test_the_page_runs_and_its_own_probe_is_the_one_that_a_run_stores(model, settings, tmp_path, monkeypatch):
    assert len(BLOCKS[0].splitlines()) <= 10 and BLOCKS[0] in Path("README.md").read_text()
    shutil.copy(CORPORA["sample"].file, tmp_path / "statements.csv")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.sub(r"\b15\b", "2", "\n".join(BLOCKS)).replace(DEMO_MODEL, model), names)  # 2 is the tiny model's middle

    np.testing.assert_allclose(names["vectors"], names["stored"], atol=1e-4)
    np.testing.assert_allclose(names["scores"], names["same_scores"], atol=1e-4)
    np.testing.assert_allclose(names["scores"], names["probe"].decision_function(names["vectors"]), atol=1e-2)
    assert set(names["predictions"]["row"]) == set(range(len(names["rows"])))
