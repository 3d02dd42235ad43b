"""One report for every study.

A study turns its stored tables into a `Report`, whose numbers are typed values. The terminal, the page, the CSV files
and the LaTeX files are all drawn from that. These are the names that a study needs.
"""

from deceptray.reporting.charts import Curve, CurveChart, Dot, DotChart, Matrix, MatrixChart, Panel
from deceptray.reporting.parts import Figure, Report, Row, Section, Table, stored_rows
from deceptray.reporting.values import OutOf, PValue, decimal, fine, percent, points, signed, span

__all__ = [
    "Curve",
    "CurveChart",
    "Dot",
    "DotChart",
    "Figure",
    "Matrix",
    "MatrixChart",
    "OutOf",
    "PValue",
    "Panel",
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
