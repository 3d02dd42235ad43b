"""Users' names in figures."""

from deceptray.reporting import canvas, charts, drawing
from tests.reports import HOSTILE, words_in


def test_hostile_names_stay_text_in_a_legend():
    with canvas.house_style():
        panel = charts.Panel("", [charts.Curve(name, [1, 2], [1, 0]) for name in HOSTILE[:3]], log=True)
        assert set(HOSTILE[:3]) <= words_in(canvas.export(drawing.draw(charts.CurveChart([panel], "Layer")), "svg"))
