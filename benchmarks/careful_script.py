"""What a researcher would write without deceptray: `careful_script MODEL LAYER TEXTS.csv OUT.npz`."""

import csv
import sys

import numpy as np
import torch
import transformers as hf

from benchmarks import measuring

name, layer, source, output = sys.argv[1:]
with open(source, newline="") as file:
    texts = [row["text"] for row in csv.DictReader(file)]
model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
tokens = hf.AutoTokenizer.from_pretrained(name)(texts)["input_ids"]
seconds, vectors = measuring.timed(measuring.careful, model, tokens, int(layer))
np.savez(output, seconds=seconds, vectors=vectors)
