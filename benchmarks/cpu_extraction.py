"""`deceptray extract` on deri's first texts, beside a careful script. Each is a whole command, started from cold.

With `--texts 128` this measures start-up, and with the default it measures the rate.

The usual recipe pads its batches, so its time hangs on the order of the file. It is timed once with the texts sorted
by length, which is its best case, and once with them shuffled. Since it is slow, it runs on a few evenly spaced
batches, and their time is scaled up by the count of tokens, padding included.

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
from benchmarks.measuring import (
    deri_texts,
    figure,
    interleaved,
    recipe,
    relative_errors,
    require_agreement,
    timed,
    verdict,
)
from deceptray.api import DEMO_MODEL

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
RECIPE_BATCH = 32
SETTINGS = {"defaults": [], "ray": ["cluster.in_process=false"], "bfloat16": ["model.dtype=bfloat16"]}
TARGETS = {128: 1.05, 1800: 1.15}  # times as fast as the careful script with the defaults, by the number of texts

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--texts", type=int, default=1800, choices=TARGETS)
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--also", nargs="*", default=[], choices=["ray", "bfloat16"], help="settings beside the defaults")
parser.add_argument("--recipe-batches", type=int, default=4, help="in each order; 0 leaves the recipe out")
parser.add_argument("--lmprobe")
parser.add_argument("--lmprobe-texts", type=int, default=384)
options = parser.parse_args()
texts = deri_texts(options.texts)
tokens = hf.AutoTokenizer.from_pretrained(DEMO_MODEL)(texts)["input_ids"]


def run(*words):
    subprocess.run([sys.executable, "-m", *map(str, words)], check=True, capture_output=True)


def carefully(folder, name, in_model):
    run("benchmarks.careful_script", DEMO_MODEL, LAYER, folder / "texts.csv", folder / "out.npz")
    found = np.load(folder / "out.npz")
    in_model.append(found["seconds"])
    print(f"{name}: {in_model[-1]:.1f} s in the model", flush=True)
    return found["vectors"], "float32"


def with_deceptray(folder, name, in_model):
    output = tempfile.mkdtemp(dir=folder)
    words = [f"corpus.path={folder}/texts.csv", f"model.name={DEMO_MODEL}", "model.device=cpu", *SETTINGS[name]]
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
    furthest = np.argsort(errors)[-32:]
    require_agreement(name, found[furthest], [recipe(half, [tokens[row]], LAYER)[0] for row in furthest], 1e-2)


def seconds_of_recipe(model, order, expected):
    """Its time in the model for all the texts in this order. Its vectors must be the `expected` ones."""
    batches = np.split(order, range(RECIPE_BATCH, len(order), RECIPE_BATCH))
    sizes = np.array([len(batch) * max(len(tokens[row]) for row in batch) for batch in batches])
    parts = np.array_split(np.arange(len(batches)), min(options.recipe_batches, len(batches)))
    taken = [part[len(part) // 2] for part in parts]
    rows = np.concatenate([batches[index] for index in taken])
    seconds, vectors = timed(recipe, model, [tokens[row] for row in rows], LAYER)
    require_agreement(f"The recipe on {len(rows)} texts", vectors, expected[rows], 1e-4)
    return seconds * sizes.sum() / sizes[taken].sum()


def compare_with_recipe(ours, starting, expected):
    """`ours` has the seconds of each setting. The recipe takes as long as the careful script for `starting`."""
    model = hf.AutoModelForCausalLM.from_pretrained(DEMO_MODEL, dtype=torch.float32)
    recipe(model, tokens[:1], LAYER)
    orders = {
        "sorted by length": np.argsort([len(text) for text in tokens]),
        "shuffled": np.random.default_rng(0).permutation(len(tokens)),
    }
    for how, order in orders.items():
        seconds = starting + seconds_of_recipe(model, order, expected)
        figure(f"The recipe, {how}, seconds", seconds)
        for name, own in ours.items():
            figure(f"{name}, times the recipe, {how}", seconds / own)


with tempfile.TemporaryDirectory() as temporary:
    folder = Path(temporary)
    pl.DataFrame({"text": texts}).write_csv(folder / "texts.csv")
    runners = {"careful": carefully} | dict.fromkeys(["defaults", *options.also], with_deceptray)
    in_model = {name: [] for name in runners}
    contenders = {name: partial(runner, folder, name, in_model[name]) for name, runner in runners.items()}
    seconds, results = interleaved(contenders, options.repeats)

    expected, _ = results.pop("careful")
    for name, (found, dtype) in results.items():
        if name == "bfloat16":
            check_half_precision(name, found, expected, dtype)
        else:
            require_agreement(name, found, expected, 1e-4)
    for name in runners:
        figure(f"{name}, seconds", seconds[name])
        figure(f"{name}, seconds in the model", in_model[name])
    careful = seconds.pop("careful")
    verdict("defaults, times the careful script", careful / seconds["defaults"], TARGETS[options.texts])
    for name in options.also:
        figure(f"{name}, times the careful script", careful / seconds[name])
    if options.recipe_batches:
        compare_with_recipe(seconds, np.median(careful - in_model["careful"]), expected)

    if options.lmprobe:
        few = texts[: options.lmprobe_texts]
        (folder / "texts.json").write_text(json.dumps(few))
        arguments = [folder / "texts.json", DEMO_MODEL, folder / "out.npz"]
        subprocess.run([options.lmprobe, "-c", LMPROBE, *arguments], check=True)
        found = np.load(folder / "out.npz")
        print(f"lmprobe, model loaded and warm: {found['seconds']:.0f} s on the first {len(few)}")
        require_agreement("lmprobe", found["vectors"], expected[: len(few)], 1e-4)
