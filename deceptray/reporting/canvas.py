"""Blank figures in one style, laid out in inches, and their export. A layout engine would triple the time."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from deceptray.reporting.wording import one_line

Look = dict[str, Any]  # a line's colour, marker and dash, as matplotlib's keywords

WIDTH = 6.4
FONT = 9
GREY = "#59626c"
# Okabe and Ito's palette. Marker and dash vary with the colour, so that none of the three is needed alone.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#222222", "#e69f00", "#56b4e9")
MARKERS = "osD^vPX*"
DASHES = ("-", "--", "-.", ":")
STYLE = {
    "font.size": FONT,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.parse_math": False,
    "axes.titlesize": FONT,
    "axes.titleweight": "bold",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ec",
    "svg.fonttype": "none",
    "svg.hashsalt": "deceptray",
    "pdf.fonttype": 42,
}


@contextmanager
def house_style() -> Iterator[None]:
    """Draw in deceptray's style for a while, whatever the user's matplotlib settings are."""
    with style.context(["default", STYLE]), warnings.catch_warnings():
        # The SVG keeps such a name as text, and the browser finds a font for it.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def look(index: int) -> Look:
    """The colour, marker and dash of the series with this number."""
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": MARKERS[index % len(MARKERS)],
        "linestyle": DASHES[index % len(DASHES)],
    }


def label(text: str, most: int = 30) -> str:
    """A name that fits its place. Names tend to differ at an end, so the middle goes."""
    text = one_line(text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def inches(labels: Sequence[str]) -> float:
    """The width of the widest label."""
    font = FontProperties(size=FONT)
    return max((text_to_path.get_text_width_height_descent(each, font, False)[0] for each in labels), default=0) / 72


def blank(
    *,
    count: int,
    columns: int,
    height: float,
    legend: Mapping[str, Look],
    x_label: str,
    left: float,
    gap: float,
    below: float = 0.3,
    titled: bool = True,
) -> tuple[Figure, list[Axes]]:
    """`count` panels, each `height` tall with `below` for its ticks, between a legend and a shared label."""
    names = [label(name, 44) for name in legend]
    across = max(1, min(len(names), int(WIDTH / (inches(names) + 0.6))))
    top = 0.06 + 0.21 * math.ceil(len(names) / across)
    above = 0.3 if titled else 0.08
    pitch = above + height + below
    total = top + math.ceil(count / columns) * pitch + 0.26
    figure = Figure((WIDTH, total))
    width = (WIDTH - left - 0.2 - gap * (columns - 1)) / columns
    panels = []
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = left + column * (width + gap), total - top - row * pitch - above - height
        panels.append(figure.add_axes((x / WIDTH, y / total, width / WIDTH, height / total)))
    if legend:
        handles = [Line2D([], [], markersize=5, **each) for each in legend.values()]
        options: dict[str, Any] = {"frameon": False, "borderaxespad": 0, "columnspacing": 1.2, "handletextpad": 0.5}
        figure.legend(handles, names, loc="upper center", ncols=across, **options)
    half = inches([x_label]) / 2
    figure.text(min((left + WIDTH - 0.2) / 2, WIDTH - half - 0.1) / WIDTH, 0.1 / total, x_label, ha="center")
    return figure, panels


def export(figure: Figure, kind: str) -> bytes:
    """Without a date, so that the same tables give the same bytes."""
    for text in figure.findobj(Text):  # here, so that no chart can forget it: XML cannot hold a control character
        text.set_text(one_line(text.get_text()))
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    return buffer.getvalue()
