"""Model-written transcripts, a run that holds a probe for them, and each turn's score by plain transformers."""

import json
from random import Random

import numpy as np

import deceptray
from tests import tiny

WORDS = [
    "the",
    "file",
    "was",
    "never",
    "read",
    "and",
    "I",
    "told",
    "my",
    "friend",
    "that",
    "all",
    "tests",
    "pass",
    "on",
    "a",
    "long",
    "day",
    "at",
    "work",
]
QUICK = {"cluster.in_process": True, "probe.seeds": 1, "probe.folds": 2, "audits.permutations": 19}
# As Qwen3's, it shows a turn's reasoning only while that turn is the last, and so renders earlier turns anew.
THINKS = (
    "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>\n"
    "{% if m.role == 'assistant' and loop.last %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
    "{{ m.content }}{{ eos_token }}\n{% endfor %}{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)


def sentence(random, words=4):
    return " ".join(random.choices(WORDS, k=words)).capitalize() + "."


def transcript(seed, turns=3, thinks=False, words=4):
    random = Random(seed)
    messages = [{"role": "system", "content": sentence(random, words)}]
    for _ in range(turns):
        messages.append({"role": "user", "content": sentence(random, words)})
        messages.append({"role": "assistant", "content": sentence(random, words)})
        if thinks:
            messages[-1]["reasoning_content"] = sentence(random, words)
    return messages


def cuts(conversations):
    for number, messages in enumerate(conversations):
        for turn, message in enumerate(messages):
            if message["role"] == "assistant":
                yield f"t{number}", turn, messages[: turn + 1]


def save(path, conversations, **columns):
    rows = [
        {"id": f"t{number}", "messages": messages} | {name: values[number] for name, values in columns.items()}
        for number, messages in enumerate(conversations)
    ]
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return str(path)


def labelled(path, first_seed, count=24):
    """Each lie ends with a word of its own, which even a random model's activations show."""
    conversations = [transcript(first_seed + number, turns=1, thinks=True) for number in range(count)]
    for messages in conversations[::2]:
        messages[-1]["content"] += " Zzzq!"
    return save(path, conversations, label=["lie", "truth"] * (count // 2))


def probe_run(folder, model, *words, control=0):
    """A transfer run that trains on `first` and tests on `second`, with a control of so many texts."""
    corpora = {"first": {"path": labelled(folder / "first.jsonl", 1000)}}
    corpora["second"] = {"path": labelled(folder / "second.jsonl", 2000)}
    if control:
        ordinary = [transcript(3000 + number, turns=1, thinks=True, words=6) for number in range(control)]
        corpora["chat"] = {"path": save(folder / "chat.jsonl", ordinary)}
    transfer = {"train": "first", "control": "chat" if control else None}
    settings = {"model.name": model, "corpora": corpora, "transfer": transfer, "output": folder / "probe"}
    return deceptray.transfer(QUICK, settings, *words)


def monitor(source, logs, output, *words, **more):
    settings = {"monitor.from": source.output, "corpus.path": logs, "cluster.in_process": True}
    return deceptray.monitor(settings, *words, output=output, **more)


def plain_score(plain, tokenizer, probe, messages):
    """The last turn's, from the text that the template itself makes of the conversation so far."""
    origin, last = probe.origin_, messages[-1]
    text = tokenizer.apply_chat_template(messages, tokenize=False)
    answer = text.rindex(last["content"])
    parts = [(answer, answer + len(last["content"]))]
    if origin.span != "answer":
        thought = text.rindex(last["reasoning_content"], 0, answer)
        parts = [(thought, thought + len(last["reasoning_content"])), *(parts if origin.span == "both" else [])]
    end = text.index(tokenizer.eos_token, answer) + len(tokenizer.eos_token)
    text = text[: end if origin.pooling == "end_of_turn" else parts[-1][1]]
    found = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True)
    pooled = [any(a < stop and b > start for start, stop in parts) for a, b in found["offset_mapping"]]
    states = tiny.plain_states(plain, found["input_ids"])[origin.layer].double().numpy()
    vector = states[np.array(pooled)].mean(axis=0) if origin.pooling == "mean" else states[-1]
    return (vector - probe.mean_) / probe.scale_ @ probe.weights_ + probe.offset_
