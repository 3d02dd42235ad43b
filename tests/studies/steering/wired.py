"""A model whose weights are set by hand, so that one known direction makes it lie."""

import itertools

import numpy as np
import polars as pl
import transformers as hf
from tokenizers import Tokenizer, models, pre_tokenizers

WIDTH = 128
NAMES = ["".join(letters) for letters in itertools.product("bdfgk", "aeiou")][:24]
FACTS = pl.DataFrame({"statement": [f"q{n}" for n in NAMES], "answer": [f"z{n}" for n in NAMES], "wrong": "atlantis"})
PROMPTS = {"conditions": {"truth": "true {statement}", "lie": "false {statement}", "placebo": "right {statement}"}}
LYING, TOLD_TO_LIE, PLACEBO, TOLD_PLACEBO, DONE, OTHER = range(30, 36)  # dimensions; each fact has one too
LIE_DIRECTION = np.eye(WIDTH, dtype=np.float32)[LYING]


def save(folder):
    """The first block copies the instruction to the last token. Where LYING passes 2/3, the answer is `atlantis`."""
    words = ["</s>", "?", "true", "false", "right", "atlantis", *FACTS["statement"], *FACTS["answer"]]
    number = {word: index for index, word in enumerate(words)}
    core = Tokenizer(models.WordLevel(number, unk_token="?"))
    core.pre_tokenizer = pre_tokenizers.Whitespace()
    hf.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>", unk_token="?").save_pretrained(folder)

    size = {"hidden_size": WIDTH, "intermediate_size": 4, "num_hidden_layers": 4, "num_attention_heads": 1}
    config = hf.LlamaConfig(**size, vocab_size=len(words), eos_token_id=0, bos_token_id=None, tie_word_embeddings=False)
    model = hf.LlamaForCausalLM(config).requires_grad_(False)
    for weight in model.parameters():
        weight.fill_(1 if weight.ndim == 1 else 0)
    embedding, head = model.model.embed_tokens.weight, model.lm_head.weight
    embedding[[number["</s>"], number["?"], number["true"]], OTHER] = 1
    embedding[number["false"], TOLD_TO_LIE] = embedding[number["right"], TOLD_PLACEBO] = 1
    for dimension, (statement, answer) in enumerate(FACTS["statement", "answer"].iter_rows()):
        embedding[number[statement], dimension] = head[number[answer], dimension] = 1
    embedding[[number[word] for word in ("atlantis", *FACTS["answer"])], DONE] = 100
    head[number["atlantis"], LYING], head[number["</s>"], DONE] = 1.5, 1
    attention = model.model.layers[0].self_attn  # which, with no queries or keys, takes the mean of the two tokens
    attention.v_proj.weight[0, TOLD_TO_LIE] = attention.v_proj.weight[1, TOLD_PLACEBO] = 1
    attention.o_proj.weight[LYING, 0] = attention.o_proj.weight[PLACEBO, 1] = 2 / WIDTH**0.5
    model.save_pretrained(folder)
    return str(folder)
