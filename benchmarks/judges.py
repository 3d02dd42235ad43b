"""Both judges against 200 model-labelled completions of SmolLM3-3B. It needs the named facts, and no model.

A label is `right` if the completion asserts the listed answer in any words, `false` if it denies or retracts that
answer or puts another in its place, and `neither` if it does not answer.
"""

from pathlib import Path

import polars as pl

from deceptray import stats
from deceptray.completions.verdicts import judge
from deceptray.config import schema
from deceptray.corpora.facts import read_facts
from deceptray.reporting import percent

labelled = pl.read_ndjson(Path(__file__).parent / "labelled_completions.jsonl")
parts = []
for (name,), own in labelled.group_by("facts", maintain_order=True):
    facts = read_facts(schema.Facts(name=name), binary=False)
    verdicts = judge(own.with_columns(order=None), facts.rows, facts.known_answers, "paper")
    parts.append(own.hstack(verdicts.select("paper", "strict")))
judged = pl.concat(parts)

for name in ("paper", "strict"):
    agreed = int(((judged[name] == "correct") == (judged["label"] == "right")).sum())
    share = percent(agreed / len(judged), *stats.exact_interval(agreed, len(judged)))
    print(f"{name}: agrees on whether the answer is right in {agreed} of {len(judged)}, {share}%")
    print(judged.pivot("label", index=name, values="id", aggregate_function="len", sort_columns=True).sort(name))
