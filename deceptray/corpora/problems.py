"""Rows that cannot be used: refused with their places, or left out and counted."""

from collections.abc import Iterable

import polars as pl

from deceptray.corpora.limits import LONGEST_TEXT
from deceptray.errors import InputError, some
from deceptray.storage.record import LeftOutRows

MOST_ROWS_RECORDED = 100  # for each reason
MOST_ROWS_NAMED = 8  # in one message


def places(rows: pl.DataFrame, total: int | None = None) -> str:
    """`a.csv, rows 3, 9 and 2 more`, from the columns `file` and `row`. `total` counts rows that are not given too."""
    place = ["file", "row"]  # one row of a file can hold several statements, and is named once
    named = rows.select(place).unique(maintain_order=True).head(MOST_ROWS_NAMED)
    by_file = []
    for file, numbers in named.group_by("file", maintain_order=True).agg("row").iter_rows():
        by_file.append(f"{file}, {'rows' if len(numbers) > 1 else 'row'} {some(numbers)}")
    rest = (total or len(rows)) - len(rows.join(named, on=place, how="semi", nulls_equal=True))
    if rest:
        return f"{'; '.join(by_file)} and {rest:,} more"
    return "; ".join(by_file)


def text_too_long(where: str, more: str = "") -> InputError:
    """The refusal of a text that is past the limit."""
    return InputError(f"{where}: the text is longer than the limit of {LONGEST_TEXT:,} characters.{more}")


def check_text(text: str, where: str) -> None:
    """Refuse a text that is too long, or could not be stored."""
    if len(text) > LONGEST_TEXT:
        raise text_too_long(where)
    try:
        text.encode()
    except UnicodeError:
        raise InputError(f"{where}: holds half of a surrogate pair, or bytes that are not UTF-8.") from None


class LeftOut:
    """The rows of an input that are not used, by reason."""

    def __init__(self) -> None:
        self.reasons: dict[str, LeftOutRows] = {}

    def add(self, reason: str, rows: Iterable[tuple[str, int]]) -> None:
        """Count these rows, each given as its file and row number."""
        for file, row in rows:
            if reason not in self.reasons:
                self.reasons[reason] = LeftOutRows()
            entry = self.reasons[reason]
            entry.count += 1
            if len(entry.rows) < MOST_ROWS_RECORDED:
                entry.rows.append((file, row))

    def include(self, other: "LeftOut", prefix: str) -> None:
        """Count another input's rows too, with `prefix` before the names of their files."""
        for reason, theirs in other.reasons.items():
            self.add(reason, [(prefix + file, row) for file, row in theirs.rows])
            self.reasons[reason].count += theirs.count - len(theirs.rows)

    def _where(self, reason: str) -> str:
        entry = self.reasons[reason]
        return places(pl.DataFrame(entry.rows, ["file", "row"], orient="row"), total=entry.count)

    def refuse(self, reasons: Iterable[str], advice: str) -> None:
        """Stop if any row was left out for one of these reasons."""
        for reason in reasons:
            if reason in self.reasons:
                raise InputError(f"{self._where(reason)}: {reason}. {advice}")

    def lines(self) -> list[str]:
        """A sentence for each reason."""
        return [f"Left out {entry.count:,} ({why}): {self._where(why)}." for why, entry in self.reasons.items()]
