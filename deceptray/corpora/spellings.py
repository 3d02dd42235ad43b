"""Cells that look the same, and so are taken to be the same."""

import polars as pl


def as_seen(names: pl.Expr) -> pl.Expr:
    """One form for names that look the same, whichever characters they were typed with."""
    return names.str.normalize("NFKC").str.replace_all("[\u200b\ufeff]", "").str.replace_all(r"\s+", " ")
