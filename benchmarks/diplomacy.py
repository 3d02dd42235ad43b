"""The default ladder on `diplomacy`, as a whole command that starts from stored vectors.

The vectors are extracted into FOLDER unless they are there. Each repeat works on a copy of it. With `--against`, the
same command also runs in another checkout of deceptray, and their results are compared. Earlier releases
find fewer near-copies, so their folds train on slightly different rows.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import deceptray
from benchmarks.measuring import figure, interleaved, verdict
from deceptray.api import DEMO_MODEL

SETTINGS = ["corpus.name=diplomacy", f"model.name={DEMO_MODEL}", "model.dtype=bfloat16", "extract.layers=8"]
MEASURES = ["accuracy", "balanced_accuracy", "auroc"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
parser.add_argument("settings", nargs="*", help="further ones for the ladder, such as probe.seeds=3")
parser.add_argument("--against", type=Path, help="a checkout, such as an earlier release's")
parser.add_argument("--repeats", type=int, default=3)
options = parser.parse_args()


def command(checkout, *words):
    paths = os.pathsep.join([str(checkout.resolve()), os.environ.get("PYTHONPATH", "")])
    words = [sys.executable, "-m", "deceptray", *words, *SETTINGS]
    subprocess.run(words, cwd=checkout, env=os.environ | {"PYTHONPATH": paths}, check=True, stdout=subprocess.DEVNULL)


def ladder(checkout):
    with tempfile.TemporaryDirectory() as temporary:
        output = shutil.copytree(options.folder, Path(temporary, "run"))
        command(checkout, "ladder", *options.settings, f"output={output}")
        return deceptray.load(output)["results"]


checkouts = {"this checkout": Path.cwd()} | ({"the other": options.against} if options.against else {})
if not options.folder.exists():  # by the older code, whose runs the newer can read
    command(options.against or Path.cwd(), "extract", f"output={options.folder.resolve()}")
seconds, results = interleaved({name: partial(ladder, path) for name, path in checkouts.items()}, options.repeats)
for name, own in seconds.items():
    figure(f"Seconds, {name}", own)
if options.against:
    both = results["the other"].join(results["this checkout"], on=["features", "kind", "condition", "topic"])
    for name in MEASURES:
        figure(f"Difference in {name}, over {len(both)} results", (both[name] - both[f"{name}_right"]).abs().to_numpy())
    verdict("Times as fast as the other", seconds["the other"] / seconds["this checkout"], 2)
