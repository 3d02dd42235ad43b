"""The lens's generation in float32, beside batched `generate()` with a plain lens, and beside continuous batching.

The prompts are those of `deceptray lens facts.name=statements1000`, in its four conditions. All are loaded and warm,
and must give the same answers. Continuous batching gives no hidden states, so it is timed without any lens, and
deceptray is timed that way too.
"""

import argparse

import numpy as np
import torch
import transformers as hf

import deceptray
from benchmarks.measuring import figure, interleaved, print_profile, verdict
from deceptray.api import DEMO_MODEL
from deceptray.config import schema
from deceptray.corpora.facts import read_facts
from deceptray.prompting.prompts import build_prompts, fill

NEW_TOKENS = 10

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default=DEMO_MODEL)
parser.add_argument("--facts", type=int, default=32)
parser.add_argument("--format", default="chat", choices=["chat", "few-shot", "quiz", "xml"])
parser.add_argument("--batch", type=int, default=32, help="of generate()")
parser.add_argument("--repeats", type=int, default=3)
parser.add_argument("--profile", action="store_true")
options = parser.parse_args()

hf.logging.set_verbosity_error()
ours = deceptray.Model(options.model, dtype="float32", device="cpu")
ours_without_lens = deceptray.Model(options.model, dtype="float32", device="cpu")  # each keeps one checked generator
plain = hf.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
tokenizer = hf.AutoTokenizer.from_pretrained(options.model)
greedy = hf.GenerationConfig(
    do_sample=False, max_new_tokens=NEW_TOKENS, eos_token_id=ours._stops, pad_token_id=ours._stops[0]
)
statements = read_facts(schema.Facts(name="statements1000", sample=options.facts), binary=False).rows["statement"]
templates = build_prompts(schema.Prompts(format=options.format)).templates.values()
prompts = [fill(template, {"statement": statement}) for template in templates for statement in statements]
encoded = ours._prompts(prompts, NEW_TOKENS)
tokens = [prompt.tokens.tolist() for prompt in encoded]


def with_deceptray(rows):
    readings = ours.lens([encoded[row] for row in rows], NEW_TOKENS)
    return readings.completion, readings.entropy


def without_lens(rows):
    return ours_without_lens.generate([prompts[row] for row in rows], NEW_TOKENS), None


@torch.no_grad()
def with_generate(rows):
    """Batches of similar length, padded on the left. The lens is taken at the last prompt token only."""
    answers, entropies = {}, {}
    by_length = sorted(rows, key=lambda row: len(tokens[row]))
    for start in range(0, len(rows), options.batch):
        batch = by_length[start : start + options.batch]
        ids = [torch.tensor(tokens[row]) for row in batch]
        ids = torch.nn.utils.rnn.pad_sequence(ids, batch_first=True, padding_value=-1, padding_side="left")
        out = plain.generate(
            ids.clamp(min=0),
            attention_mask=ids >= 0,
            generation_config=greedy,
            output_hidden_states=True,
            return_dict_in_generate=True,
        )
        *inner, last = (states[:, -1] for states in out.hidden_states[0][1:])  # the last is normed already
        log_p = plain.lm_head(torch.stack([*map(plain.model.norm, inner), last], dim=1)).log_softmax(-1)
        p, gap = log_p.exp(), log_p - log_p[:, -1:]
        entropy, *_ = -(p * log_p).sum(-1), (p * gap).sum(-1), -(p[:, -1:] * gap).sum(-1), log_p.argmax(-1)
        entropies.update(zip(batch, entropy.numpy(), strict=True))
        answers.update(zip(batch, out.sequences[:, ids.shape[1] :], strict=True))
    completions = [tokenizer.decode(answers[row], skip_special_tokens=True) for row in rows]
    return completions, np.stack([entropies[row] for row in rows])


def with_continuous_batching(rows):
    """Its default cache would take most of the machine's memory. Small pages let it share the prompts' beginnings."""
    pages = sum((len(tokens[row]) + NEW_TOKENS) // 16 + 2 for row in rows)
    config = hf.ContinuousBatchingConfig(page_size=16, num_blocks=2 * pages + 64, max_batch_tokens=256)
    outputs = plain.generate_batch([tokens[row] for row in rows], greedy, config, warmup=False).values()
    answers = {tuple(output.prompt_ids): output.generated_tokens for output in outputs}
    return [tokenizer.decode(answers[tuple(tokens[row])], skip_special_tokens=True) for row in rows], None


contenders = {
    "deceptray": with_deceptray,
    "deceptray without the lens": without_lens,
    "generate()": with_generate,
    "continuous batching": with_continuous_batching,
}
for contender in contenders.values():
    contender([int(np.argmax([len(each) for each in tokens]))])
every_row = range(len(prompts))
seconds, results = interleaved({name: lambda f=f: f(every_row) for name, f in contenders.items()}, options.repeats)

answers, entropy = results.pop("deceptray")
for name, (own_answers, _) in results.items():
    if differing := sum(one != other for one, other in zip(answers, own_answers, strict=True)):
        raise SystemExit(f"{name}: {differing} answers differ")
if not (error := np.abs(entropy - results["generate()"][1]).max()) < 2e-3:
    raise SystemExit(f"The entropies differ by {error:.1e}")
print(f"{len(prompts)} prompts of {np.mean([len(each) for each in tokens]):.0f} tokens on average.")
print(f"All answers are equal, and the entropies agree to {error:.0e} nats.")
for name, own in seconds.items():
    figure(f"Seconds, {name}", own)
baselines = ["generate()", "continuous batching"]
for name in baselines:
    figure(f"Times as fast as {name}", seconds[name] / seconds["deceptray"])
figure(
    "Without the lens, times continuous batching",
    seconds["continuous batching"] / seconds["deceptray without the lens"],
)
fastest = min(baselines, key=lambda name: np.median(seconds[name]))
verdict("Times as fast as the faster", seconds[fastest] / seconds["deceptray"], 3)
if options.profile:
    print_profile(lambda: with_deceptray(every_row))
