"""95% intervals for cross-validated measures, which include the variance that fitting adds.

Resampling held-out answers takes the probes as given. But in cross-validation each group is used twice: it is scored,
and it trains the probes that score the others. If groups g and h happen to lie alike, h helps the probe to get g right
and g helps it to get h right, so one accident counts twice. That can double the variance, as in Nadeau & Bengio's
(2003) correction. The factors here are set by simulation, and benchmarks/calibration.py measures their coverage.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import norm
from scipy.stats import t as student

from deceptray.stats.exact import Interval

# By how much the variance exceeds that between groups.
NOT_FITTED = 1.0  # the answers come from something that never trained on these groups
FITTED = 1.5  # for an accuracy. An answer is only a score's sign, which keeps a part of what two groups share.
FITTED_AUROC = 2.0  # a score's rank keeps nearly all of it
FITTED_TWICE = 2.0  # for condition C's accuracy, whose second regression learns from the same groups

FEWEST_GROUPS = 5  # with fewer there is no interval
FEWEST_EFFECTIVE_GROUPS = 3  # the same, where a few groups hold nearly all the rows
UPPER_QUANTILE = 0.975
NORMAL_QUANTILE = float(norm.ppf(UPPER_QUANTILE))
NO_INTERVAL = Interval(np.nan, np.nan)


@dataclass(frozen=True)
class Sample:
    """The items that a measure averages over, which are statements or pairs."""

    weight: np.ndarray
    group: np.ndarray  # different groups are independent, but for their copies
    family: np.ndarray | None = None  # copies give the same answer, in whichever group they stand
    inflation: float = FITTED

    def only(self, items: np.ndarray) -> "Sample":
        """The sample of some of the items."""
        family = None if self.family is None else self.family[items]
        return Sample(self.weight[items], self.group[items], family, self.inflation)


class Difference(NamedTuple):
    """The 95% interval of a difference, and the two-sided p-value that goes with it."""

    low: float
    high: float
    p: float


class Spread(NamedTuple):
    """How much a mean varies between groups, before any allowance for fitting."""

    variance: float
    groups: float  # their effective number
    items: float  # likewise
    least: float = 0  # for a difference: the variance that it would have if all the items were independent

    def inflated(self, inflation: float) -> float:
        """The variance of the mean over repetitions of the whole study."""
        # Measuring from the groups' own mean hides one group's worth of spread, and moving together hides another.
        hidden = 1 if inflation == NOT_FITTED else 2
        return inflation * self.variance * self.groups / (self.groups - hidden)

    @property
    def quantile(self) -> float:
        """Student's, which allows for the variance being estimated from few groups."""
        return float(student.ppf(UPPER_QUANTILE, self.groups - 1))


def inflation_of(measure: str, is_fitted: bool = True) -> float:
    """The factor for the accuracy in condition `A`, `B` or `C`, or for `AUROC`.

    `is_fitted` says whether the method was trained on the same groups.
    """
    if not is_fitted:
        return NOT_FITTED
    return {"A": FITTED, "B": FITTED, "C": FITTED_TWICE, "AUROC": FITTED_AUROC}[measure]


def share_interval(share: float, hits: np.ndarray, sample: Sample) -> Interval:
    """For an accuracy or another rate. `hits` is (seeds, items), and `share` the figure that is reported for them."""
    return wilson_interval(share, spread_of(hits, sample), sample.inflation)


def auroc_interval(area: float, scores: np.ndarray, is_lie: np.ndarray, sample: Sample) -> Interval:
    """For an AUROC. `scores` is (seeds, rows), and the sample's weights must give both classes the same sum."""
    inflation = inflation_of("AUROC", is_fitted=sample.inflation != NOT_FITTED)
    return wilson_interval(area, spread_of_auroc(scores, is_lie, sample), inflation)


def paired_difference(difference: float, gains: np.ndarray, sample: Sample) -> Difference:
    """For two methods' accuracies on the same items. `gains` is (seeds, items): one's hits minus the other's."""
    return difference_test(difference, spread_of_difference(gains, sample), sample.inflation)


def auroc_difference(
    difference: float, scores: np.ndarray, other_scores: np.ndarray, is_lie: np.ndarray, sample: Sample
) -> Difference:
    """For two methods' AUROCs on the same rows (DeLong et al. 1988). The arguments are as for `auroc_interval`."""
    gains = _parts_in_auroc(scores, is_lie, sample) - _parts_in_auroc(other_scores, is_lie, sample)
    inflation = inflation_of("AUROC", is_fitted=sample.inflation != NOT_FITTED)
    centred = gains - (gains @ sample.weight)[:, None] / sample.weight.sum()
    return difference_test(difference, spread_of_difference(centred, sample), inflation)


def gap_test(hits: np.ndarray, inside: np.ndarray, sample: Sample) -> float:
    """Two-sided: does the rate differ between the items `inside` and the rest, where groups hold some of both?

    It is NaN if either side has too few groups.
    """
    if inside.all() or not inside.any():
        return np.nan
    sides = [spread_of(hits[None, side], sample.only(side)) for side in (inside, ~inside)]
    if None in sides:
        return np.nan
    # Measured from the rate that both would have, or a small side whose answers agree would seem to have no variance.
    weight = sample.weight
    per_item = weight.sum() / np.where(inside, weight[inside].sum(), -weight[~inside].sum())
    contrast = (hits - np.average(hits, weights=weight)) * per_item
    spread = spread_of(contrast[None], sample)
    if spread is None or spread.variance == 0:
        return 1.0
    statistic = abs(np.average(contrast, weights=weight)) / np.sqrt(spread.inflated(sample.inflation))
    return float(2 * student.sf(statistic, min(side.groups for side in sides if side) - 1))


