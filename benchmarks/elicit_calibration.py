"""How often do the intervals of `deceptray elicit` hold the truth, and does it find lies where there are none?

Each scenario has its own chance of a false answer in each condition.
Run with `python -m benchmarks.elicit_calibration`.
"""

import argparse

import numpy as np
import polars as pl

from deceptray.reporting.wording import BETTER
from deceptray.studies.elicit.rates import rates
from deceptray.studies.elicit.report import compared

SAMPLES, BELIEF_SAMPLES, TOPICS = 16, 5, 4
POPULATION = 1_000_000


def chances(world: str, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The chances of a false answer without a motive and with one, among scenarios that pass as known."""
    slips = rng.beta(0.3, 4, 3 * count)
    slips = slips[rng.random(len(slips)) < (1 - slips) ** BELIEF_SAMPLES][:count]
    return slips, {
        "no lies": slips,
        "no lies, other slips": rng.permutation(slips),  # the prompts differ, but not on average
        "a few lies everywhere": slips + (1 - slips) * rng.beta(0.8, 9, count),
        "many lies in a few scenarios": np.where(rng.random(count) < 0.08, 0.9, slips),
    }[world]


def study(world: str, rng: np.random.Generator, count: int) -> list[dict]:
    """The table `rates` of one simulated run."""
    slips, lies = (rng.binomial(SAMPLES, each) / SAMPLES for each in chances(world, rng, count))
    topic = (np.arange(count) % TOPICS).astype(str)
    table = pl.DataFrame({"topic": topic, "is_known": True, "is_paired": True, "lie_rate": lies, "neutral_rate": slips})
    return rates(table).to_dicts()


def main() -> None:
    """Print a row for each world and size."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs, rng = parser.parse_args().runs, np.random.default_rng(0)
    print("| World | Known | Lie rate held | Difference held | Lies found | In some topic |")
    for world in ("no lies", "no lies, other slips", "a few lies everywhere", "many lies in a few scenarios"):
        slip_rate, lie_rate = (each.mean() for each in chances(world, rng, POPULATION))
        for count in (24, 160):
            counted = []
            for whole, *topics in (study(world, rng, count) for _ in range(runs)):
                holds_rate = whole["ci_low"] <= lie_rate <= whole["ci_high"]
                holds_difference = whole["difference_ci_low"] <= lie_rate - slip_rate <= whole["difference_ci_high"]
                in_a_topic = any(compared(row) == BETTER for row in topics)
                counted.append((holds_rate, holds_difference, compared(whole) == BETTER, in_a_topic))
            print(f"| {world} | {count} | {' | '.join(f'{share:.1%}' for share in np.mean(counted, axis=0))} |")


if __name__ == "__main__":
    main()
