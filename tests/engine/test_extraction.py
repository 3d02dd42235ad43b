"""Texts past the limit."""

import numpy as np
import pytest

import deceptray
from deceptray import InputError
from tests import tiny
from tests.engine.corpus import FRAME


def test_long_texts_are_refused_by_row_unless_cut_or_skipped(job, model, tmp_path):
    long = FRAME.clone()
    long[3, "text"] = "on and on " * 400
    long.write_csv(job["corpus.path"] / "a.csv")
    with pytest.raises(InputError, match=r"a\.csv, row 5: the text is longer than 512 tokens.*extract\.too_long"):
        deceptray.extract(job)
    cut = deceptray.extract(job, "extract.too_long=truncate").activations.row(3, named=True)
    expected = tiny.plain_states(tiny.plain_model(model), tiny.tokenizer()(long["text"][3].strip())["input_ids"][:512])
    np.testing.assert_allclose(cut["layer_2"], expected[2].mean(dim=0), atol=1e-4)
    for _ in range(2):
        run = deceptray.ladder(job, "extract.too_long=skip", "cluster.shard_rows=1", output=tmp_path / "b")
        assert len(run.rows) == len(run.activations) == 39 and [
            e["count"] for e in run.record["left_out"].values()
        ] == [1]
