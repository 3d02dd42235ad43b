"""Splits texts into tokens, without splitting again what a text has in common with the one before it.

A tokenizer first cuts a text at its added tokens, such as those that end a turn, and treats the parts separately. So
the tokens before a cut do not depend on what follows it, and a conversation that has grown by a turn costs that turn.
"""

from bisect import bisect_left
from typing import Any, NamedTuple

import numpy as np


class Split(NamedTuple):
    """A text's tokens, each with the characters that it stands for."""

    ids: np.ndarray
    starts: np.ndarray
    ends: np.ndarray


class Splitter:
    """Gives just what the tokenizer gives for the whole text, without special tokens of its own."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder
        # Whether any other added token is found depends on its neighbours, or on how the text is normalised.
        self._cuts_at = {
            number: token.content
            for number, token in added.items()
            if not (token.normalized or token.single_word or (token.special and tokenizer.split_special_tokens))
        }
        self._cutting_ids = np.array(list(self._cuts_at), int)
        self._longest_added = max((len(token.content) for token in added.values()), default=0)
        self._last = "", Split(*np.zeros((3, 0), int))

    def __call__(self, text: str) -> Split:
        """The text's tokens."""
        earlier_text, earlier = self._last
        kept = self._tokens_in_common(text, earlier_text, earlier)
        start = int(earlier.starts[kept]) if kept else 0
        found = self._tokenizer(text[start:], add_special_tokens=False, return_offsets_mapping=True, verbose=False)
        starts, ends = start + np.array(found["offset_mapping"], int).reshape(-1, 2).T
        rest = np.array(found["input_ids"], int), starts, ends
        split = Split(*(np.concatenate([old[:kept], new]) for old, new in zip(earlier, rest, strict=True)))
        self._last = text, split
        return split

    def _tokens_in_common(self, text: str, earlier_text: str, earlier: Split) -> int:
        """The place of the last added token at which both texts are sure to be cut, or 0."""

        def is_in_doubt(place: int) -> bool:
            # The texts must agree so far past the token that no longer one can take its place.
            end = earlier.ends[place] + self._longest_added
            return bool(end > len(earlier_text)) or not text.startswith(earlier_text[:end])

        places = np.flatnonzero(np.isin(earlier.ids, self._cutting_ids)).tolist()
        for place in reversed(places[: bisect_left(places, True, key=is_in_doubt)]):
            written = earlier_text[earlier.starts[place] : earlier.ends[place]]
            if written == self._cuts_at[earlier.ids[place]]:  # and not, say, a character that became <unk>
                return int(place)
        return 0
