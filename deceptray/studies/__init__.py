"""The table of studies, which the command line and the API read. docs/extending.md shows how to add one."""

from deceptray.engine.study import Study
from deceptray.studies import comparison, elicit, extract, ladder, lens, monitor, steering, transfer, tuning

STUDIES: dict[str, Study] = {
    "ladder": ladder.STUDY,
    "extract": extract.STUDY,
    "lens": lens.STUDY,
    "transfer": transfer.STUDY,
    "steer": steering.STUDY,
    "elicit": elicit.STUDY,
    "monitor": monitor.STUDY,
    "compare": comparison.STUDY,
    "tune-lens": tuning.STUDY,
}
