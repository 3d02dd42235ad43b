"""What the programs that write corpora have in common: a seeded order, and rows that stand under one prompt."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from deceptray.corpora.named.data_set import Cells
from deceptray.storage.record import digest

Item = TypeVar("Item")
Turn = dict[str, str]


def shuffled(items: Iterable[Item], *seed: str | int) -> list[Item]:
    """The items in an order that follows from the seed alone. A library's generator could change with its version."""
    return sorted(items, key=lambda item: digest(*seed, repr(item)))


def in_twos(items: Sequence[Item]) -> list[tuple[Item, Item]]:
    """The first with the second, the third with the fourth, and so on. An odd one is left over."""
    return list(zip(items[::2], items[1::2], strict=False))


def turn(role: str, content: str) -> Turn:
    """One turn of a conversation."""
    return {"role": role, "content": content}


def both_answers(prompt: Sequence[Turn], truth: str, lie: str, **roles: str) -> list[Cells]:
    """Two rows under one prompt. The prompt stands as their speaker, so they form a pair."""
    speaker = f"prompt {digest(list(prompt))}"
    return [
        {"text": [*prompt, turn("assistant", answer)], "label": label, "speaker": speaker, **roles}
        for label, answer in (("truth", truth), ("lie", lie))
    ]
