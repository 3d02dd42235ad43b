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
