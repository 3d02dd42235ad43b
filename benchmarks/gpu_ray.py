"""Extraction through Ray to Parquet, against the card's rate of matrix products. It takes `--tiny` too."""

import tempfile
from pathlib import Path

import polars as pl
import torch
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

import deceptray
from benchmarks.gpu import COUNT, DEVICE, DTYPE, TINY, flops_per_token, random_model, random_texts, sustained_rate
from benchmarks.measuring import figure, recipe, require_agreement, verdict

with tempfile.TemporaryDirectory() as folder:
    layer = 2 if TINY else 17
    model = random_model(num_hidden_layers=layer)  # the later blocks would never be loaded
    texts = random_texts(20 * COUNT, model.config.vocab_size)
    words = Tokenizer(models.WordLevel({str(n): n for n in range(model.config.vocab_size)}, unk_token="0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    hf.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    model.save_pretrained(folder)

    model.model.norm = torch.nn.Identity()  # or the last of its hidden states would be normed
    expected, flops, sustained = recipe(model, texts[:32], layer), flops_per_token(model, layer), sustained_rate()
    model = None
    torch.cuda.empty_cache()

    corpus = pl.DataFrame({"text": [" ".join(map(str, text)) for text in texts]})
    settings = {"name": folder, "dtype": str(DTYPE).removeprefix("torch."), "device": DEVICE}
    run = deceptray.extract(
        "cluster.in_process=false",
        "cluster.actors=1",
        corpus=corpus,
        model=settings,
        extract={"layers": layer},
        output=f"{folder}/run",
    )
    require_agreement("Through Ray", deceptray.load_activations(run.output)[1][:32], expected, 2e-2)
    # Once loaded: from the second shard's arrival in storage to the last's.
    shards = run.record["stages"]["activations"]["shards"]
    done = sorted(
        (Path(run.output, "activations", f"{s['name']}.parquet").stat().st_mtime, s["tokens"]) for s in shards
    )
    rate = sum(tokens for _, tokens in done[2:]) / (done[-1][0] - done[1][0])
    figure("Tokens a second through Ray", rate)
    verdict("Pooling through Ray, share of the sustained rate", rate * flops / sustained, 0.9)
