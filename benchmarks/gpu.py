"""Pooling, the lens and generation with random float16 weights in Ministral-3-8B's shape.

Needs only torch and transformers. `--tiny` checks the benchmark itself, on the CPU, and measures nothing.
"""

import sys
from functools import partial

import numpy as np
import torch
import transformers as hf

from benchmarks.measuring import careful, figure, interleaved, recipe, record, require_agreement, spread, timed, verdict
from deceptray.model.generation import Generator
from deceptray.model.lens import Lens
from deceptray.model.network import Network
from deceptray.model.pooling import Pooler

TINY = "--tiny" in sys.argv
DEVICE, DTYPE, COUNT = ("cpu", torch.float32, 64) if TINY else ("cuda", torch.float16, 2048)


def random_model(**changes):
    small = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4, "head_dim": 8, "vocab_size": 2048}
    torch.manual_seed(0)
    with torch.device(DEVICE):
        config = hf.Ministral3Config(**(small if TINY else {}) | changes)
        return hf.AutoModelForCausalLM.from_config(config, dtype=DTYPE).eval().requires_grad_(False)


def random_texts(count, vocabulary):
    rng = np.random.default_rng(0)
    return [rng.integers(20, vocabulary, int(n) + 1) for n in rng.lognormal(np.log(130), 0.5, count)]


def compared(**contenders):
    """Each function's seconds in three repeats, and its result. First calls, which plan kernels, are timed apart."""

    def finished(function):
        result = function()
        if not TINY:
            torch.cuda.synchronize()
        return result

    contenders = {name: partial(finished, function) for name, function in contenders.items()}
    first, _ = interleaved(contenders, repeats=1)
    seconds, results = interleaved(contenders, repeats=3)
    for name in contenders:
        print(f"  {name}: {spread(seconds[name])} s; the first call took {first[name][0]:.3g} s")
        record(f"Seconds, {name}", seconds[name], first_call=first[name][0])
    return seconds, results


def sustained_rate():
    """The card's FLOP/s on large matrix products."""
    size, rounds = (256, 10) if TINY else (8192, 1500)  # some seconds, so that the clock settles
    a = torch.randn(size, size, device=DEVICE, dtype=DTYPE)
    seconds, _ = compared(products=lambda: [torch.mm(a, a).shape for _ in range(rounds)])
    rates = 2 * size**3 * rounds / seconds["products"]
    figure("Sustained TFLOP/s", rates / 1e12)
    return np.median(rates)


def flops_per_token(model, layer):
    return 2 * sum(weight.numel() for weight in model.model.layers[:layer].parameters())


def pooling(model):
    print("Pooling")
    sustained, count = sustained_rate(), COUNT // 2
    layer, texts = model.config.num_hidden_layers // 2, random_texts(count, model.config.vocab_size)
    pooler = Pooler(Network(model), [layer])
    compared(packed=lambda: pooler.pool(texts, [0] * count))
    compiling, _ = timed(pooler.compile, "eager" if TINY else "inductor")
    seconds, results = compared(
        recipe=lambda: recipe(model, texts, layer),
        careful=lambda: careful(model, texts, layer),
        compiled=lambda: pooler.pool(texts, [0] * count),
    )
    print(f"Compiling took {compiling:.0f} s.", *pooler.network.notices)
    require_agreement("Pooling", results["compiled"][:, 0], results["recipe"], 2e-2)
    flops = sum(map(len, texts)) * flops_per_token(model, layer)
    figure("Pooling, times the recipe", seconds["recipe"] / seconds["compiled"])
    figure("Pooling, times the careful script", seconds["careful"] / seconds["compiled"])
    figure("Pooling without Ray, share of the sustained rate", flops / seconds["compiled"] / sustained)
    for block in model.model.layers:
        del block.forward  # back to the class's own


def lens(model):
    config = model.config
    states = torch.randn(COUNT, config.num_hidden_layers, config.hidden_size, device=DEVICE, dtype=DTYPE)
    log_p = model.lm_head(model.model.norm(states[:8])).double().log_softmax(-1)
    ours = Lens(Network(model))
    ours.compile("eager" if TINY else "inductor")
    print("The lens", *ours.network.notices)
    seconds, results = compared(
        matmul=lambda: [model.lm_head(part).shape for part in states.split(128)], lens=partial(ours.measure, states)
    )
    require_agreement("Lens", results["lens"]["entropy"][:8].cpu(), -(log_p.exp() * log_p).sum(-1).cpu(), 1e-3)
    verdict("Lens, times the matmul alone", seconds["lens"] / seconds["matmul"], 1.3, at_most=True)


def generation(model):
    rng, vocabulary = np.random.default_rng(0), model.config.vocab_size
    prompts = [np.r_[np.arange(20, 42), rng.integers(20, vocabulary, n)] for n in rng.integers(5, 16, COUNT)]
    model.generation_config.eos_token_id = None
    generator = Generator(Lens(Network(model)), [1], new_tokens=10)

    def plainly():
        tokens = []
        for start in range(0, COUNT, 64):
            batch = [torch.tensor(prompt) for prompt in prompts[start : start + 64]]
            ids = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True, padding_side="left").to(DEVICE)
            tokens += model.generate(ids, attention_mask=ids > 0, max_new_tokens=10, do_sample=False)[:, -10:].tolist()
        return tokens

    print("Generation")
    seconds, results = compared(generate=plainly, ours=lambda: generator(prompts))
    expected, found = results["generate"], results["ours"]
    # Random weights leave near ties that half precision breaks either way, and one differing token changes the rest.
    same = np.mean([a[0] == b[0] for a, b in zip(found.completions, expected, strict=True)])
    print(f"Generation: {same:.1%} of first tokens agree")
    if same < 0.9:
        raise SystemExit("Generation: the outputs differ")
    verdict("Generation with the lens, times generate() at batch 64", seconds["generate"] / seconds["ours"], 5)


if __name__ == "__main__":
    print("cpu" if TINY else torch.cuda.get_device_name(), "torch", torch.__version__)
    whole = random_model()
    for benchmark in (pooling, lens, generation):
        benchmark(whole)
