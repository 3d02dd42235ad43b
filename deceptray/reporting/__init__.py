"""One report for every study.

A study turns its stored tables into a `Report`, whose numbers are typed values. The terminal, the page, the CSV files
and the LaTeX files are all drawn from that. A study needs these names, and the charts in `charts`.
"""

from deceptray.reporting.parts import Figure, Report, Row, Section, Table, stored_rows
from deceptray.reporting.values import OutOf, PValue, decimal, fine, percent, points, signed, span

__all__ = [
    "Figure",
    "OutOf",
    "PValue",
    "Report",
    "Row",
    "Section",
    "Table",
    "decimal",
    "fine",
    "percent",
    "points",
    "signed",
    "span",
    "stored_rows",
]
