"""Warm pooling in float32, as a share of this machine's sustained rate of large matrix products.

Only the products with the blocks' weights count as work, as in the GPU's benchmark. With `--profile` it also prints
where one thread's time goes.
"""

import argparse

import numpy as np
import torch

from benchmarks.measuring import deri_texts, figure, interleaved, print_profile, require_agreement, verdict
from deceptray.api import DEMO_MODEL
from deceptray.cluster.resources import Pool
from deceptray.engine.worker import ModelToLoad
from deceptray.model import onednn
from deceptray.model.pooling import Pooler
from deceptray.model.tokens import Encoder
from deceptray.model.weights import find_model

LAYER = 15
SIZE = 4096  # of the square matrices

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--texts", type=int, default=256, help="a shard holds 256")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--profile", action="store_true")
options = parser.parse_args()

threads, (spec, _, _) = torch.get_num_threads(), find_model(DEMO_MODEL)
pool = Pool(device="cpu", cpus=threads, gpus=0, actors_now=1, actors_most=1)
model = ModelToLoad(spec=spec, dtype="float32", with_head=False, depth=LAYER).load(pool)  # as a worker does
texts = Encoder(spec, keeps_suffix=False).texts(deri_texts(options.texts))
tokens, network = [text.tokens for text in texts], model.runner.network
flop = 2 * sum(map(len, tokens)) * sum(weight.numel() for weight in network.blocks.parameters())
square = torch.randn(SIZE, SIZE)


def in_one_lane():
    """What packing gives with one batch at a time on all the cores."""
    pooler = Pooler(network, [LAYER])
    pooler._lanes.merge()
    pooler.pool([max(tokens, key=len)], [0])
    return pooler


one_lane = in_one_lane()
model.activations([max(texts, key=lambda text: len(text.tokens))], [LAYER])  # which makes the checks
seconds, results = interleaved(
    {
        "torch's default": lambda: square @ square.T,
        "oneDNN": lambda: onednn.linear(square, square),
        "pooling": lambda: model.activations(texts, [LAYER])[LAYER],
        "pooling in one lane": lambda: one_lane.pool(tokens, [0] * len(tokens))[:, 0],
    },
    options.repeats,
)
require_agreement("Two lanes and one", results["pooling"], results["pooling in one lane"], 1e-4)
rates = {name: (flop if "pooling" in name else 2 * SIZE**3) / own for name, own in seconds.items()}
for name, own in rates.items():
    figure(f"GFLOP/s on {threads} threads, {name}", own / 1e9)
sustained = max(np.median(rates["torch's default"]), np.median(rates["oneDNN"]))
figure("Pooling in one lane, share of the sustained rate", rates["pooling in one lane"] / sustained)
verdict("Pooling, share of the sustained rate", rates["pooling"] / sustained, 0.85)
if options.profile:
    print_profile(lambda: one_lane.pool(tokens[:32], [0] * len(tokens[:32])))
