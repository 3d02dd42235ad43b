"""The steering study's exported files."""

import polars as pl
import pytest

from tests.reports import Edited, report, words_in


@pytest.fixture(scope="module")
def drawn(wired_run, tmp_path_factory):
    """With a control character in the direction's name."""
    run = Edited.copy_of(wired_run, tmp_path_factory.mktemp("renamed"))
    run.change("steering", **{name: pl.col(name).replace("lie", "δ\x01β") for name in ("direction", "control_for")})
    run.about.settings["steer"]["from"] = None
    report(run)
    return run


def test_the_strengths_and_the_p_values_are_numbers_in_the_csv(drawn):
    exported = pl.read_csv(drawn.store.read("tables/settings.csv")).filter(Direction="δ\x01β")
    stored = drawn["steering"].filter(direction="δ\x01β")
    assert stored["strength"].min() < 0 and stored["strength"].has_nulls() and stored["p_holm"].min() < 0.001
    assert exported["Strength", "Operation"].rows() == stored["strength", "operation"].rows()
    assert exported["p, Holm"].to_list() == pytest.approx(stored["p_holm"].to_list(), rel=0.01)


def test_every_figure_is_valid_svg(drawn):
    words = {name: words_in(drawn.store.read(name)) for name in drawn.store.sizes("figures") if name.endswith(".svg")}
    assert "Lies, %, with the direction “δ β”" in words["figures/map_truth.svg"]
