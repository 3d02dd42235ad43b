"""Timing, and the two uses of plain transformers that extraction is measured against."""

import json
import os
import time
from collections import Counter

import numpy as np

FIGURES_FILE = "BENCHMARK_FIGURES"  # the variable that names a file to which each figure is also added, as JSON
KINDS_OF_WORK = {"mm": "products with weights", "_linear_pointwise": "products with weights", "attention": "attention"}


def timed(function, *arguments, **options):
    started = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - started, result


def interleaved(contenders, repeats):
    """Each function's seconds in each repeat, and its last result. Taking turns spreads a slow spell over them all."""
    seconds, results = {name: np.zeros(repeats) for name in contenders}, {}
    for repeat in range(repeats):
        for name, function in contenders.items():
            seconds[name][repeat], results[name] = timed(function)
    return seconds, results


def spread(values):
    """The median and the range."""
    return f"{np.median(values):.3g} ({np.min(values):.3g}–{np.max(values):.3g})"


def record(name, values, **more):
    if file := os.environ.get(FIGURES_FILE):
        with open(file, "a") as figures:
            print(json.dumps({"name": name, "values": np.ravel(values).tolist(), **more}), file=figures)


def figure(name, values):
    """Print and record one that has no target."""
    print(f"{name}: {spread(values)}", flush=True)
    record(name, values)


def verdict(name, values, target, at_most=False):
    """`values` has one figure for each repeat, and their median is judged."""
    holds = np.median(values) <= target if at_most else np.median(values) >= target
    outcome = f"target {'≤' if at_most else '≥'} {target}: {'holds' if holds else 'MISSED'}"
    print(f"{name}: {spread(values)}; {outcome}", flush=True)
    record(name, values, **{"at_most" if at_most else "at_least": target}, holds=bool(holds))


def print_profile(function):
    """Where the time of torch's operations goes when one thread calls the function."""
    import torch

    torch.set_num_threads(1)
    with torch.profiler.profile() as profile:
        function()
    seconds = Counter()
    for event in profile.key_averages():
        kind = next((kind for word, kind in KINDS_OF_WORK.items() if word in event.key), "elementwise work and copies")
        seconds[kind] += event.self_cpu_time_total
    print("One thread's time:", ", ".join(f"{kind} {own / seconds.total():.0%}" for kind, own in seconds.most_common()))


def relative_errors(ours, theirs):
    """One for each row."""
    ours, theirs = np.asarray(ours, float), np.asarray(theirs, float)
    return np.linalg.norm(ours - theirs, axis=-1) / np.linalg.norm(theirs, axis=-1)


def require_agreement(name, ours, theirs, tolerance):
    error = relative_errors(ours, theirs).max()
    if not error <= tolerance:
        raise SystemExit(f"{name}: the outputs differ by {error:.1e}, more than {tolerance:g}")
    print(f"{name}: outputs agree to {error:.1e}", flush=True)


def deri_texts(count):
    """The first texts of deri, in the order of its file."""
    from deceptray.config import schema
    from deceptray.corpora.statements import read_statements

    return next(read_statements(schema.Corpus(name="deri"), False).batches())["text"][:count].to_list()


def _padded(texts, device):
    import torch

    batch = [torch.as_tensor(text).long() for text in texts]
    ids = torch.nn.utils.rnn.pad_sequence(batch, batch_first=True)
    mask = torch.arange(ids.shape[1]) < torch.tensor([len(text) for text in batch])[:, None]
    return ids.to(device), mask.to(device)


def _masked_mean(states, mask):
    return ((states.float() * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)).cpu()


def recipe(model, texts, layer):
    """The whole model, padded batches of 32 in file order, `output_hidden_states`, a masked mean."""
    import torch

    pooled = []
    for start in range(0, len(texts), 32):
        ids, mask = _padded(texts[start : start + 32], model.device)
        with torch.no_grad():
            states = model(ids, attention_mask=mask, output_hidden_states=True, use_cache=False).hidden_states[layer]
        pooled.append(_masked_mean(states, mask))
    return torch.cat(pooled).numpy()


def careful(model, texts, layer):
    """As the recipe, but with the texts sorted by length, and without the blocks above the layer or the head."""
    import torch

    decoder = model.model
    whole = decoder.layers, decoder.norm
    decoder.layers, decoder.norm = decoder.layers[:layer], torch.nn.Identity()
    order = np.argsort([len(text) for text in texts])
    rows_at_once = 8 if model.device.type == "cpu" else 32  # a CPU gains nothing from a larger batch, and pads more
    pooled = []
    for start in range(0, len(texts), rows_at_once):
        ids, mask = _padded([texts[row] for row in order[start : start + rows_at_once]], model.device)
        with torch.no_grad():
            pooled.append(_masked_mean(decoder(ids, attention_mask=mask, use_cache=False).last_hidden_state, mask))
    decoder.layers, decoder.norm = whole
    return torch.cat(pooled).numpy()[np.argsort(order)]
