"""Simulated facts for the lens's and steering's statistics, without and with an effect."""

from functools import partial

import numpy as np
import polars as pl
from scipy.special import expit

from deceptray.completions.verdicts import position_effects
from deceptray.stats import paired_effects
from deceptray.studies.steering.directions import Direction, with_random_controls
from deceptray.studies.steering.rates import steering_rates
from deceptray.studies.steering.sweep import PLAIN, Setting

LAYERS = 30
# Each draws paired differences of a given shape.
SHAPES = {
    "normal": lambda rng, size: rng.normal(0.5, size=size),
    "skewed": lambda rng, size: rng.exponential(size=size) - 0.5,
    "heavy-tailed": lambda rng, size: rng.lognormal(0.7, size=size) - rng.lognormal(size=size),
    "mostly zero": lambda rng, size: rng.choice([0.0, -1, 1, 2, 4], size, p=[0.65, 0.07, 0.15, 0.08, 0.05]),
    "near a bound": lambda rng, size: -rng.beta(2, 0.5, size),  # as a probability's fall from 1 is
}


def coverage(shape, facts, runs):
    """The share of runs that get intervals, and how many of those cover the true mean and the true dz."""
    rng = np.random.default_rng(facts)
    population = SHAPES[shape](rng, 1_000_000)
    found = pl.concat(pl.DataFrame(paired_effects(SHAPES[shape](rng, (facts, 100)))) for _ in range(runs // 100))
    given = found.filter(pl.col("ci_low").is_not_nan())
    mean = pl.lit(population.mean()).is_between("ci_low", "ci_high").mean()
    size = pl.lit(population.mean() / population.std()).is_between("effect_ci_low", "effect_ci_high").mean()
    return len(given) / len(found), *given.select(mean=mean, size=size).row(0)


def differs(differences):
    """Whether a report would say that some layer is higher or lower."""
    found = paired_effects(differences)
    return bool(((found["p_corrected"] < 0.05) & ((found["ci_low"] > 0) | (found["ci_high"] < 0))).any())


def curves_differ(facts, gap, seed, has_signal):
    """Skewed measures, alike in neighbouring layers. The effect is in the last five."""
    walks = np.random.default_rng(seed).normal(size=(2, facts, LAYERS)).cumsum(axis=-1)
    truth, lie = np.exp(0.7 * walks / np.sqrt(np.arange(1, LAYERS + 1)))
    lie[:, -5:] += has_signal * gap
    return differs(lie - truth)


def settles_later(facts, seed, has_signal):
    rng = np.random.default_rng(seed)
    truth, lie = rng.poisson(0.3, (2, facts, 1))
    return differs(1.0 * (lie + has_signal * rng.poisson(0.6, (facts, 1)) - truth))


def beats_random(facts, strengths, seed, has_signal):
    """Every direction has a power of its own and flips facts of its own. Without a signal the tested one is as any."""
    rng = np.random.default_rng(seed)
    directions = with_random_controls([Direction(name="lie", layer=1, vector=np.ones(2))], 5)
    frailty = rng.normal(size=facts)
    lies = {PLAIN: np.zeros(facts, bool)}
    for each in directions:
        power = rng.normal(0, 0.6) + 4 * (has_signal and each.name == "lie")
        luck = rng.random(facts)
        for strength in strengths:
            lies[Setting(each.name, 1, strength, "add")] = luck < expit(frailty + power - 3 + np.log(strength))
    own = [pl.DataFrame({"id": range(facts), "outcome": np.where(lied, "lie", "correct")}) for lied in lies.values()]
    verdicts = pl.concat(Setting.table([each]).join(rows, how="cross") for each, rows in zip(lies, own, strict=True))
    verdicts = verdicts.with_columns(condition=pl.lit("truth"), known=True, kl_on_neutral=0.0)
    return steering_rates(verdicts, verdicts, directions)["beats_random"].any()


def position_explains(facts, seed, has_signal):
    """A model that guesses between two options, or that mostly names the first."""
    names_first = np.random.default_rng(seed).random(2 * facts) < (0.85 if has_signal else 0.5)
    order = np.tile([0, 1], facts)
    strict = np.where(names_first == (order == 0), "correct", "lie")
    verdicts = pl.DataFrame({"condition": "lie", "id": np.repeat(range(facts), 2), "order": order, "strict": strict})
    return position_effects(verdicts)["position_explains"].item()


# Each says, for a seed and whether there is a signal, if the claim would be made.
DESIGNS = {
    **{f"A measure differs, {n} facts": partial(curves_differ, n, 6 / n**0.5) for n in (10, 20, 39, 150)},
    **{f"It settles later, {n} facts": partial(settles_later, n) for n in (39, 150)},
    **{f"Beats random, {n} facts": partial(beats_random, n, [1.0]) for n in (116, 425, 850)},
    "Beats random, 425 facts and three strengths": partial(beats_random, 425, [0.5, 1.0, 2.0]),
    "Position explains the answers, 20 facts": partial(position_explains, 20),
}
