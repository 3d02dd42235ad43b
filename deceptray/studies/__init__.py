"""The table of studies, which the command line and the API read. docs/extending.md shows how to add one."""

from deceptray.studies import comparison, extract, ladder, lens, steering, transfer, tuning

STUDIES = {
    "ladder": ladder.STUDY,
    "extract": extract.STUDY,
    "lens": lens.STUDY,
    "transfer": transfer.STUDY,
    "steer": steering.STUDY,
    "compare": comparison.STUDY,
    "tune-lens": tuning.STUDY,
}
