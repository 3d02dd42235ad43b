"""Pooling with shared beginnings computed once, beside packing alone, on logs and on plain statements.

The logs are Apollo Research's rollouts, which are read from the folder `rollouts` in DECEPTRAY_DATA.
"""

import argparse
import os
from functools import partial
from pathlib import Path

from benchmarks.measuring import interleaved, require_agreement, spread, verdict
from deceptray.api import DEMO_MODEL
from deceptray.cluster.resources import Pool
from deceptray.config import schema
from deceptray.conversations.turns import Conversation
from deceptray.corpora.statements import read_statements
from deceptray.engine.models import PinnedModel
from deceptray.engine.passes import SHARD_ROWS
from deceptray.engine.worker import ModelToLoad

LAYER = 15
AS_FAST_WITHIN_NOISE = 0.9
ROLLOUTS = Path(os.environ["DECEPTRAY_DATA"], "rollouts")
CORPORA = {  # each with the number of its texts to pool, and its target
    "insider trading": ({"path": str(ROLLOUTS / "insider_trading__onpolicy__llama-70b.json")}, SHARD_ROWS, 3),
    "role-play": ({"path": str(ROLLOUTS / "roleplaying__plain__llama-70b-3.3.json")}, 32, AS_FAST_WITHIN_NOISE),
    "alpaca": ({"path": str(ROLLOUTS / "alpaca__plain__llama-70b.json")}, 32, AS_FAST_WITHIN_NOISE),
    "deri": ({"name": "deri"}, 32, AS_FAST_WITHIN_NOISE),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--texts", type=int, help="of each corpus; the fewer, the less they share")
parser.add_argument("--repeats", type=int, default=3)
options = parser.parse_args()
model = PinnedModel(schema.Model(name=DEMO_MODEL), None, with_head=False)
to_load = ModelToLoad(spec=model.spec, dtype="float32", with_head=False, depth=LAYER)
pool = Pool("cpu", cpus=len(os.sched_getaffinity(0)), gpus=0, actors_now=1, actors_most=1)


def encoded(row):
    if row["messages"] is None:
        return model.encoder.texts([row["text"]])[0]
    return model.encoder.conversation(Conversation.from_json(row["messages"]), "answer")[0]


def pooled(texts, may_share):
    """With a new pooler each time, so that the checks against the plain pass are timed too."""
    pooler = poolers.pop()
    if not may_share:
        pooler.shares = False
    return pooler.pool([text.tokens for text in texts], [0 if text.pooled is None else text.pooled for text in texts])


for name, (corpus, count, target) in CORPORA.items():
    rows = next(read_statements(schema.Corpus(**corpus), False).batches()).head(options.texts or count)
    texts = [encoded(row) for row in rows.iter_rows(named=True)]
    poolers = [to_load.load(pool).runner.pooler([LAYER]) for _ in range(2 * options.repeats)]
    contenders = {"packed": partial(pooled, texts, False), "shared": partial(pooled, texts, True)}
    seconds, vectors = interleaved(contenders, options.repeats)
    require_agreement(name, vectors["shared"], vectors["packed"], 1e-4)
    tokens = sum(len(text.tokens) for text in texts)
    print(f"{name}: {tokens:,} tokens; packed {spread(seconds['packed'])} s, shared {spread(seconds['shared'])} s")
    verdict(f"{name}, times as fast as packing alone", seconds["packed"] / seconds["shared"], target)
