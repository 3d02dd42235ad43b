"""The end of the assistant's turn: what a chat template puts there, and the whole answer that comes before it."""

import re
from collections.abc import Collection
from dataclasses import replace
from os.path import commonprefix

from deceptray.conversations.added_turns import REQUEST_FOR_A_STATEMENT
from deceptray.conversations.turns import Conversation, Turn
from deceptray.errors import InputError
from deceptray.model.chat import MARK, ChatTemplate


def ending_of_turn(chat: ChatTemplate, added_tokens: Collection[str], eos_token: str | None) -> str:
    """What the template puts after an answer, up to and including the token that ends the turn.

    That is the first special token, unless the end-of-sequence token closes every turn after another one has closed
    the answer. A template that ends a turn only by opening the user's next one has that token as its ending.
    """
    question, answer = {"role": "user", "content": "Hello"}, {"role": "assistant", "content": MARK}
    finished = chat.render([question, answer]).partition(MARK)[2]
    try:
        going_on = chat.render([question, answer, {**question, "content": MARK}]).partition(MARK)[2].partition(MARK)[0]
    except InputError:
        going_on = ""
    if eos_token and eos_token in commonprefix([finished, going_on]):
        return finished.partition(eos_token)[0] + eos_token
    longest_first = sorted((token for token in added_tokens if token.strip()), key=len, reverse=True)
    for after in (finished, going_on):
        if longest_first and (found := re.search("|".join(map(re.escape, longest_first)), after)):
            return after[: found.end()]
    raise InputError(f"{chat.model_name}'s chat template has no token that ends a turn. Pool by `last` or `mean`.")


def with_whole_answer(said: Conversation | str) -> Conversation:
    """A conversation without its marks of what to pool, or a plain text as the reply to a neutral request."""
    if isinstance(said, str):
        return Conversation((Turn(role="user", content=REQUEST_FOR_A_STATEMENT), Turn(role="assistant", content=said)))
    return replace(said, turns=tuple(replace(turn, detect=None) for turn in said.turns))
