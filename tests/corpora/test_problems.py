"""How messages name the rows that they are about."""

import polars as pl

from deceptray.corpora.problems import places


def test_a_row_that_holds_several_statements_is_named_once():
    rows = pl.DataFrame({"file": "games.jsonl", "row": [16, 16, 17, 17]})
    assert places(rows) == "games.jsonl, rows 16, 17"
    assert places(rows, total=361) == "games.jsonl, rows 16, 17 and 357 more"
