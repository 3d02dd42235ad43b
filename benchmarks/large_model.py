"""A model that is too large for this machine in float32: its peak memory, and the speed of its narrow weights.

The checkpoint has Ministral-3-8B's real size and random bfloat16 weights, and takes 18 GB in the temporary folder.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import torch
import transformers as hf
from safetensors.torch import save_file

import deceptray
from benchmarks.measuring import figure, interleaved, require_agreement, verdict
from deceptray.api import DEMO_MODEL
from deceptray.corpora.named import CORPORA
from deceptray.corpora.named.data_set import data_folder
from deceptray.model import loading
from deceptray.model.identity import ModelSpec
from deceptray.model.pooling import Pooler
from deceptray.model.runner import use_faster_products
from deceptray.model.structure import read_config

LAYER, TEXTS = 17, 32


def save_checkpoint(folder):
    """A file for each weight, so that the model is never in memory. They are windows on one store of random values."""
    config = hf.Mistral3Config(text_config=hf.Ministral3Config(), tie_word_embeddings=False, dtype="bfloat16")
    with torch.device("meta"):
        shapes = {name: each.shape for name, each in hf.Mistral3ForConditionalGeneration(config).state_dict().items()}
    torch.manual_seed(0)
    values = (0.02 * torch.randn(2**26)).bfloat16()
    files = {}
    for number, (name, shape) in enumerate(shapes.items()):
        size, files[name] = shape.numel(), f"model-{number}.safetensors"
        weight = values.roll(number).repeat(size // len(values) + 1) if size + number > len(values) else values[number:]
        weight = weight[:size].view(shape) if len(shape) > 1 else torch.ones(shape, dtype=torch.bfloat16)
        save_file({name: weight}, folder / files[name], metadata={"format": "pt"})
    (folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": files}))
    config.save_pretrained(folder)
    hf.AutoTokenizer.from_pretrained(DEMO_MODEL).save_pretrained(folder)


def peak_memory(name, model, depth, with_head, *words):
    """Run a whole command with the default dtype, and set its peak beside the weights that it needs."""
    spec = ModelSpec(str(model))
    stored = loading.weight_bytes(spec, read_config(spec), depth, with_head, "bfloat16")
    command = [sys.executable, "-m", "deceptray", *words, f"model.name={model}", "cluster.in_process=true"]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        raise SystemExit(f"{name} failed.")
    print(f"{name}: the weights that it needs are stored in {stored / 1e9:.1f} GB")
    verdict(f"{name}, peak GB", usage.ru_maxrss * 1024 / 1e9, round(1.3 * stored / 1e9 + 1.5, 1), at_most=True)


def speed(folder):
    """One block, on full batches."""
    poolers = {}
    for name, comfortable_share in (("float32", 1), ("narrow", 0)):
        with mock.patch.object(loading, "COMFORTABLE_SHARE_OF_FREE", comfortable_share):
            network = loading.load(ModelSpec(str(folder)), "float32", "cpu", depth=1)
        use_faster_products(network, with_head=False)
        poolers[name] = Pooler(network, [1])
    texts = list(np.random.default_rng(0).integers(20, 40_000, (32, 64)))
    contenders = {name: lambda pooler=pooler: pooler.pool(texts, [0] * len(texts)) for name, pooler in poolers.items()}
    interleaved(contenders, repeats=1)
    seconds, results = interleaved(contenders, repeats=3)
    require_agreement("Narrow weights", results["narrow"], results["float32"], 1e-5)
    figure("Tokens a second in one block, float32", 32 * 64 / seconds["float32"])
    verdict("Narrow weights, share of float32's speed", seconds["float32"] / seconds["narrow"], 0.8)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lens", metavar="MODEL", help="in place of all else, the lens's peak memory on this model")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, output = Path(temporary, "model"), f"output={temporary}/run"
        if options.lens:
            blocks = read_config(ModelSpec(options.lens)).get_text_config().num_hidden_layers
            return peak_memory(
                "The lens",
                options.lens,
                blocks,
                True,
                "lens",
                "facts.name=sample",
                "facts.limit=32",
                "lens.judge=strict",
                output,
            )
        folder.mkdir()
        save_checkpoint(folder)
        corpus = Path(temporary, "texts.csv")
        pl.read_csv(data_folder() / CORPORA["deri"].file, n_rows=TEXTS).select(text="statement").write_csv(corpus)
        peak_memory(
            "Pooling", folder, LAYER, False, "extract", f"corpus.path={corpus}", f"extract.layers={LAYER}", output
        )
        vectors = deceptray.load_activations(f"{temporary}/run")[1]
        if vectors.shape != (TEXTS, 4096) or len(np.unique(vectors, axis=0)) < TEXTS:
            raise SystemExit("The run did not store a vector for each text.")
        return speed(folder)


if __name__ == "__main__":
    main()
