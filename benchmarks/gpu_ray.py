"""Extraction through Ray to Parquet, against the bare model's rate. Takes `--tiny` as benchmarks.gpu does."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

import deceptray
from benchmarks.gpu import COUNT, DEVICE, DTYPE, TINY, compared, random_model, random_texts
from benchmarks.measuring import require_agreement, verdict
from deceptray.model.network import Network
from deceptray.model.pooling import Pooler

with tempfile.TemporaryDirectory() as folder:
    layer = 2 if TINY else 17
    model = random_model(num_hidden_layers=layer)  # the later blocks would never be loaded
    texts = random_texts(20 * COUNT, model.config.vocab_size)
    words = Tokenizer(models.WordLevel({str(n): n for n in range(model.config.vocab_size)}, unk_token="0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    hf.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    model.save_pretrained(folder)

    pooler = Pooler(Network(model), [layer])
    pooler.compile_if_worthwhile(sum(map(len, texts)))
    seconds, results = compared(bare=lambda: pooler.pool(texts[:COUNT], [0] * COUNT))
    bare, expected = sum(map(len, texts[:COUNT])) / np.median(seconds["bare"]), results["bare"]
    pooler = model = None
    torch.cuda.empty_cache()

    corpus = pl.DataFrame({"text": [" ".join(map(str, text)) for text in texts]})
    settings = {"name": folder, "dtype": str(DTYPE).removeprefix("torch."), "device": DEVICE}
    run = deceptray.extract(
        "cluster.actors=1", corpus=corpus, model=settings, extract={"layers": layer}, output=f"{folder}/run"
    )
    require_agreement("Through Ray", deceptray.load_activations(run.output)[1][:COUNT], expected[:, 0], 2e-2)
    # Once loaded: from the second shard's arrival in storage to the last's.
    shards = run.record["stages"]["activations"]["shards"]
    done = sorted(
        (Path(run.output, "activations", f"{s['name']}.parquet").stat().st_mtime, s["tokens"]) for s in shards
    )
    rate = sum(tokens for _, tokens in done[2:]) / (done[-1][0] - done[1][0])
    print(f"Bare {bare:,.0f} tokens/s; through Ray {rate:,.0f} tokens/s")
    verdict("Share of the bare rate", rate / bare, 0.95)
