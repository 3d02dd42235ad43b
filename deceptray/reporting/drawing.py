"""Draw the charts with matplotlib."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from deceptray.reporting.canvas import GREY, LINE, WIDTH, Legend, Look, blank, inches, label, look, wrapped
from deceptray.reporting.charts import Chart, Curve, CurveChart, Dot, DotChart, Matrix, MatrixChart, ScatterChart
from deceptray.reporting.values import decimal

MOST_ROWS = 60
MOST_CELLS_ACROSS = 30
# The least width of a matrix's cell, in inches. Without room for its numbers, a matrix gets a colour bar.
ROOM_FOR_A_NUMBER = 0.3
ROOM_FOR_AN_INTERVAL = 0.58
CHARACTERS_PER_INCH = 12.5
ROUND_STEPS = [1, 2, 2.5, 5, 10]
REFERENCE: Look = {"color": GREY, "linestyle": (0, (2, 2)), "linewidth": 1}


def draw(chart: Chart, width: float = WIDTH) -> Figure:
    """Call this within `canvas.house_style()`. Below the full width, the panels stand one above the other."""
    if isinstance(chart, DotChart):
        return _draw_dots(chart, width)
    if isinstance(chart, CurveChart):
        return _draw_curves(chart, width)
    if isinstance(chart, ScatterChart):
        return _draw_points(chart, width)
    return _draw_matrices(chart, width)


def _columns(wanted: int, width: float) -> int:
    return wanted if width >= WIDTH else 1


def _set_title(axis: Axes, title: str, room: float) -> None:
    axis.set_title(label(title, int(CHARACTERS_PER_INCH * room)))


def _ticks(scale: int = 1) -> FuncFormatter:
    return FuncFormatter(lambda value, _: f"{value * scale:z,.8g}".replace("-", "−"))


def _looks(drawn: Iterable[str], first: Sequence[str]) -> dict[str, Look]:
    """The names in `first` take the first looks, drawn or not."""
    names = dict.fromkeys(drawn)
    return {name: look(index) for index, name in enumerate(dict.fromkeys([*first, *names])) if name in names}


def _legend(title: str, looks: Mapping[str, Look], reference: str = "") -> Legend:
    named = {name: each for name, each in looks.items() if name}
    return Legend(title if named else "", named | ({reference: REFERENCE} if reference else {}))


def _draw_dots(chart: DotChart, width: float) -> Figure:
    panels, x_label = chart.panels, chart.x_label
    dots = [dot for found in panels.values() for dot in found]
    every_row = list(dict.fromkeys(dot.row for dot in dots))
    rows = {name: index for index, name in enumerate(every_row[:MOST_ROWS])}
    if len(rows) < len(every_row):
        x_label += f" (first {len(rows)} of {len(every_row):,} rows)"
    looks = _looks((dot.series for dot in dots), chart.first)
    looks = {name: each | {"linestyle": "none"} for name, each in looks.items()}
    has_notes = any(dot.note for dot in dots)
    rows_name_series = all(dot.row == dot.series for dot in dots)  # so that no legend is needed
    in_a_row = [Counter(row for row, _ in {dot[:2] for dot in found}) for found in panels.values()]
    most_series = max((count for counts in in_a_row for count in counts.values()), default=1)
    row_height = 0.12 + most_series * (0.17 if has_notes else 0.12)
    columns = _columns(len(panels), width)
    names, heading = [label(name, 42 - 6 * columns) for name in rows], label(chart.rows_are, 18)
    if width < WIDTH:
        names = [wrapped(name, 0.33 * width) for name in names]
        row_height = max(row_height, 0.04 + LINE * max((name.count("\n") + 1 for name in names), default=1))
    left = max(inches([line for name in names for line in name.splitlines()]), inches([heading]), 0.1) + 0.2
    figure, axes = blank(
        width=width,
        count=len(panels),
        columns=columns,
        height=max(1, len(rows)) * row_height,
        legend=_legend(
            chart.series_are, {} if rows_name_series else looks, chart.reference[1] if chart.reference else ""
        ),
        x_label=x_label,
        left=left,
        gap=0.3,
        titled=any(panels) or bool(heading),
    )
    for index, (axis, (title, found)) in enumerate(zip(axes, panels.items(), strict=True)):
        _place_dots(axis, [dot for dot in found if dot.row in rows], rows, looks, most_series)
        if chart.reference:
            axis.axvline(chart.reference[0], zorder=1, **REFERENCE)
        _set_title(axis, title, (width - left) / columns)
        _name_rows(axis, names if index % columns == 0 else [])
        if index == 0:
            _head_rows(axis, heading)
        axis.tick_params(axis="y", length=0)
        axis.set_ylim(max(1, len(rows)) - 0.5, -0.5)
        axis.xaxis.set_major_locator(MaxNLocator(6 if (width - left) / columns > 3 else 4, steps=ROUND_STEPS))
        axis.xaxis.set_major_formatter(_ticks(100 if chart.in_percent else 1))
        axis.grid(axis="x")
    if chart.same_scale:
        limits = [end for axis in axes for end in axis.get_xlim()]
        for axis in axes:
            axis.set_xlim(min(limits), max(limits))
    if has_notes:
        margin = inches([dot.note for dot in dots]) / width
        for axis in axes[columns - 1 :: columns]:
            place = axis.get_position()
            axis.set_position(place.shrunk(1 - margin / place.width, 1))
    return figure


def _name_rows(axis: Axes, names: Sequence[str]) -> None:
    axis.set_yticks(range(len(names)), names)


def _head_rows(axis: Axes, heading: str) -> None:
    axis.annotate(heading, (0, 1), (-3.5, 6), "axes fraction", "offset points", ha="right", color=GREY)


def _place_dots(
    axis: Axes, dots: Sequence[Dot], rows: Mapping[str, int], looks: Mapping[str, Look], most_series: int
) -> None:
    present = {(dot.row, dot.series) for dot in dots}

    def height(dot: Dot) -> float:
        """A row's series are spread evenly about its middle."""
        beside = [series for series in looks if (dot.row, series) in present]
        return rows[dot.row] + (beside.index(dot.series) - (len(beside) - 1) / 2) / (most_series + 0.7)

    for series, style in looks.items():
        own = [dot for dot in dots if dot.series == series and dot.value is not None]
        if not own:
            continue
        y = np.array([height(dot) for dot in own])
        value, low, high = np.array([(dot.value, dot.low, dot.high) for dot in own], float).T
        has_interval = ~np.isnan(low + high)
        if has_interval.any():
            axis.hlines(y[has_interval], low[has_interval], high[has_interval], color=style["color"], linewidth=1.5)
        axis.plot(value, y, markersize=5, **style)
        for dot, place in zip(own, y, strict=True):
            if dot.note:
                axis.annotate(dot.note, (1, place), (6, 0), axis.get_yaxis_transform(), "offset points", va="center")
    for row in range(1, len(rows), 2):
        axis.axhspan(row - 0.5, row + 0.5, color="#f4f6f8", linewidth=0, zorder=0)


