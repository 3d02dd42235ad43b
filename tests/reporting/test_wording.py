"""Numbers as they are printed."""

from deceptray.reporting import wording


def test_numbers_as_printed():
    printed = {0.0005: "<0.001", 0.0495: "0.0495", 0.05: "0.050", 0.0505: "0.0505", None: "n/a"}
    assert {p: wording.p_value(p) for p in printed} == printed
    assert wording.estimate(-0.0001, -0.02, 0.01, wording.points) == "+0.0 (−2.0 to +1.0)"
    assert wording.out_of(1020.0, 2000.5) == "1,020/2,000.5"
    assert wording.runs([9, 3, 7, 8]) == "3, 7–9"
