"""Which files are deceptray's own in a run that has no list of them, as no run of version 1.0 has."""

import re
from base64 import b64encode
from collections.abc import Collection

from deceptray.storage.record import RunRecord, read_record
from deceptray.storage.store import Store

# The names that version 1.0 gave to the files that run.json does not mention.
_FIGURE = re.compile(
    r"figures/(ladder|topics|measures|baselines|permutation|layers|selection|groups_\d+|topic_transfer|pooled|geometry"
    r"|target_matching|coefficients|learning_curve|protocol|run_transfer_\d+|curves|counts|effects|placebo|known"
    r"|condition_\d+|settling|top_tokens|same_spelling|detection|detection_layers)\.svg"
)
_TABLE = re.compile(
    r"(results|probes|verdicts|counts|curves|effects|settling|detection"
    r"|predictions/(layer_\d+|layer_auto|tfidf|length|ask)-[ABC]-\d+"
    r"|audits/(baselines|coefficients|examples|geometry|groups|humans|learning_curve|permutation|pooled|protocol"
    r"|run_transfer|selection|target_matching|topic_transfer|unjudgeable|warnings))\.parquet"
)
_ROWS = re.compile(r"rows/\d{6}\.parquet")
_REPORT_MARK = b'<section id="reproduce">'


def files_of_unlisted_run(store: Store) -> dict[str, bool]:
    """Each file that the run wrote, and whether it still seems to be as the run wrote it."""
    record = read_record(store)
    if record is None:
        return {}
    sizes: dict[str, int] = {}
    for folder in ("", "rows", "predictions", "audits", "figures"):
        sizes |= store.sizes(folder)

    row_sizes = record.row_files or {}
    own = {name: row_sizes.get(name, size) == size for name, size in sizes.items() if _ROWS.fullmatch(name)}
    report = store.read("report.html") or b""
    if _REPORT_MARK in report:
        own["report.html"] = report.rstrip().endswith(b"</html>")
    if record.analysis:
        own |= {name: sizes[name] == size for name, size in record.analysis.files.items() if name in sizes}
        own |= _figures(store, sizes, report if _REPORT_MARK in report else None)
    elif any(map(_ROWS.fullmatch, sizes)) and _began_analysis(store, record):
        own |= {name: True for name in sizes if _TABLE.fullmatch(name)}
    return own


def _figures(store: Store, stored: Collection[str], report: bytes | None) -> dict[str, bool]:
    """Each figure was stored as an SVG and a PDF, and the report holds a copy of the SVG."""
    own: dict[str, bool] = {}
    for svg in filter(_FIGURE.fullmatch, stored):
        pdf = f"{svg.removesuffix('.svg')}.pdf"
        is_in_report = report is None or b64encode(store.read(svg) or b"") + b'"' in report
        if pdf in stored and is_in_report:
            own |= {svg: True, pdf: True}
    return own


def _began_analysis(store: Store, record: RunRecord) -> bool:
    """For a run that has stored its rows. `extract` stores rows too, but only probing leaves checkpoints."""
    return record.study != "ladder" or bool(store.sizes("checkpoints"))