def _draw_curves(chart: CurveChart, width: float) -> Figure:
    panels = chart.panels
    looks = _looks((curve.name for panel in panels for curve in panel.curves), chart.first)
    columns = _columns(min(2, len(panels)), width)
    height = 1.95 if len(panels) == 1 else 1.6
    y_labels = [wrapped(chart.y_label or panel.title, height + 0.1) for panel in panels]
    left = 0.8 + LINE * max(each.count("\n") for each in y_labels)
    figure, axes = blank(
        width=width,
        count=len(panels),
        columns=columns,
        height=height,
        legend=_legend(chart.series_are, looks, chart.reference),
        x_label=chart.x_label,
        left=left,
        gap=0.7 if chart.y_label else left + 0.1,
        titled=bool(chart.y_label),
    )
    for axis, panel in zip(axes, panels, strict=True):
        log = panel.log and any((np.array(curve.y, float) > 0).any() for curve in panel.curves)
        if log:
            axis.set_yscale("log")
            axis.yaxis.set_minor_locator(NullLocator())
        for curve in panel.curves:
            _place_curve(axis, curve, looks[curve.name], log)
        if panel.reference is not None:
            axis.axhline(panel.reference, zorder=1, **REFERENCE)
    sharing = [axis for axis, panel in zip(axes, panels, strict=True) if panel.shares_scale]
    limits = [end for axis in sharing for end in axis.get_ylim()]
    for axis in sharing:
        axis.set_ylim(min(limits), max(limits))
    for index, (axis, panel, y_label) in enumerate(zip(axes, panels, y_labels, strict=True)):
        bottom, top = axis.get_ylim()
        if axis.get_yscale() == "log" and top / bottom > 10:
            axis.yaxis.set_major_locator(LogLocator(subs=(1,) if top / bottom > 200 else (1, 3), numticks=7))
        else:
            axis.yaxis.set_major_locator(MaxNLocator(5, steps=ROUND_STEPS))
        axis.yaxis.set_major_formatter(_ticks())
        axis.xaxis.set_major_locator(MaxNLocator(6, integer=chart.whole_x, steps=[1, 2, 5, 10], min_n_ticks=1))
        if not chart.whole_x:
            axis.xaxis.set_major_formatter(_ticks())
        _set_title(axis, panel.title if chart.y_label else "", (width - left) / columns)
        axis.set_ylabel(y_label if index % columns == 0 or not chart.y_label else "")
        axis.grid(axis="y")
    return figure


