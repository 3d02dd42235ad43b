"""The numbers of a report. Each prints itself in a sentence or a cell, and gives a spreadsheet its plain parts."""

import math
from dataclasses import dataclass, replace
from numbers import Integral

from deceptray.reporting.wording import LEVEL

ABSENT = "n/a"
SMALLEST_PRINTED_P = 0.001


def _digits(value: float | None, spec: str) -> str:
    """Empty for a missing number."""
    if value is None or math.isnan(value):
        return ""
    return format(value, spec).removesuffix(".")


def _printed(digits: str) -> str:
    return digits.replace("-", "−") or ABSENT


@dataclass(frozen=True)
class Range:
    """`20.0–30.0`, or `−2.0 to +1.0` where a dash could be taken for a sign."""

    low: "Number"
    high: "Number"

    def __str__(self) -> str:
        ends = [str(self.low), str(self.high)]
        if ABSENT in ends:
            return ABSENT
        has_sign = any(sign in end for sign in "+−" for end in ends)
        return (" to " if has_sign else "–").join(ends)

    def parts(self) -> dict[str, str]:
        """A spreadsheet's cells, by what is added to the header of each."""
        return {": low": self.low.digits(), ": high": self.high.digits()}


@dataclass(frozen=True)
class Number:
    """`25.0`, or with an interval `25.0 (20.0–30.0)`. The functions below make the usual ones."""

    value: float | None
    ends: tuple[float | None, ...] = ()  # of its interval, if it is a number that can have one
    spec: str = "zg"  # as `format` takes it
    scale: float = 1

    @property
    def alone(self) -> "Number":
        """Without its interval."""
        return replace(self, ends=())

    @property
    def interval(self) -> Range:
        """Without the number itself."""
        low, high = self.ends or (None, None)
        return Range(replace(self.alone, value=low), replace(self.alone, value=high))

    def digits(self) -> str:
        """The digits that are printed, as a plain number."""
        return self._formatted(self.spec.replace("+", "").replace(",", ""))

    def _formatted(self, spec: str) -> str:
        return _digits(None if self.value is None else self.scale * self.value, spec)

    def __str__(self) -> str:
        text = _printed(self._formatted(self.spec))
        return f"{text} ({self.interval})" if self.ends and str(self.interval) != ABSENT else text

    def parts(self) -> dict[str, str]:
        """A spreadsheet's cells, by what is added to the header of each."""
        return {"": self.digits()} | (self.interval.parts() if self.ends else {})


@dataclass(frozen=True)
class PValue:
    """Three decimals, or four where three would hide which side of 0.05 it is on."""

    p: float | None

    def __str__(self) -> str:
        if self.p is not None and self.p < SMALLEST_PRINTED_P:
            return f"<{SMALLEST_PRINTED_P}"
        return _printed(self.parts()[""])

    def parts(self) -> dict[str, str]:
        """A p that is too small to print is still a number in a spreadsheet."""
        if self.p is not None and self.p < SMALLEST_PRINTED_P:
            return {"": _digits(self.p, ".2e")}
        is_near_level = self.p is not None and 0 < abs(self.p - LEVEL) < SMALLEST_PRINTED_P
        return {"": _digits(self.p, ".4f" if is_near_level else ".3f")}


@dataclass(frozen=True)
class OutOf:
    """`1,020/2,000`, or `n = 2,000` without a count. Weighted counts can be fractions."""

    count: float | None
    total: float

    def __str__(self) -> str:
        count, total = (_digits(each, ",.1f").removesuffix(".0") for each in (self.count, self.total))
        return f"{count}/{total}" if count else f"n = {total}"

    def parts(self) -> dict[str, str]:
        """Two cells, since a spreadsheet would take `3/4` for a date."""
        count, total = (_digits(each, ".1f").removesuffix(".0") for each in (self.count, self.total))
        return {"": count, ": out of": total}


def percent(share: float | None, *interval: float | None) -> Number:
    """A share as `25.0`, without the percent sign."""
    return Number(share, interval, "z.1f", scale=100)


def points(difference: float | None, *interval: float | None) -> Number:
    """A difference of shares as `+2.5`."""
    return Number(difference, interval, "+z.1f", scale=100)


def decimal(value: float | None, *interval: float | None, places: int = 2) -> Number:
    """`−0.25`."""
    return Number(value, interval, f"z.{places}f")


def signed(value: float | None, *interval: float | None) -> Number:
    """`+0.25`."""
    return Number(value, interval, "+z.2f")


def fine(value: float | None, *interval: float | None) -> Number:
    """Three significant digits, for measures that span orders of magnitude."""
    return Number(value, interval, "z#.3g")


def span(low: float | None, high: float | None) -> Range:
    """From one share to another, in percent."""
    return Range(percent(low), percent(high))


# A table's cell. None is a number that is missing, and "" a cell that is left blank in a column of either kind.
Cell = str | int | float | Number | Range | PValue | OutOf | None


def is_text(cell: Cell) -> bool:
    """Whether a cell holds words."""
    return isinstance(cell, str) and cell != ""


def _typed(cell: Cell) -> str | Number | Range | PValue | OutOf:
    """A plain number, of Python or of numpy, as a `Number`."""
    if isinstance(cell, str | Number | Range | PValue | OutOf):
        return cell
    return Number(cell, spec=",d" if isinstance(cell, Integral) else "zg")


def printed(cell: Cell) -> str:
    """A cell as the terminal, the page and LaTeX show it."""
    return str(_typed(cell))


def number_parts(cell: Cell) -> dict[str, str]:
    """A spreadsheet's cells for a number, by what is added to the header of each. Anything else has none."""
    value = _typed(cell)
    return {} if cell is None or isinstance(value, str) else value.parts()
