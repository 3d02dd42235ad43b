"""A numeric group column, such as age, as a few ranges that hold enough speakers to compare."""

import numpy as np
import polars as pl

MOST_UNBINNED_VALUES = 5  # so few numbers are codes or a rating scale
MOST_CODES = 12  # up to so many are left too, if each has enough speakers by itself
MOST_BINS = 4
SPEAKERS_PER_BIN = 10  # that are aimed for; there are always at least two bins


def bin_numbers(values: pl.Series, speaker: np.ndarray) -> pl.Series | None:
    """Each number as its range, such as `18–24`, or None if the column is not numeric. Other entries stay as they are.

    The ranges hold about equally many speakers, and equal numbers are never parted.
    """
    number = values.str.replace(r"^(-?\d+),(\d{1,2})$", "$1.$2").str.replace_all(",", "").cast(pl.Float64, strict=False)
    table = pl.DataFrame({"value": values, "number": number, "speaker": speaker})
    numeric = table.filter(pl.col("number").is_finite()).unique(["speaker", "number"])
    if numeric["number"].n_unique() <= MOST_UNBINNED_VALUES or 2 * numeric["value"].n_unique() < values.n_unique():
        return None
    if (
        numeric["number"].n_unique() <= MOST_CODES
        and numeric.group_by("number").len().select(pl.min("len")).item() >= SPEAKERS_PER_BIN
    ):
        return None
    count = int(np.clip(numeric["speaker"].n_unique() // SPEAKERS_PER_BIN, 2, MOST_BINS))
    numbers = np.sort(numeric["number"].to_numpy())
    tops = np.quantile(numbers, np.arange(1, count) / count, method="inverted_cdf")
    tops = np.minimum(tops, numbers[numbers < numbers[-1]][-1])  # so that the last bin is never empty

    names: dict[float, str] = {}
    bins = np.searchsorted(tops, numbers)
    for each in np.unique(bins):
        own = numbers[bins == each]
        low, high = (np.format_float_positional(end, trim="-") for end in (own[0], own[-1]))
        names |= dict.fromkeys(own.tolist(), low if low == high else f"{low}{' to ' if own[0] < 0 else '–'}{high}")
    return table.select(pl.col("number").replace_strict(names, default=None).fill_null(pl.col("value"))).to_series()
