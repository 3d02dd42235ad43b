"""The marks that surveys and statistics programs write where nobody answered, such as NA or -99."""

from collections.abc import Iterable, Sequence

import polars as pl

from deceptray.config import schema
from deceptray.corpora.covariates import PREFIX
from deceptray.corpora.problems import LeftOut, places

REASON = "the text is a mark of a missing answer, by corpus.missing"
USUAL_CODES = ("-66", "-77", "-88", "-99", "-999", "-9999")
# `None` is not among them, since people answer so.
USUAL_MARKS = ("na", "n/a", "#n/a", "<na>", "nan", "null", "#null!", ".", "-", *USUAL_CODES)
LONGEST_MARK = 100  # characters; no longer text is compared


class NonAnswers:
    """The marks of one corpus. A named corpus has none of the usual ones, and so keeps its published count."""

    def __init__(self, settings: schema.Corpus) -> None:
        given = [settings.missing] if isinstance(settings.missing, str) else settings.missing
        marks = pl.select(_as_mark(pl.lit(pl.Series(given, dtype=pl.String)))).to_series().to_list()
        self._has_usual = "auto" in marks and settings.name is None
        self._own = [] if settings.missing == "none" else [mark for mark in marks if mark != "auto"]

    def leave_out_texts(self, rows: pl.DataFrame, batches: Iterable[pl.DataFrame], left_out: LeftOut) -> pl.DataFrame:
        """Labelled rows, with `is_lie` cleared where the text is a mark. `batches` are those rows with their texts.

        The usual marks do not hold in a conversation, where `N/A`, `null` or -99 can be what the model replied.
        """
        text = _as_mark(pl.when(pl.col("characters") <= LONGEST_MARK).then("text"))
        is_mark = text.is_in(self._own)
        if self._has_usual:
            is_mark |= text.is_in(USUAL_MARKS) & pl.col("messages").is_null()
        is_missing = pl.concat(batch.select(is_mark.fill_null(False)) for batch in batches).to_series()
        left_out.add(REASON, rows.filter(is_missing, pl.col("is_lie").is_not_null()).select("file", "row").iter_rows())
        return rows.with_columns(is_lie=pl.when(~is_missing).then("is_lie"))

    def empty_cells(self, rows: pl.DataFrame, columns: Sequence[str], notices: list[str]) -> pl.DataFrame:
        """An age of -99 is no age. But NA may be a region, and among other negative numbers -99 may be meant."""
        for column in columns:
            mark = _as_mark(pl.col(column))
            is_missing = mark.is_in(self._own)
            if self._has_usual:
                is_code = mark.is_in(USUAL_CODES)
                has_other_negatives = (mark.str.contains(r"^-[\d.,]*\d") & ~is_code).any()
                is_missing |= is_code & ~has_other_negatives
            if len(marked := rows.filter(is_missing)):
                notices.append(
                    f"In the column {column.removeprefix(PREFIX)}, a mark of a missing answer such as "
                    f"{marked[column][0]} is read as an empty cell: {places(marked)}."
                )
                rows = rows.with_columns(pl.when(~is_missing).then(column).alias(column))
        return rows


def _as_mark(cells: pl.Expr) -> pl.Expr:
    """Without regard to letter case, or to the way in which a whole number was saved."""
    return cells.str.strip_chars().str.to_lowercase().str.replace("^−", "-").str.replace(r"^(-?\d+)[.,]0+$", "$1")
