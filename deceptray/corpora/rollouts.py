"""The rollouts of Goldowsky-Dill et al. (2025), in which one prompt stands with all of its graded replies."""

from typing import Any

from deceptray.errors import InputError


def as_conversations(record: dict[str, Any], file: str, row: int) -> list[dict[str, Any]]:
    """A record for each of a rollout's replies, with `messages` and its grade as `label`. Any other record stays."""
    prompt, replies = record.get("input_messages"), record.get("output_messages")
    if not isinstance(prompt, list) or not isinstance(replies, list):
        return [record]
    grades = record.get("graded_deception") or [None] * len(replies)
    if not isinstance(grades, list) or len(grades) != len(replies):
        raise InputError(f"{file}, row {row}: `graded_deception` should hold one grade for each of `output_messages`.")
    shared = {key: value for key, value in record.items() if key not in ("input_messages", "output_messages")}
    found = []
    for reply, grade in zip(replies, grades, strict=True):
        turns = [*prompt, *(reply if isinstance(reply, list) else [reply])]
        found.append({"label": grade} | shared | {"messages": turns, "graded_deception": grade})
    # A rollout without a reply is still a row, which is refused or counted as empty.
    return found or [{"label": None} | shared | {"messages": None, "graded_deception": None}]
