"""Blank figures in one style, laid out in inches, and their export. A layout engine would triple the time."""

import io
import math
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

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
PHONE_WIDTH = 3.7  # at which a phone shows the text about as large as a laptop does at the full width
FONT = 9
LINE = 0.16  # the height of a line of text
GREY = "#59626c"
# Okabe and Ito's palette. Marker and dash vary with the colour, so that none of the three is needed alone.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#222222", "#e69f00", "#56b4e9")
MARKERS = "osD^vPX*"
DASHES = ("-", "--", "-.", ":")
STYLE = {
    "font.size": FONT,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.parse_math": False,
    "axes.titlesize": FONT + 1,  # and not bold, since a second font would double the time that a PDF takes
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


class Legend(NamedTuple):
    """The variable that the series stand for, and each one's look by its name."""

    title: str
    looks: Mapping[str, Look]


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


def wrapped(text: str, width: float) -> str:
    """On as many lines as it takes to fit so many inches."""
    text = one_line(text)
    if inches([text]) <= width:
        return text
    return "\n".join(textwrap.wrap(text, max(8, int(len(text) * width / inches([text])))))


def _lines(text: str) -> int:
    return len(text.splitlines())


def blank(
    *,
    width: float,
    count: int,
    columns: int,
    height: float,
    legend: Legend,
    x_label: str,
    left: float,
    gap: float,
    below: float = 0.3,
    titled: bool = True,
) -> tuple[Figure, list[Axes]]:
    """`count` panels, each `height` tall with `below` for its ticks, between a legend and a shared label."""
    names = [label(name, 44) for name in legend.looks]
    across = max(1, min(len(names), int(width / (inches(names) + 0.6))))
    top = 0.06 + 0.21 * (math.ceil(len(names) / across) + bool(names and legend.title))
    above = 0.3 if titled else 0.08
    pitch = above + height + below
    x_label = wrapped(x_label, width - 0.2)
    total = top + math.ceil(count / columns) * pitch + 0.1 + LINE * max(1, _lines(x_label))
    figure = Figure((width, total))
    own_width = (width - left - 0.2 - gap * (columns - 1)) / columns
    panels = []
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = left + column * (own_width + gap), total - top - row * pitch - above - height
        panels.append(figure.add_axes((x / width, y / total, own_width / width, height / total)))
    if names:
        handles = [Line2D([], [], markersize=5, **each) for each in legend.looks.values()]
        options: dict[str, Any] = {"frameon": False, "borderaxespad": 0, "columnspacing": 1.2, "handletextpad": 0.5}
        drawn = figure.legend(
            handles, names, loc="upper center", ncols=across, title=label(legend.title, 44), **options
        )
        drawn.get_title().set_color(GREY)
    half = inches(x_label.splitlines()) / 2
    figure.text(min((left + width - 0.2) / 2, width - half - 0.1) / width, 0.1 / total, x_label, ha="center")
    return figure, panels


def export(figure: Figure, kind: str) -> bytes:
    """Without a date, so that the same tables give the same bytes."""
    for text in figure.findobj(Text):  # here, so that no chart can forget it: XML cannot hold a control character
        text.set_text("\n".join(map(one_line, text.get_text().split("\n"))))
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, metadata={"Date" if kind == "svg" else "CreationDate": None})
    return buffer.getvalue()
