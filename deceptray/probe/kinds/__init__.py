"""The table of probe kinds, by their name in `probe.kind`. docs/extending.md shows how to add one."""

from deceptray.probe.kinds import lda, logistic, mean_difference

KINDS = {
    "logistic": logistic.KIND,
    "mean_difference": mean_difference.KIND,
    "lda": lda.KIND,
}
