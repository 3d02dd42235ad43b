"""The charts that a section can ask for. These only describe; `drawing` draws them, so matplotlib loads late."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple


class Dot(NamedTuple):
    """One estimate with its interval. `row` is its line of the chart, and `series` decides its colour."""

    row: str
    series: str
    value: float | None
    low: float | None = None
    high: float | None = None
    note: str = ""  # printed in the margin


@dataclass(frozen=True)
class DotChart:
    """Estimates with intervals, in panels side by side that have the same rows."""

    panels: Mapping[str, Sequence[Dot]]  # by title, which for a lone panel can be empty
    x_label: str
    reference: tuple[float, str] | None = None  # a line at this value, and its name
    in_percent: bool = True  # whether the values are shares, to be drawn as percentages
    first: Sequence[str] = ()  # series that take the first colours, so that they keep them from chart to chart
    same_scale: bool = True
    rows_are: str = ""  # the variable whose values name the rows, such as `Topic`
    series_are: str = ""  # the same for the series, which is the legend's title


class Curve(NamedTuple):
    """A line, with a band from `low` to `high` if those are given."""

    name: str
    x: Any
    y: Any
    low: Any = None
    high: Any = None
    marked: Any = None  # which points get a marker; by default a few, evenly spaced


@dataclass(frozen=True)
class Panel:
    """Curves on one pair of axes. Unless the chart has a `y_label`, the title names the vertical axis."""

    title: str
    curves: Sequence[Curve]
    log: bool = False
    reference: float | None = None  # a line at this height
    shares_scale: bool = False  # with the other panels that do


@dataclass(frozen=True)
class CurveChart:
    """Panels of curves, two abreast."""

    panels: Sequence[Panel]
    x_label: str
    reference: str = ""  # the name of the panels' reference line
    first: Sequence[str] = ()  # as in DotChart
    whole_x: bool = True  # whether x counts something, such as layers
    y_label: str = ""  # for panels that all have one measure, and whose titles say what else differs
    series_are: str = ""  # as in DotChart


class Matrix(NamedTuple):
    """Values by row name and column name, coloured from `lowest` to `highest`."""

    title: str
    values: Mapping[tuple[str, str], float | None]
    lowest: float
    highest: float
    intervals: Mapping[tuple[str, str], tuple[float | None, float | None]] | None = None  # shown where there is room


@dataclass(frozen=True)
class MatrixChart:
    """Matrices that have the same names for their rows. Those name their columns too, unless `columns` does."""

    matrices: Sequence[Matrix]
    names: Sequence[str]
    x_label: str
    columns: Sequence[str] | None = None
    diverging: bool = True  # whether the middle of the scale is neutral, as chance is; if not, its low end is
    y_label: str = ""


class Points(NamedTuple):
    """Some points of one colour."""

    name: str
    x: Any
    y: Any


@dataclass(frozen=True)
class ScatterChart:
    """Panels of points, two abreast, on axes whose units say nothing."""

    panels: Mapping[str, Sequence[Points]]  # by title
    x_label: str
    y_label: str = ""
    series_are: str = ""  # as in DotChart


Chart = DotChart | CurveChart | MatrixChart | ScatterChart
