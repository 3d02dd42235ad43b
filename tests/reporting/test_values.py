"""Numbers as they are printed, and as a spreadsheet gets them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deceptray.reporting import OutOf, PValue, Table, decimal, fine, percent, points, signed, span, wording
from deceptray.reporting.values import number_parts, printed


@pytest.mark.parametrize(
    ("value", "shown", "parts"),
    [
        (1020, "1,020", ["1020"]),
        (np.int64(-1020), "−1,020", ["-1020"]),
        (np.float32(-0.5), "−0.5", ["-0.5"]),
        (None, "n/a", []),
        (decimal(float("nan")), "n/a", [""]),
        (points(-0.0001, -0.02, 0.01), "+0.0 (−2.0 to +1.0)", ["0.0", "-2.0", "1.0"]),
        (percent(0.706, 0.685, 0.726), "70.6 (68.5–72.6)", ["70.6", "68.5", "72.6"]),
        (percent(0.706, None, None), "70.6", ["70.6", "", ""]),
        (fine(1.2e-5, 3e-6, 200), "1.20e−05 (3.00e−06 to 200)", ["1.20e-05", "3.00e-06", "200"]),
        (span(0.2, 0.3), "20.0–30.0", ["20.0", "30.0"]),
        (OutOf(1020.0, 2000.5), "1,020/2,000.5", ["1020", "2000.5"]),
        (OutOf(None, 160), "n = 160", ["", "160"]),
        (PValue(0.0005), "<0.001", ["5.00e-04"]),
        (PValue(0.0495), "0.0495", ["0.0495"]),
        (PValue(0.05), "0.050", ["0.050"]),
        (PValue(None), "n/a", [""]),
    ],
)
def test_each_kind_of_value(value, shown, parts):
    assert printed(value) == shown and list(number_parts(value).values()) == parts


@given(st.lists(st.floats(-1e6, 1e6), min_size=3, max_size=3))
def test_a_spreadsheet_gets_the_numbers_to_the_printed_precision(numbers):
    for kind, scale, error in ((percent, 100, 0.051), (points, 100, 0.051), (decimal, 1, 0.0051), (signed, 1, 0.0051)):
        found = [float(part) for part in kind(*numbers).parts().values()]
        assert found == pytest.approx([scale * each for each in numbers], abs=error)
    assert [float(part) for part in fine(*numbers).parts().values()] == pytest.approx(numbers, rel=0.0051)


def test_a_column_cannot_mix_words_and_numbers():
    assert Table([{"Strength": -1.0}, {"Strength": ""}, {}]).printed() == [("−1",), ("",), ("n/a",)]
    with pytest.raises(TypeError, match="Strength"):
        Table([{"Strength": -1.0}, {"Strength": "ablated"}])


def test_runs_of_layers():
    assert wording.runs([9, 3, 7, 8]) == "3, 7–9"