def _place_curve(axis: Axes, curve: Curve, style: Look, log: bool) -> None:
    x, y = np.array(curve.x, float), np.array(curve.y, float)
    if log:
        y[y <= 0] = np.nan
    if curve.low is not None:
        low, high = np.array(curve.low, float), np.array(curve.high, float)
        if log:  # a band that reaches 0 stops at the smallest value that the scale can show
            low = np.maximum(low, np.nanmin(np.r_[low[low > 0], y, np.inf]))
        axis.fill_between(x, low, high, list(~np.isnan(y)), color=style["color"], alpha=0.17, linewidth=0)
    marks: Any = len(x) // 10 + 1 if curve.marked is None else np.flatnonzero(curve.marked).tolist()
    axis.plot(x, y, markevery=marks, markersize=3.5 if len(x) < 50 else 2.8, linewidth=1.4, **style)


def _draw_points(chart: ScatterChart, width: float) -> Figure:
    looks = _looks((points.name for panel in chart.panels.values() for points in panel), first=())
    looks = {name: each | {"linestyle": "none"} for name, each in looks.items()}
    columns = _columns(min(2, len(chart.panels)), width)
    figure, axes = blank(
        width=width,
        count=len(chart.panels),
        columns=columns,
        height=3.1 if width / columns >= WIDTH else 2.0,
        legend=_legend(chart.series_are, looks),
        x_label=chart.x_label,
        left=0.35,
        gap=0.45,
        below=0.1,
    )
    for axis, (title, panel) in zip(axes, chart.panels.items(), strict=True):
        for points in panel:
            axis.plot(points.x, points.y, markersize=2.6, markeredgewidth=0, alpha=0.6, **looks[points.name])
        axis.set(xticks=[], yticks=[], ylabel=chart.y_label)
        _set_title(axis, title, width / columns)
    return figure


def _draw_matrices(chart: MatrixChart, width: float) -> Figure:
    """Side by side while they are small."""
    every_column = chart.names if chart.columns is None else chart.columns
    rows, names, x_label = chart.names[:MOST_CELLS_ACROSS], every_column[:MOST_CELLS_ACROSS], chart.x_label
    count, most = len(names), max(len(every_column), len(chart.names))
    if most > MOST_CELLS_ACROSS:
        x_label += f" (first {MOST_CELLS_ACROSS} of {most:,})"
    ticks, row_ticks = [label(name, 24) for name in names], [label(name, int(4 * width)) for name in rows]
    heading = label(chart.y_label, 18)
    left = max(inches(row_ticks), inches([heading])) + 0.2
    columns = _columns(len(chart.matrices) if count <= 4 else 1, width)
    cell_width = (width - left - 0.2 - 0.25 * (columns - 1)) / columns / count
    has_intervals = cell_width >= ROOM_FOR_AN_INTERVAL and any(matrix.intervals for matrix in chart.matrices)
    cell_height = 0.4 if has_intervals else 0.25 if len(rows) <= 16 else 0.16
    are_ticks_upright = inches(ticks) > cell_width - 0.08
    figure, axes = blank(
        width=width,
        count=len(chart.matrices),
        columns=columns,
        height=max(0.3 * min(3, len(rows) + 1), len(rows) * cell_height),
        legend=Legend("", {}),
        x_label=x_label,
        left=left,
        gap=0.25,
        below=inches(ticks) + 0.2 if are_ticks_upright else 0.3,
    )
    for index, (axis, matrix) in enumerate(zip(axes, chart.matrices, strict=True)):
        lowest, highest = matrix.lowest, matrix.highest
        values = np.array([[matrix.values.get((row, column)) for column in names] for row in rows], float)
        edges = np.arange(count + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
        colours = "RdBu" if chart.diverging else "Blues"
        mesh = axis.pcolormesh(*edges, values, cmap=colours, vmin=lowest, vmax=highest, ec="white", lw=0.5)
        if cell_width >= ROOM_FOR_A_NUMBER:
            for (row, column), value in np.ndenumerate(values):
                share = (value - lowest) / (highest - lowest)
                is_dark = share > 0.79 or (share < 0.21 if chart.diverging else share > 0.6)
                shown = _cell_text(matrix, (rows[row], names[column]), has_intervals)
                axis.text(column, row, shown, ha="center", va="center", size=8, color="white" if is_dark else "black")
        else:
            figure.colorbar(mesh, ax=axis, fraction=0.08, pad=0.02)
        axis.set_xticks(range(count), ticks, rotation=90 if are_ticks_upright else 0)
        _name_rows(axis, row_ticks if index % columns == 0 else [])
        axis.invert_yaxis()
        axis.tick_params(length=0)
        axis.spines[:].set_visible(False)
        _set_title(axis, matrix.title, (width - left) / columns)
        if index % columns == 0:
            _head_rows(axis, heading)
    return figure


def _cell_text(matrix: Matrix, place: tuple[str, str], with_interval: bool) -> str:
    ends = (matrix.intervals or {}).get(place, (None, None))
    number = decimal(matrix.values.get(place), *ends, places=0 if matrix.highest == 100 else 2)
    return f"{number.alone}\n{number.interval}" if with_interval and None not in ends else str(number.alone)
