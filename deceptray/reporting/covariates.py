"""What a report says of covariates, and when it says that they may explain a result."""

from collections.abc import Sequence

from deceptray.reporting.wording import BETTER, UNCLEAR, WORSE, listed

READING = (
    "The covariates alone are a logistic regression on them. The adjusted probe reads what is left of the vectors once "
    "their regression on the covariates is subtracted, which is fitted on training rows only. That also removes the "
    "part of a true signal that goes with the covariates, so it understates the probe where they are strong. To see "
    "whether the probe adds anything, its score is joined with theirs and tested against theirs alone. Numbers are "
    "adjusted for along a straight line. What a covariate measures only roughly is only partly removed."
)
LENGTH_READING = (
    "The adjusted probe reads what is left of the vectors once their regression on the counts of words and characters "
    "is subtracted, which is fitted on training rows only."
)


def is_explained(*, alone_is_above: bool, adjusted_is_above: bool, adjusting: str, beats: str, adds: str) -> bool:
    """For a probe that is above chance. The last three are verdicts of paired differences.

    Covariates that predict the label may explain it unless it beats them or adds to them. That the adjusted probe is
    above chance is not enough, since a curved relation survives adjusting. Any others may if adjusting undoes it.
    """
    if alone_is_above:
        return BETTER not in (beats, adds)
    return adjusting == WORSE and not adjusted_is_above


def described(names: Sequence[str]) -> str:
    """`length`, or `the covariates (Tone and length)`."""
    return names[0] if len(names) == 1 else f"the covariates ({listed(names)})"


def adds_phrase(verdict: str) -> str:
    """What the probe does for the covariates, from the verdict of the two together against them alone."""
    return {BETTER: "adds to them", UNCLEAR: "is not shown to add to them", WORSE: "adds nothing to them"}[verdict]


def methods_sentence(names: Sequence[str]) -> str:
    """For the methods paragraph."""
    return (
        f"To adjust for {listed(names, most=30)}, each feature was regressed on {'them' if len(names) > 1 else 'it'} "
        "within the training rows (Snoek, Miletić & Scholte, 2019), and the probe's scores were corrected by "
        "cross-fitting between two halves of those rows (Chernozhukov et al., 2018)."
    )
