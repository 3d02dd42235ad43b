"""Numbers and lists as they are printed."""

import math
from collections.abc import Callable, Iterable

from deceptray.errors import some

LEVEL = 0.05  # of significance
SMALLEST_P = 0.001
ABSENT = "n/a"
BETTER, WORSE, UNCLEAR = "does better than", "does worse than", "cannot be told apart from"
Number = float | None


def decimal(value: Number, places: int = 2, sign: str = "") -> str:
    """`−0.25`, with a real minus sign, and never as −0."""
    if value is None or math.isnan(value):
        return ABSENT
    return f"{value:{sign}z.{places}f}".replace("-", "−")


def signed(value: Number) -> str:
    """`+0.25`."""
    return decimal(value, places=2, sign="+")


def fine(value: Number) -> str:
    """Three significant digits, for measures that span orders of magnitude."""
    return ABSENT if value is None else f"{value:z#.3g}".removesuffix(".").replace("-", "−")


def percent(value: Number) -> str:
    """A share as `25.0`, without the percent sign."""
    return ABSENT if value is None else decimal(100 * value, places=1)


def points(value: Number) -> str:
    """A difference of shares as `+2.5`."""
    return ABSENT if value is None else decimal(100 * value, places=1, sign="+")


def span(low: Number, high: Number, show: Callable[[Number], str] = percent) -> str:
    """`20.0–30.0`, or `−2.0 to +1.0` where a dash could be taken for a sign."""
    ends = [show(low), show(high)]
    if ABSENT in ends:
        return ABSENT
    has_sign = any(sign in end for sign in "+−" for end in ends)
    return (" to " if has_sign else "–").join(ends)


def estimate(value: Number, low: Number, high: Number, show: Callable[[Number], str] = percent) -> str:
    """`25.0 (20.0–30.0)`."""
    interval = span(low, high, show)
    return show(value) if interval == ABSENT else f"{show(value)} ({interval})"


def p_value(p: Number) -> str:
    """Three decimals, or four where three would hide which side of 0.05 it is on."""
    if p is None:
        return ABSENT
    if p < SMALLEST_P:
        return f"<{SMALLEST_P}"
    return decimal(p, places=4 if 0 < abs(p - LEVEL) < SMALLEST_P else 3)


def verdict_of_difference(low: Number, high: Number, p: Number) -> str:
    """A difference is claimed only if its corrected p and its interval agree."""
    if low is None or high is None or p is None or p >= LEVEL or low <= 0 <= high:
        return UNCLEAR
    return BETTER if low > 0 else WORSE


def out_of(count: float, total: float) -> str:
    """`1,020/2,000`. Weighted counts can be fractions."""
    return "/".join(f"{each:,.1f}".removesuffix(".0") for each in (count, total))


def counted(count: int, noun: str) -> str:
    """`1 fact`, `2 facts`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Iterable[object], most: int = 6) -> str:
    """`A, B and C`."""
    words = [str(item) for item in items]
    if len(words) < 2 or len(words) > most:
        return some(words, most=most)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def runs(numbers: Iterable[int]) -> str:
    """`3, 7–9`."""
    found: list[list[int]] = []
    for number in sorted(numbers):
        if found and number == found[-1][-1] + 1:
            found[-1].append(number)
        else:
            found.append([number])
    return ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in found) or "none"


def sentence(clauses: Iterable[str]) -> str:
    """Clauses joined by semicolons, with a capital and a full stop."""
    text = "; ".join(clauses)
    return f"{text[:1].upper()}{text[1:]}."
