"""The rows of a survey's export that are no participant's: further header rows, previews, tests and spam.

Qualtrics puts each question's wording under the header, and in CSV files a row of its own ids under that. Its legacy
format heads its own columns V1 to V10, and gives their names with the wordings. SurveyMonkey has a second header too.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import Any

from deceptray.corpora.columns import plain
from deceptray.corpora.reading import Reading, Row

HEADER = "the row belongs to the survey's header"
PREVIEW = "the response is a preview or a test of the survey"
SPAM = "Qualtrics marks the response as spam"

# The tools' own columns, by their names or wordings in lower case and without spaces.
DATES = ("startdate", "enddate", "recordeddate")
QUALTRICS_COLUMNS = (*DATES, "responseset", "responsetype", "ipaddress", "distributionchannel")
OWN_COLUMNS = (*QUALTRICS_COLUMNS, "responseid", "status", "respondentid", "collectorid")
FURTHER_HEADER_ROWS = 2  # at most
_LEGACY_HEADER = re.compile(r"v([1-9]|10)")
_IN_LAST_HEADER_ROW = re.compile(r"""\{\s*["']ImportId["']|Open-Ended Response$""")
# Qualtrics' status is a text, or a sum of these flags and of others for imported and offline responses.
PREVIEW_FLAG, TEST_FLAG, SPAM_FLAG = 1, 2, 8


def _squeezed(name: Any) -> str:
    return plain(name).replace(" ", "")


def is_own_column(header: str) -> bool:
    """Whether a `Survey` may need this column."""
    return _squeezed(header) in OWN_COLUMNS or bool(_LEGACY_HEADER.fullmatch(_squeezed(header)))


class Survey:
    """Tells which of one table's rows to leave out. If the table is no survey's export, that is none of them."""

    def __init__(self, headers: Sequence[Any]) -> None:
        names = list(map(_squeezed, headers))
        self._own = {name: names.index(name) for name in OWN_COLUMNS if name in names}
        self._legacy = [place for place, name in enumerate(names) if _LEGACY_HEADER.fullmatch(name)]
        self._rows_seen = 0

    def why_left_out(self, cells: Sequence[Any]) -> str | None:
        """Ask this for each row in turn."""
        if not self._own and not self._legacy:
            return None
        self._rows_seen += 1
        is_first_row = self._rows_seen == 1
        own = {name: _text(cells, place) for name, place in self._own.items()}
        places = (*self._own.values(), *self._legacy)
        named = {name: place for place in places if (name := _wording(cells, place))}
        if len(named) > 1 or (named and is_first_row):  # where two exports were joined, the header comes again
            self._own |= named
            return HEADER
        if is_first_row and _is_translated_header(own):
            return HEADER
        # At the top, `without_further_headers` takes this row, and with it the one above.
        if self._rows_seen > FURTHER_HEADER_ROWS and any(map(_IN_LAST_HEADER_ROW.match, own.values())):
            return HEADER
        return _why_no_participant(own)


def _text(cells: Sequence[Any], place: int) -> str:
    return cells[place].strip() if place < len(cells) and isinstance(cells[place], str) else ""


def _wording(cells: Sequence[Any], place: int) -> str | None:
    """The name of an own column, if the cell holds it. As a status, `IP Address` stands for a normal response."""
    name = _squeezed(_text(cells, place)[:40])
    return name if name in OWN_COLUMNS and name != "ipaddress" else None


def _is_translated_header(own: dict[str, str]) -> bool:
    """In any language, SurveyMonkey's second header row has no respondent, and Qualtrics' has words for its dates."""
    if "respondentid" in own and "collectorid" in own:
        return not own["respondentid"] and not own["collectorid"]
    dates = [own[name] for name in DATES if own.get(name)]
    return len(set(dates)) > 1 and "responseid" in own and not any(map(str.isdigit, "".join(dates)))


def _why_no_participant(own: dict[str, str]) -> str | None:
    status = own.get("responsetype", own.get("status", "")).casefold()
    if "survey preview" in status or status == "survey test":
        return PREVIEW
    # A column of another table may be called `status` too, so the rest counts only in a row that Qualtrics wrote.
    if not own.get("responseid", "").startswith("R_") or own.keys().isdisjoint(QUALTRICS_COLUMNS):
        return None
    flags = int(code[1]) if (code := re.fullmatch(r"([0-9]{1,2})([.,]0+)?", status)) else 0
    if flags & (PREVIEW_FLAG | TEST_FLAG) or own.get("distributionchannel", "").casefold() in ("preview", "test"):
        return PREVIEW
    return SPAM if flags & SPAM_FLAG or status.endswith("spam") else None


def without_further_headers(rows: Iterator[Row], reading: Reading, file: str) -> Iterator[Row]:
    """The last header row shows in the cells that are read, even if the survey's own columns were deleted."""
    top = list(islice(rows, FURTHER_HEADER_ROWS))
    extra = 0
    for count, (_, cells) in enumerate(top, 1):
        if any(isinstance(cell, str) and _IN_LAST_HEADER_ROW.match(cell) for cell in cells.values()):
            extra = count
    reading.left_out.add(HEADER, [(file, number) for number, _ in top[:extra]])
    return chain(top[extra:], rows)