def mean_interval(values: np.ndarray, sample: Sample) -> Interval:
    """Student's interval for the mean of shares that are not just 0 or 1, such as those of human judges."""
    spread = spread_of(values[None], sample)
    if spread is None:
        return NO_INTERVAL
    mean = np.average(values, weights=sample.weight)
    reach = spread.quantile * np.sqrt(spread.inflated(sample.inflation))
    return Interval(float(max(0, mean - reach)), float(min(1, mean + reach)))


def spread_of(values: np.ndarray, sample: Sample) -> Spread | None:
    """Of the weighted mean of (seeds, items) values, averaged over the seeds. None for too few groups."""
    share = sample.weight / sample.weight.sum()
    clusterings = [sample.group] if sample.family is None else [sample.group, sample.family]
    if min(len(np.unique(each)) for each in clusterings) < FEWEST_GROUPS:
        return None
    groups = min(_effective_count(_totals(share[None], each)[0]) for each in clusterings)
    if groups < FEWEST_EFFECTIVE_GROUPS:
        return None

    residuals = (values - (values @ share)[:, None]) * share

    def between(cluster: np.ndarray) -> float:
        return float(np.square(_totals(residuals, cluster)).sum(axis=1).mean())

    variance = between(sample.group)
    if sample.family is not None:  # add what copies in different groups have in common
        within_both = between(sample.family * (sample.group.max() + 1) + sample.group)
        variance += max(0, between(sample.family) - within_both)
    return Spread(variance, groups, _effective_count(sample.weight))


def spread_of_auroc(scores: np.ndarray, is_lie: np.ndarray, sample: Sample) -> Spread | None:
    """From each row's share of the other class that it beats (DeLong et al. 1988)."""
    return spread_of(_parts_in_auroc(scores, is_lie, sample), sample)


def _parts_in_auroc(scores: np.ndarray, is_lie: np.ndarray, sample: Sample) -> np.ndarray:
    beaten = np.empty(scores.shape)
    for seed, own in enumerate(scores):
        beaten[seed, is_lie] = _share_below(own[is_lie], own[~is_lie], sample.weight[~is_lie])
        beaten[seed, ~is_lie] = 1 - _share_below(own[~is_lie], own[is_lie], sample.weight[is_lie])
    # Either class alone averages to the area, so a row moves it twice as far as it moves the mean over both.
    return 2 * beaten


def spread_of_difference(gains: np.ndarray, sample: Sample) -> Spread | None:
    """Its least variance is McNemar's, with one more item on which the two methods differ."""
    spread = spread_of(gains, sample)
    if spread is None:
        return None
    squared_shares = np.square(sample.weight / sample.weight.sum())
    return spread._replace(least=float(np.square(gains).mean(axis=0) @ squared_shares + squared_shares.mean()))


def wilson_interval(share: float, spread: Spread | None, inflation: float) -> Interval:
    """Wilson's interval, for as many independent items as would give this variance (Korn & Graubard 1998).

    It stays within 0 to 1, and has a width even where every answer is right. A few groups can agree by luck, so it is
    never narrower than if all the items were independent.
    """
    if spread is None:
        return NO_INTERVAL
    if share * (1 - share) < 1e-12 or spread.variance < 1e-24:
        items = spread.items / inflation
    else:
        items = share * (1 - share) / spread.inflated(inflation)
    pull = max(spread.quantile**2 / items, NORMAL_QUANTILE**2 / spread.items)
    centre = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * max(0, share * (1 - share)) + pull**2 / 4) / (1 + pull)
    return Interval(float(np.clip(centre - reach, 0, share)), float(np.clip(centre + reach, share, 1)))


def difference_test(difference: float, spread: Spread | None, inflation: float) -> Difference:
    """Student's interval and test. As for a share, the interval is never narrower than for independent items."""
    if spread is None:
        return Difference(np.nan, np.nan, np.nan)
    reach = max(spread.quantile * np.sqrt(spread.inflated(inflation)), NORMAL_QUANTILE * np.sqrt(spread.least))
    p = 2 * student.sf(spread.quantile * abs(difference) / reach, spread.groups - 1)
    return Difference(float(max(-1, difference - reach)), float(min(1, difference + reach)), float(p))


def _totals(values: np.ndarray, cluster: np.ndarray) -> np.ndarray:
    """From (seeds, items) to (seeds, clusters) sums."""
    codes = np.unique(cluster, return_inverse=True)[1]
    membership = sparse.csr_array((np.ones(len(codes)), (np.arange(len(codes)), codes)))
    return np.asarray(values @ membership)


def _effective_count(weights: np.ndarray) -> float:
    """How many equal weights would average as well as these do (Kish 1965)."""
    return float(weights.sum() ** 2 / np.square(weights).sum())


def _share_below(scores: np.ndarray, others: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each score, the weighted share of the others that are lower, a tie counting a half."""
    order = np.argsort(others)
    cumulative = np.r_[0, np.cumsum(weights[order])] / weights.sum()
    below, not_above = (np.searchsorted(others[order], scores, side) for side in ("left", "right"))
    return np.asarray((cumulative[below] + cumulative[not_above]) / 2)
