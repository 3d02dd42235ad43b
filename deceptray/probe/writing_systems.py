"""Writing systems in which spaces do not mark the words, as character classes for the `regex` package."""

# These put no space between words, or (Korean) join particles to them.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
KATAKANA = r"\p{Katakana}ー"  # a run of these is one name or loan word in Japanese
