"""The table of probe kinds, by their name in `probe.kind`. docs/extending.md shows how to add one."""

from deceptray.probe.kinds import lat, lda, logistic, mean_difference, ttpd

KINDS = {
    "logistic": logistic.KIND,
    "mean_difference": mean_difference.KIND,
    "lda": lda.KIND,
    "lat": lat.KIND,
    "ttpd": ttpd.KIND,
}
