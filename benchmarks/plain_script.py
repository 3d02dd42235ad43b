"""What a researcher would write without deceptray: `plain_script recipe|careful MODEL LAYER TEXTS.csv OUT.npz`."""

import csv
import sys

import numpy as np
import torch
import transformers as hf

from benchmarks import measuring

method, name, layer, source, output = sys.argv[1:]
with open(source, newline="") as file:
    texts = [row["text"] for row in csv.DictReader(file)]
model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
tokens = hf.AutoTokenizer.from_pretrained(name)(texts)["input_ids"]
seconds, vectors = measuring.timed(getattr(measuring, method), model, tokens, int(layer))
np.savez(output, seconds=seconds, vectors=vectors)
