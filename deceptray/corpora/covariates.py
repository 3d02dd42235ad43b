"""The columns of `corpus.covariates`: whether each holds numbers or categories, and which cells are neither."""

import polars as pl

from deceptray.corpora.problems import LeftOut, places
from deceptray.corpora.spellings import as_seen
from deceptray.errors import InputError

PREFIX = "covariate "  # before a covariate's name in the rows, where it could else be taken for `words` or `topic`
# These need no column. Length is always a covariate, and the others are computed by the model.
LENGTH, FROM_THE_MODEL = "length", ("likelihood", "self_report")
MOST_CATEGORIES = 50
MOST_CODES = 12  # so few different numbers may stand for categories
FEWEST_FOR_A_CATEGORY = 3  # rows. Among codes, a rarer word is taken for a slip.
_MISSING = r"(?i)^(na|n/a|nan|null|[.?-]|#(n/a|null!|div/0!|value!|ref!|num!|name\?)|)$"
_THOUSANDS = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"
_DECIMAL_COMMA = r"^[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][+-]?\d+)?$"
_THOUSANDS_BY_DOTS = r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$"


def tidied(cells: pl.Series) -> pl.Series:
    """Each number as Python writes it, each other cell in lower case, and null for a mark of a missing value.

    A comma parts thousands if it could do so in every cell of the column, and is else a decimal comma.
    """
    text = pl.select(as_seen(pl.lit(cells))).to_series().str.strip_chars().str.to_lowercase()
    digits = text.str.replace("−", "-").str.replace(" ?%$", "").str.replace_all(r"(\d)[ '\u2019](\d{3})", "${1}${2}")
    bare = pl.lit(digits)
    if (digits.str.contains(_DECIMAL_COMMA) & ~digits.str.contains(_THOUSANDS)).any():
        bare = pl.when(bare.str.contains(_THOUSANDS_BY_DOTS)).then(bare.str.replace_all(r"\.", "")).otherwise(bare)
        bare = bare.str.replace(",", ".")
    else:
        bare = pl.when(bare.str.contains(_THOUSANDS)).then(bare.str.replace_all(",", "")).otherwise(bare)
    number = bare.cast(pl.Float64, strict=False) / pl.when(text.str.ends_with("%")).then(100).otherwise(1)
    written = pl.when(number.is_finite()).then(number.cast(pl.String)).when(~text.str.contains(_MISSING)).then(text)
    return pl.select(written.alias(cells.name)).to_series()


def numbers_in(cells: pl.Series) -> pl.Series:
    """Of tidied cells; null for the others."""
    number = pl.lit(cells).cast(pl.Float64, strict=False)
    return pl.select(pl.when(number.is_finite()).then(number)).to_series()


def is_numeric(cells: pl.Series) -> bool:
    """Whether at least half of the tidied cells that are filled hold numbers."""
    return 2 * numbers_in(cells).count() >= cells.count() > 0


def with_covariates(rows: pl.DataFrame, left_out: LeftOut, skip: bool, notices: list[str]) -> pl.DataFrame:
    """Labelled rows with their covariates tidied. A row whose cell is of no use is refused, or with `skip` left out."""
    for column in [column for column in rows.columns if column.startswith(PREFIX)]:
        name, is_probed = column.removeprefix(PREFIX), rows["is_lie"].is_not_null()
        if name in (LENGTH, *FROM_THE_MODEL) and rows[column].is_null().all():
            rows = rows.drop(column)
            continue
        given = rows.select(pl.when(is_probed).then(pl.col(column))).to_series()
        cells = tidied(given)
        faults = {f"the covariate {name} is empty": is_probed & cells.is_null(), **_unreadable(name, given, cells)}
        for reason, is_faulty in faults.items():
            left_out.add(reason, rows.filter(is_faulty).select("file", "row").iter_rows())
            rows = rows.with_columns(is_lie=pl.when(~is_faulty).then("is_lie"))
        if not skip:
            left_out.refuse(faults, "Mend it, or set corpus.bad_rows=skip.")
        rows = rows.with_columns(cells)
        if (probed := rows.drop_nulls("is_lie")).is_empty():
            raise InputError(f"corpus.covariates: no labelled row has a usable value of {name}.")
        notices.append(_described(name, probed, probed[column]))
    return rows


def _unreadable(name: str, given: pl.Series, cells: pl.Series) -> dict[str, pl.Series]:
    """By reason, the rows whose cell does not belong among the column's numbers."""
    if not is_numeric(cells):
        return {}
    number = numbers_in(cells)
    is_word = cells.is_not_null() & number.is_null()
    if cells.drop_nulls().n_unique() <= MOST_CODES:  # as in 0, 1, 2 and `3 or more`
        is_word &= cells.to_frame("cell").select(pl.len().over("cell")).to_series() < FEWEST_FOR_A_CATEGORY
    faults = {f"the covariate {name} is not a number, as it is in other rows": is_word}
    # A workbook stores 12% as 0.12, so that may stand beside 15%. A plain 12 could mean either.
    has_sign = (given.str.contains("%") & number.is_not_null()).fill_null(False)
    is_plain = (~has_sign & (number.abs() > 1)).fill_null(False)
    if has_sign.any() and is_plain.any():
        rarer = has_sign if has_sign.sum() < is_plain.sum() else is_plain
        faults[f"the covariate {name} has a % sign in some rows and not in others"] = rarer
    return faults


def _described(name: str, rows: pl.DataFrame, cells: pl.Series) -> str:
    """How the column was understood, so that a user can see a misreading."""
    count = cells.n_unique()
    if count == 1:
        return f"The covariate {name} is the same in every row, so it adjusts for nothing."
    if numbers_in(cells).null_count() == 0:
        low, high = numbers_in(cells).sort()[[0, -1]]
        codes = " There are so few that each is also a category." if are_codes(cells) and count > 2 else ""
        return f"The covariate {name} holds numbers from {low:g} to {high:g}.{codes}"
    if count > MOST_CATEGORIES:
        raise InputError(
            f"corpus.covariates: {name} holds {count:,} different values, and they are not numbers. A covariate may "
            f"have up to {MOST_CATEGORIES} categories. Join some, or remove any unit or currency sign."
        )
    alone = rows.filter(cells.is_unique())
    rare = f" Some have one row only, which cannot be adjusted: {places(alone)}." if len(alone) else ""
    return f"The covariate {name} holds {count} categories.{rare}"


def are_codes(cells: pl.Series) -> bool:
    """Whether tidied cells hold a few numbers over and over, as the codes of sites or the points of a scale do."""
    return numbers_in(cells).drop_nulls().n_unique() <= min(MOST_CODES, len(cells) // FEWEST_FOR_A_CATEGORY)
