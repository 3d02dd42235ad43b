"""Users' names in figures."""

import pytest

from deceptray.reporting import canvas, drawing
from deceptray.reporting.charts import (
    Curve,
    CurveChart,
    Dot,
    DotChart,
    Matrix,
    MatrixChart,
    Panel,
    Points,
    ScatterChart,
)
from tests.reports import HOSTILE, words_in

NAME = "a\x01\x1b\uffffb"


def words_of(chart):
    with canvas.house_style():
        return words_in(canvas.export(drawing.draw(chart), "svg"))


def test_odd_names_stay_text_in_a_legend():
    panel = Panel("", [Curve(name, [1, 2], [1, 0]) for name in HOSTILE[:3]], log=True)
    assert set(HOSTILE[:3]) <= words_of(CurveChart([panel], "Layer"))


@pytest.mark.parametrize(
    "chart",
    [
        DotChart({NAME: [Dot(NAME, NAME, 0.5, note=NAME)]}, NAME, (0.5, NAME)),
        CurveChart([Panel(NAME, [Curve(NAME, [1], [1])], reference=0)], NAME, NAME),
        MatrixChart([Matrix(NAME, {(NAME, NAME): 0.5}, 0, 1)], [NAME], NAME),
        ScatterChart({NAME: [Points(NAME, [1], [1])]}, NAME),
    ],
    ids=lambda chart: type(chart).__name__,
)
def test_control_characters_anywhere_give_a_valid_svg(chart):
    assert "a   b" in words_of(chart)


@pytest.mark.parametrize("width", [canvas.WIDTH, canvas.PHONE_WIDTH])
@pytest.mark.parametrize(
    "chart",
    [
        DotChart({"": [Dot("row", "one", 0.5, note="50.0")]}, "Across", rows_are="Up", series_are="Legend"),
        CurveChart([Panel("Up", [Curve("one", [1], [1])])], "Across", series_are="Legend"),
        CurveChart([Panel("Title", [Curve("one", [1], [1])])], "Across", y_label="Up", series_are="Legend"),
        MatrixChart(
            [Matrix("Legend", {("a", "a"): 0.5}, 0, 1, {("a", "a"): (0.4, 0.6)})], ["a"], "Across", y_label="Up"
        ),
        ScatterChart({"Title": [Points("one", [1], [1])]}, "Across", "Up", "Legend"),
    ],
    ids=lambda chart: type(chart).__name__,
)
def test_the_variables_are_drawn_and_nothing_is_cut_off(chart, width):
    with canvas.house_style():
        figure = drawing.draw(chart, width)
        words, drawn = words_in(canvas.export(figure, "svg")), figure.get_tightbbox()
    assert {"Across", "Up", "Legend"} <= words and ("0.40–0.60" in words) == isinstance(chart, MatrixChart)
    assert drawn.x0 >= 0 and drawn.y0 >= 0 and drawn.x1 <= width and drawn.y1 <= figure.get_figheight() + 1e-9
