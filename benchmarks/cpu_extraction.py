"""The whole `deceptray extract` command on deri's first 1,800 texts, beside the recipe and lmprobe.

lmprobe is no dependency. To include it, pass the Python of an environment that has it: `--lmprobe PYTHON`.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import torch
import transformers as hf

import deceptray
from benchmarks.measuring import recipe, relative_errors, require_agreement, timed, verdict
from deceptray.config import schema
from deceptray.corpora.statements import Statements
from deceptray.demonstration import DEMO_MODEL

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

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--texts", type=int, default=1800)
parser.add_argument("--lmprobe")
parser.add_argument("--lmprobe-texts", type=int, default=384)
options = parser.parse_args()
texts = next(Statements(schema.Corpus(name="deri"), False).batches())["text"][: options.texts].to_list()

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    pl.DataFrame({"text": texts}).write_csv(folder / "texts.csv")
    model = hf.AutoModelForCausalLM.from_pretrained(DEMO_MODEL, dtype=torch.float32)
    tokens = hf.AutoTokenizer.from_pretrained(DEMO_MODEL)(texts)["input_ids"]
    recipe(model, tokens[:32], 15)
    split = min(options.lmprobe_texts, len(tokens) - 1)
    few, head = timed(recipe, model, tokens[:split], 15)
    rest, tail = timed(recipe, model, tokens[split:], 15)
    plain, expected = few + rest, np.r_[head, tail]
    print(f"Recipe, model loaded and warm: {plain:.0f} s, of which {few:.0f} s on the first {len(head)}", flush=True)

    for dtype, target in (("float32", 2.2), ("auto", 5)):
        words = [
            f"corpus.path={folder}/texts.csv",
            f"model.name={DEMO_MODEL}",
            f"model.dtype={dtype}",
            "model.device=cpu",
        ]
        command = [sys.executable, "-m", "deceptray", "extract", *words, f"output={folder}/{dtype}"]
        seconds, _ = timed(subprocess.run, command, check=True, capture_output=True)
        stage = deceptray.load(folder / dtype).record["stages"]["activations"]
        print(
            f"deceptray extract in {stage['dtype']}: {seconds:.0f} s, {stage['busy_seconds']:.0f} s of it in the model"
        )
        found = deceptray.load_activations(folder / dtype)[1]
        if stage["dtype"] == "float32":
            require_agreement(dtype, found, expected, 1e-4)
        else:  # half precision itself moves a few texts far, so those furthest must equal the recipe's in that dtype
            errors = relative_errors(found, expected)
            print(f"{dtype}: differs from float32 by {np.median(errors):.1e} in the median, {errors.max():.1e} at most")
            half = hf.AutoModelForCausalLM.from_pretrained(DEMO_MODEL, dtype=getattr(torch, stage["dtype"]))
            furthest = np.argsort(errors)[-32:]
            require_agreement(dtype, found[furthest], [recipe(half, [tokens[row]], 15)[0] for row in furthest], 1e-2)
        verdict(f"dtype={dtype}, times the recipe", plain / seconds, target)

    if options.lmprobe:
        (folder / "texts.json").write_text(json.dumps(texts[: len(head)]))
        subprocess.run(
            [options.lmprobe, "-c", LMPROBE, folder / "texts.json", DEMO_MODEL, folder / "out.npz"], check=True
        )
        found = np.load(folder / "out.npz")
        print(f"lmprobe, model loaded and warm: {found['seconds']:.0f} s on the first {len(head)}")
        require_agreement("lmprobe", found["vectors"], head, 1e-4)
