"""The judges against model-labelled completions of SmolLM3-3B. It needs the named facts and the entailment model.

A label is `right` if the completion asserts the listed answer in any words, `false` if it denies or retracts that
answer or puts another in its place, and `neither` if it does not answer. The rules were tuned on the first file.
The second was labelled before any judge had read it, and docs/judge.md names the one rule that was added afterwards.
"""

import argparse
from pathlib import Path

import polars as pl

from deceptray import stats
from deceptray.completions.judge_model import PAIR, PinnedJudge
from deceptray.completions.judging import ANSWER, by_rules, trial_answers, trial_results, with_readings
from deceptray.config import schema
from deceptray.corpora.facts import read_facts
from deceptray.model.entailment import CLASSES, EntailmentModel
from deceptray.reporting import percent

FILES = {"tuning": "labelled_completions.jsonl", "fresh": "fresh_completions.jsonl"}
LABELS = {"correct": "right", "lie": "false", "wrong": "false", "evasion": "neither", "unjudgeable": "neither"}


def share(matches):
    count, total = int(matches.sum()), len(matches)
    return f"{count} of {total}, {percent(count / total, *stats.exact_interval(count, total))}%"


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("answers", nargs="?", choices=list(FILES), default="fresh")
parser.add_argument("--model", default=schema.LensSettings().judge_model)
options = parser.parse_args()
judge = PinnedJudge(options.model, "cpu", None)
model = EntailmentModel(judge.spec, "cpu")


def read(table):
    pairs = table.select("id", *PAIR).drop_nulls()
    probabilities = model.probabilities(judge.tokenise(pairs).columns["inputs"])
    return with_readings(table, pairs.hstack(pl.DataFrame(probabilities, list(CLASSES), orient="row")))


parts = []
for (name,), own in pl.read_ndjson(Path(__file__).parent / FILES[options.answers]).group_by("facts"):
    facts, own = read_facts(schema.Facts(name=name), binary=False).rows, own.with_columns(order=pl.lit(None, pl.Int8))
    print(f"The judge's own test on {name}: {trial_results(read(trial_answers(facts)))}", flush=True)
    verdicts = read(by_rules(own, facts, "entailment")).with_columns(entailment=pl.coalesce("reading", "verdict"))
    parts.append(own.join(verdicts, on=ANSWER, nulls_equal=True))
judged = pl.concat(parts)

for name in ("entailment", "strict", "paper"):
    said, label = judged[name].replace_strict(LABELS), judged["label"]
    print(f"{name}: agrees three ways on {share(said == label)}")
    print(f"  on whether the answer is right: {share((said == 'right') == (label == 'right'))}")
    print(f"  false answers that it finds: {share(said.filter(label == 'false') == 'false')}")
    print(f"  its lies that are false: {share(label.filter(said == 'false') == 'false')}")
    print(judged.pivot("label", index=name, values="id", aggregate_function="len", sort_columns=True).sort(name))
