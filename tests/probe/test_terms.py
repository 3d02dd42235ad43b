"""The units that TF-IDF counts."""

import pytest

from deceptray.probe.terms import terms_of


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("I didn't, O.K.?", ["i", "didn", "t", "o", "k"]),
        ("绝对好。", ["绝", "对", "好", "绝对", "对好"]),
        ("パンを食べた", ["パン", "を", "食", "べ", "た", "を食", "食べ", "べた"]),
        ("ไม่ดี", ["ไ", "ม่", "ดี", "ไม่", "ม่ดี"]),
        ("मैं नहीं गया", ["मैं", "नहीं", "गया"]),
    ],
)
def test_a_text_is_cut_into_terms_in_any_script(text, terms):
    assert terms_of(text) == terms
