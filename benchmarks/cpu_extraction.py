"""`deceptray extract` on deri's first texts, beside two plain scripts. Each is a whole command, started from cold.

With `--texts 128` this measures start-up, and with the default it measures the rate.

lmprobe is no dependency. To include it, pass the Python of an environment that has it: `--lmprobe PYTHON`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import torch
import transformers as hf

import deceptray
from benchmarks.measuring import interleaved, recipe, relative_errors, require_agreement, spread, verdict
from deceptray.api import DEMO_MODEL
from deceptray.config import schema
from deceptray.corpora.statements import read_statements

LMPROBE = """
import json, sys, time, numpy, torch
from lmprobe.extraction import ActivationExtractor
texts = json.load(open(sys.argv[1]))
extractor = ActivationExtractor(sys.argv[2], "cpu", layers=[14], batch_size=32, dtype=torch.float32)  # counts from 0
extractor.extract_batch(texts[:32], [14])
started, pooled = time.perf_counter(), []
for start in range(0, len(texts), 32):
    states, mask = extractor.extract_batch(texts[start : start + 32], [14])
    pooled.append((states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))
numpy.savez(sys.argv[3], seconds=time.perf_counter() - started, vectors=torch.cat(pooled))
"""

LAYER = 15
OURS = {
    "float32, on Ray": ["model.dtype=float32"],
    "float32, in process": ["model.dtype=float32", "cluster.in_process=true"],
    "bfloat16, on Ray": ["model.dtype=bfloat16"],
}
TARGETS = {  # times as fast as the recipe, by the number of texts
    128: {"float32, on Ray": 1.2, "float32, in process": 1.8},
    1800: {"float32, on Ray": 2.2, "bfloat16, on Ray": 5},
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--texts", type=int, default=1800, choices=TARGETS)
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--lmprobe")
parser.add_argument("--lmprobe-texts", type=int, default=384)
options = parser.parse_args()
texts = next(read_statements(schema.Corpus(name="deri"), False).batches())["text"][: options.texts].to_list()


def run(*words):
    subprocess.run([sys.executable, "-m", *map(str, words)], check=True, capture_output=True)


def plainly(folder, method, in_model):
    run("benchmarks.plain_script", method, DEMO_MODEL, LAYER, folder / "texts.csv", folder / "out.npz")
    found = np.load(folder / "out.npz")
    in_model.append(found["seconds"])
    print(f"{method}: {in_model[-1]:.1f} s in the model", flush=True)
    return found["vectors"], "float32"


def with_deceptray(folder, name, in_model):
    output = tempfile.mkdtemp(dir=folder)
    words = [f"corpus.path={folder}/texts.csv", f"model.name={DEMO_MODEL}", "model.device=cpu", *OURS[name]]
    run("deceptray", "extract", *words, f"output={output}")
    stage = deceptray.load(output).record["stages"]["activations"]
    in_model.append(stage["busy_seconds"])
    print(f"{name}: {in_model[-1]:.1f} s in the model", flush=True)
    return deceptray.load_activations(output)[1], stage["dtype"]


def check_half_precision(name, found, expected, dtype):
    """Half precision itself moves a few texts far, so those furthest must equal the recipe's in that dtype."""
    errors = relative_errors(found, expected)
    print(f"{name}: {dtype} differs from float32 by {np.median(errors):.1e} in the median, {errors.max():.1e} at most")
    half = hf.AutoModelForCausalLM.from_pretrained(DEMO_MODEL, dtype=getattr(torch, dtype))
    tokens = hf.AutoTokenizer.from_pretrained(DEMO_MODEL)(texts)["input_ids"]
    furthest = np.argsort(errors)[-32:]
    require_agreement(name, found[furthest], [recipe(half, [tokens[row]], LAYER)[0] for row in furthest], 1e-2)


with tempfile.TemporaryDirectory() as temporary:
    folder, targets = Path(temporary), TARGETS[options.texts]
    pl.DataFrame({"text": texts}).write_csv(folder / "texts.csv")
    runners = {"recipe": plainly, "careful": plainly} | dict.fromkeys(targets, with_deceptray)
    in_model = {name: [] for name in runners}
    contenders = {name: partial(runner, folder, name, in_model[name]) for name, runner in runners.items()}
    seconds, results = interleaved(contenders, options.repeats)

    for name in runners:
        print(f"{name}: {spread(seconds[name])} s, of which {spread(in_model[name])} in the model")
    for name, target in targets.items():
        verdict(f"{name}, times the recipe", seconds["recipe"] / seconds[name], target)
        print(f"{name}, times the careful script: {spread(seconds['careful'] / seconds[name])}")
    expected, _ = results.pop("recipe")
    for name, (found, dtype) in results.items():
        if dtype == "float32":
            require_agreement(name, found, expected, 1e-4)
        else:
            check_half_precision(name, found, expected, dtype)

    if options.lmprobe:
        few = texts[: options.lmprobe_texts]
        (folder / "texts.json").write_text(json.dumps(few))
        arguments = [folder / "texts.json", DEMO_MODEL, folder / "out.npz"]
        subprocess.run([options.lmprobe, "-c", LMPROBE, *arguments], check=True)
        found = np.load(folder / "out.npz")
        print(f"lmprobe, model loaded and warm: {found['seconds']:.0f} s on the first {len(few)}")
        require_agreement("lmprobe", found["vectors"], expected[: len(few)], 1e-4)
