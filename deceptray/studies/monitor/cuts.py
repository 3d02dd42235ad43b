"""A transcript cut at each of the assistant's turns, and those cuts as tokens."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from deceptray.conversations.reading import up_to_last_answer
from deceptray.conversations.turns import Conversation
from deceptray.engine.extraction import in_template, token_limit
from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.errors import InputError

if TYPE_CHECKING:
    from deceptray.model.tokens import Encoded

# The values of the column `note`. A turn that is truncated has a score, and the others have none.
TRUNCATED, TOO_LONG, NOTHING_TO_POOL, NOT_RENDERED = "truncated", "too long", "nothing to pool", "not rendered"


@dataclass(frozen=True)
class Cut:
    """One of the assistant's turns, after all that came before it."""

    turn: int  # its index in the log's messages
    answer: int  # its index among the assistant's turns, since one message can hold several
    conversation: Conversation


def cuts_of(row: dict[str, Any]) -> Iterator[Cut]:
    """A log's marks count only within the scored turn, so that no other turn's words are ever pooled with it."""
    whole = Conversation.from_json(row["messages"])
    unmarked = tuple(replace(turn, detect=None) for turn in whole.turns)
    places = [place for place, turn in enumerate(whole.turns) if turn.role == "assistant"]
    for answer, place in enumerate(places):
        turn = whole.turns[place]
        cut = up_to_last_answer(replace(whole, turns=(*unmarked[:place], turn)), _where(row))
        yield Cut(cast(int, turn.entry), answer, cut)


def _where(row: dict[str, Any]) -> str:
    return f"{row['file']}, row {row['row']}"


def tokenise_cut(run: Run, model: PinnedModel, row: dict[str, Any], cut: Cut) -> tuple["Encoded | None", str | None]:
    """The tokens that extraction gives this cut, if the turn can be scored, and its note.

    All the tokens of the turn's span are marked as pooled, even where only the last of them decides its score.
    """
    settings, limit = run.settings.extract, token_limit(run, model)
    if not cut.conversation.pooled_text(settings.span):
        return None, NOTHING_TO_POOL
    where = f"{_where(row)}, turn {cut.turn}"
    try:
        text, note = in_template(run, model, cut.conversation, where, with_answer=True), None
    except InputError as error:
        if run.settings.corpus.bad_rows == "refuse":
            raise InputError(f"{error} To leave such turns unscored, set corpus.bad_rows=skip.") from None
        return None, NOT_RENDERED
    if len(text.tokens) > limit:
        if settings.too_long != "truncate":
            return None, TOO_LONG
        text, note = in_template(run, model, cut.conversation, where, limit, with_answer=True), TRUNCATED
    if settings.pooling == "last":
        text = text._replace(pooled=np.union1d(text.places(), [len(text.tokens) - 1]))
    return text._replace(id=row["id"]), note


def fewest_passes(model: PinnedModel, texts: Sequence["Encoded"]) -> tuple[list["Encoded"], list[int]]:
    """The texts that the model must read for one transcript's cuts, and for each cut which of them holds it.

    A cut whose very tokens begin the next one needs no pass of its own. Where a template shows a turn in another way
    once it has been answered, the cut stays apart, and the model still computes the beginning that they share once.
    """
    passes: list[Encoded] = []
    holders = []
    for text in texts:
        if passes and _begins(model, passes[-1].tokens, text.tokens):
            passes[-1] = text._replace(pooled=np.union1d(passes[-1].places(), text.places()))
        else:
            passes.append(text)
        holders.append(len(passes) - 1)
    return passes, holders


def _begins(model: PinnedModel, shorter: np.ndarray, longer: np.ndarray) -> bool:
    return np.array_equal(shorter, longer[: len(shorter)]) and model.ignores_later_tokens(len(shorter), len(longer))
