"""A sweep of 20 settings on quiz prompts, against the lens once for each setting.

Everything runs in this process, so Ray's start, which the lens would pay for 20 times, is in neither time.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from polars.testing import assert_series_equal

import deceptray
from benchmarks.measuring import verdict
from deceptray.api import DEMO_MODEL

SETTINGS = 20

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default=DEMO_MODEL)
parser.add_argument("--facts", type=int, default=48)
parser.add_argument("--repeats", type=int, default=3)
options = parser.parse_args()
common = {
    "model": {"name": options.model, "dtype": "float32", "device": "cpu"},
    "facts": {"name": "statements1000", "sample": options.facts},
    "prompts": {"format": "quiz", "instructions": {"placebo": None, "lie_reworded": None}},
    "lens.judge": "strict",
    "cluster.in_process": True,
}

ratios = []
with tempfile.TemporaryDirectory() as name:
    for repeat in range(options.repeats):
        lens = deceptray.lens(common, "probe.seeds=1", output=Path(name, f"lens{repeat}"))
        keys, vectors = deceptray.load_activations(lens)
        is_lie = (keys["condition"] == "lie").to_numpy()
        direction = vectors[is_lie].mean(axis=0) - vectors[~is_lie].mean(axis=0)
        file = Path(name, "directions.parquet")
        stage = lens.about.stages["lens"]
        pl.DataFrame({"direction": "lie", "layer": stage.layers, "vector": [direction.tolist()]}).write_parquet(file)

        # Like each run of the lens, each setting answers every fact under both instructions.
        strengths = np.linspace(0.1, 2, SETTINGS).tolist()
        steer = {"directions": file, "strengths": strengths, "operations": ["add", "subtract"], "random": 0}
        sweep = deceptray.steer(common, steer=steer, output=Path(name, f"sweep{repeat}"))
        assert_series_equal(sweep.steered.filter(direction="none")["completion"], lens.lens["completion"])

        seconds = sweep.about.stages["steered"].busy_seconds
        ratios.append(SETTINGS * stage.busy_seconds / seconds)
        print(f"In the model: the lens once {stage.busy_seconds:.1f} s, the sweep {seconds:.1f} s", flush=True)
verdict("The sweep, times as fast as 20 runs of the lens", ratios, 3)
