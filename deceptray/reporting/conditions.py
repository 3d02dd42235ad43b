"""How a report names the ladder's conditions. Where A is the only one, its letter would say nothing and is left out."""

from collections.abc import Iterable, Sequence

from deceptray.reporting.charts import Dot, DotChart
from deceptray.reporting.names import QUESTIONS
from deceptray.reporting.wording import listed


class Conditions:
    """The conditions of one report."""

    def __init__(self, letters: Iterable[str]) -> None:
        self.are_named = set(letters) != {"A"}

    def within(self, *letters: str) -> str:
        """` in A and B`, to end a clause."""
        return f" in {listed(letters)}" if self.are_named else ""

    def bracket(self, *letters: str) -> str:
        """` (A, B)`, to follow a name."""
        return f" ({', '.join(letters)})" if self.are_named else ""

    def question(self, letter: str) -> str:
        """`A: one statement`, as the name of a series or a panel. An empty one is not drawn."""
        return QUESTIONS[letter] if self.are_named else ""

    def cell(self, name: str) -> dict[str, str]:
        """The column with which a table's row begins."""
        return {"Condition": name} if self.are_named else {}

    def header(self, letter: str, measure: str) -> str:
        """For a table that has a column of percentages for each condition."""
        return f"{letter if self.are_named else measure.capitalize()}, %"

    def chart(
        self,
        dots: Sequence[Dot],
        series_are: str,
        x_label: str,
        reference: tuple[float, str],
        first: Sequence[str] = (),
        in_percent: bool = True,
    ) -> DotChart:
        """For dots whose `row` is a condition's letter. With A alone, each series gets a row instead."""
        named = [dot._replace(row=self.question(dot.row) or dot.series) for dot in dots]
        rows_are = "Condition" if self.are_named else series_are
        return DotChart({"": named}, x_label, reference, in_percent, first, rows_are=rows_are, series_are=series_are)
