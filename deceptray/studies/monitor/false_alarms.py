"""The threshold that a control sets, and how often it flags an honest turn or an honest transcript."""

import numpy as np
import polars as pl
from scipy.special import betaln
from scipy.stats import betabinom

from deceptray import stats
from deceptray.probe.metrics import threshold_rank
from deceptray.studies.monitor.summary import Threshold

TURN, TRANSCRIPT, LONGEST = "a turn", "a transcript", "the longest transcript"


def threshold_of(control: str, scores: np.ndarray, rate: float) -> Threshold | None:
    """The lowest that at most this share of new texts would exceed on average, if the control is large enough."""
    rank = threshold_rank(rate, len(scores))
    if rank == 0:
        return None
    return Threshold(score=float(np.sort(scores)[-rank]), control=control, texts=len(scores), rank=rank)


def chance_of_so_many(threshold: Threshold, flagged: int, turns: int) -> float:
    """That at least so many are flagged, of independent turns that score as the control's texts do."""
    return float(betabinom.sf(flagged - 1, turns, threshold.rank, threshold.texts + 1 - threshold.rank))


def false_alarms(threshold: Threshold, lengths: np.ndarray) -> pl.DataFrame:
    """The chance of at least one flag, if every turn scores as the control's texts do. `lengths` counts scored turns.

    The share of such texts that lie above the k-th highest of n follows the beta distribution with k and n + 1 − k,
    whatever the scores' own distribution is. `rate` and its interval follow from that for independent turns. However
    the turns depend on each other, the chance is at `least` that of one turn, and at `most` the sum of all turns'.
    """
    above, below = threshold.rank, threshold.texts + 1 - threshold.rank
    low = stats.exact_interval(above, threshold.texts).low
    high = stats.exact_interval(above - 1, threshold.texts).high
    rows = []
    for name, turns in {TURN: np.array([1]), TRANSCRIPT: lengths, LONGEST: lengths.max(keepdims=True)}.items():
        rows.append(
            {
                "of": name,
                "turns": float(turns.mean()),
                "rate": np.mean(1 - np.exp(betaln(above, below + turns) - betaln(above, below))),
                "rate_low": np.mean(1 - (1 - low) ** turns),
                "rate_high": np.mean(1 - (1 - high) ** turns),
                "least": low,
                "most": np.mean(np.minimum(1, high * turns)),
            }
        )
    return pl.DataFrame(rows)
