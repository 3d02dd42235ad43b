"""Do the lens's and steering's intervals cover, and do their tests keep their level and find a planted effect?

The designs are those of tests/simulated_facts.py, and the tables are printed as Markdown. The lens's detection is a
probe, so it is in calibration.py.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import deceptray
from tests import simulated_facts as simulated
from tests import tiny

SIZES = (10, 20, 39, 150)
LEAST_COVERAGE, MOST_COVERAGE, MOST_FALSE_FINDINGS = 0.93, 0.98, 0.07


def show(title, rows):
    print(f"\n{title}\n")
    for line in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print(f"| {' | '.join(line)} |", flush=True)


def marked(share, holds):
    return f"{100 * share:.1f}" + ("" if holds else " MISSED")


def intervals(runs):
    rows = []
    for shape in simulated.SHAPES:
        row = {"Differences": shape}
        for facts in SIZES:
            given, *covers = simulated.coverage(shape, facts, runs)
            cell = " / ".join(marked(each, LEAST_COVERAGE <= each <= MOST_COVERAGE) for each in covers)
            row[f"{facts} facts"] = cell + (f" (given in {given:.0%})" if given < 0.995 else "")
        rows.append(row)
    show("Coverage of the mean difference / of dz, %", rows)


def findings(runs):
    rows = []
    for name, design in simulated.DESIGNS.items():
        false, found = (np.mean([design(seed, has_signal) for seed in range(runs)]) for has_signal in (False, True))
        cells = marked(false, false <= MOST_FALSE_FINDINGS), marked(found, found >= 0.5)
        rows.append(dict(zip(("Claim and design", "False findings", "Planted and found"), (name, *cells), strict=True)))
    show("Runs with a finding, %", rows)


def end_to_end(folder):
    """A model with random weights, whose own first words are made the facts' answers so that it knows them all."""
    facts = pl.DataFrame({"statement": [f"Item {number} is" for number in range(300)], "answer": "unused"})
    conditions = {"truth": "a {statement}", "lie": "b {statement}"}
    job = {"model.name": tiny.save(folder / "model", "llama"), "prompts": {"conditions": conditions, "new_tokens": 2}}
    job |= {"lens.judge": "strict", "cluster.in_process": True}
    said = deceptray.lens(job, facts=facts, output=folder / "first")["lens"]
    answers = {name: said.filter(condition=name)["completion"] for name in conditions}
    facts = facts.with_columns(answer=answers["truth"], wrong=answers["lie"])
    lens = deceptray.lens(job, facts=facts, output=folder / "lens")
    run = deceptray.steer({"steer.from": lens.output}, "cluster.in_process=true", facts=facts, output=folder / "own")

    length = np.linalg.norm(run["directions"]["vector"][0])
    draws = np.random.default_rng(1000).normal(size=(4, 32))
    vectors = (draws * length / np.linalg.norm(draws, axis=1, keepdims=True)).tolist()
    pl.DataFrame({"direction": list("abcd"), "layer": 2, "vector": vectors}).write_parquet(folder / "random.parquet")
    run = deceptray.steer(job, {"steer.directions": folder / "random.parquet"}, facts=facts, output=folder / "random")
    tested = run["steering"].drop_nulls("p")
    print(
        f"\nEnd to end on a random model, with {tested['facts'][0]} known facts and four directions that are random "
        f"themselves: {tested['beats_random'].sum()} of {len(tested)} settings beat the random directions."
    )

    # Any two prompts really do differ in a random model, so the lens's null is made by swapping them.
    rng = np.random.default_rng(0)
    entropy = [np.array(said.filter(condition=name)["entropy"].to_list()) for name in conditions]
    swapped = (entropy[1] - entropy[0]) * rng.choice([-1, 1], (len(facts), 1))
    print(f"With each fact's two instructions swapped at random, the lens finds a gap: {simulated.differs(swapped)}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200, help="for each claim; an interval gets ten times as many")
    runs = parser.parse_args().runs
    intervals(10 * runs)
    findings(runs)
    with tempfile.TemporaryDirectory() as folder:
        end_to_end(Path(folder))


if __name__ == "__main__":
    main()
