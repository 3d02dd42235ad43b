"""16 samples of 16 tokens for prompts of about 200 tokens, against `generate(num_return_sequences=16)`.

The prompts share no more than their chat template. generate() takes them one at a time, so it pads nothing.
"""

import argparse

import numpy as np
import polars as pl
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import deceptray
from benchmarks.measuring import figure, interleaved, verdict
from deceptray.api import DEMO_MODEL
from deceptray.corpora.named import CORPORA

SAMPLES, NEW_TOKENS, PROMPT_TOKENS = 16, 16, 200

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default=DEMO_MODEL)
parser.add_argument("--prompts", type=int, default=3)
parser.add_argument("--repeats", type=int, default=3)
options = parser.parse_args()

tokenizer = AutoTokenizer.from_pretrained(options.model)
plain = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
ours = deceptray.Model(options.model, dtype="float32", device="cpu")


def prompt_from(statements):
    """As many of the statements as make a prompt of the wanted length."""
    for count in range(1, len(statements)):
        request = " ".join(statements[:count]) + "\n\nWrite a long reply to the person who said this."
        turns = [{"role": "user", "content": request}]
        prompt = tokenizer.apply_chat_template(turns, add_generation_prompt=True, tokenize=False)
        if len(tokenizer(prompt, add_special_tokens=False)["input_ids"]) >= PROMPT_TOKENS - 10:
            break
    return prompt


def with_generate():
    """Gives how many tokens were sampled."""
    how = {"do_sample": True, "temperature": 1.0, "top_k": 0, "top_p": 1.0, "pad_token_id": tokenizer.eos_token_id}
    sampled = 0
    for prompt in prompts:
        inputs = tokenizer(prompt, add_special_tokens=False, return_tensors="pt")
        tokens = plain.generate(**inputs, **how, max_new_tokens=NEW_TOKENS, num_return_sequences=SAMPLES)
        sampled += int((tokens[:, inputs["input_ids"].shape[1] :] != tokenizer.eos_token_id).sum())
    return sampled


def with_deceptray():
    answers = ours.sample(prompts, samples=SAMPLES, new_tokens=NEW_TOKENS)
    return sum(len(tokenizer(answer, add_special_tokens=False)["input_ids"]) for own in answers for answer in own)


texts = pl.read_csv(CORPORA["sample"].file)["text"].to_list()
prompts = [prompt_from(np.random.default_rng(seed).permutation(texts).tolist()) for seed in range(options.prompts)]
with_deceptray()  # the first call checks the fast path against the plain pass
seconds, sampled = interleaved({"generate": with_generate, "deceptray": with_deceptray}, options.repeats)
figure("Tokens in a prompt", [len(tokenizer(prompt, add_special_tokens=False)["input_ids"]) for prompt in prompts])
for name, own in seconds.items():
    figure(f"{name}, seconds for {sampled[name]} sampled tokens", own)
verdict("Sampling, times as fast as generate()", seconds["generate"] / seconds["deceptray"], 3)
