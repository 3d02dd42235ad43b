"""Every interval and test. They take plain arrays, and know nothing of probes or studies.

| File | Is for |
|---|---|
| `grouped` | Cross-validated answers that come in groups, such as speakers: the probes' calibrated intervals |
| `sensitivity` | The same for d′ |
| `paired` | Each fact's difference between two conditions, as in the lens and steering |
| `bounded` | The mean of independent rates, such as each scenario's share of lies |
| `planning` | The width and the power that a study of another size would have |
| `exact` | Counts of independent answers |
| `resampling` | Redrawing or shuffling whole groups, with the answers taken as given |
| `p_values` | A p-value from shuffles, and Holm's correction |
"""

from deceptray.stats.bounded import bounded_interval
from deceptray.stats.exact import Interval, above_chance, exact_interval, fisher_test
from deceptray.stats.grouped import (
    FEWEST_GROUPS,
    NOT_FITTED,
    Sample,
    auroc_interval,
    gap_test,
    inflation_of,
    mean_interval,
    paired_difference,
    share_interval,
)
from deceptray.stats.p_values import holm, permutation_p
from deceptray.stats.paired import above_controls, paired_effects
from deceptray.stats.planning import Pilot
from deceptray.stats.resampling import RESAMPLES, cluster_interval, group_test
from deceptray.stats.sensitivity import d_prime_interval

__all__ = [
    "FEWEST_GROUPS",
    "NOT_FITTED",
    "RESAMPLES",
    "Interval",
    "Pilot",
    "Sample",
    "above_chance",
    "above_controls",
    "auroc_interval",
    "bounded_interval",
    "cluster_interval",
    "d_prime_interval",
    "exact_interval",
    "fisher_test",
    "gap_test",
    "group_test",
    "holm",
    "inflation_of",
    "mean_interval",
    "paired_difference",
    "paired_effects",
    "permutation_p",
    "share_interval",
]
