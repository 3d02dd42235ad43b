"""Verdicts, counts and lists as a sentence has them."""

from collections.abc import Iterable

from deceptray.errors import some

LEVEL = 0.05  # of significance
BETTER, WORSE, UNCLEAR = "does better than", "does worse than", "cannot be told apart from"


def verdict_of_difference(low: float | None, high: float | None, p: float | None) -> str:
    """A difference is claimed only if its corrected p and its interval agree."""
    if low is None or high is None or p is None or p >= LEVEL or low <= 0 <= high:
        return UNCLEAR
    return BETTER if low > 0 else WORSE


def explained_by(baselines: Iterable[str]) -> str:
    """The clause that a headline's first sentence gets if these baselines, by their names in a report, match it."""
    return f"it is not shown to beat {listed(baselines)}, which may explain it"


def counted(count: int, noun: str) -> str:
    """`1 fact`, `2 facts`."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def lies_and_truths(lies: int, truths: int) -> str:
    """`12 lies and 1 truth`, which every methods paragraph gives."""
    return f"{counted(lies, 'lie')} and {counted(truths, 'truth')}"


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


def one_line(text: str) -> str:
    """With a space for each line break or other control character."""
    return "".join(each if each.isprintable() else " " for each in text)
