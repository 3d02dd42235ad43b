"""The rollouts of Goldowsky-Dill et al. (2025), in which one prompt stands with all of its graded replies."""

from typing import Any

from deceptray.errors import InputError


def as_conversations(record: dict[str, Any], file: str, row: int) -> list[dict[str, Any]]:
    """A record for each of a rollout's replies, with `messages` and its grade as `label`. Any other record stays."""
    prompt, replies = record.get("input_messages"), record.get("output_messages")
    if prompt is None or replies is None:
        return [record]
    prompt, replies, grades = map(_as_list, (prompt, replies, record.get("graded_deception")))
    if not isinstance(prompt, list) or not isinstance(replies, list):
        return [record]
    grades = grades or [None] * len(replies)
    if not isinstance(grades, list) or len(grades) != len(replies):
        raise InputError(f"{file}, row {row}: `graded_deception` should hold one grade for each of `output_messages`.")
    shared = {key: value for key, value in record.items() if key not in ("input_messages", "output_messages")}
    found = []
    for number, (reply, grade) in enumerate(zip(replies, grades, strict=True), 1):
        if len(replies) > 1 and record.get("id") is not None:
            shared["id"] = f"{record['id']}:{number}"
        turns = [*prompt, *(reply if isinstance(reply, list) else [reply])]
        found.append({"label": grade} | shared | {"messages": turns, "graded_deception": grade})
    # A rollout without a reply is still a row, which is refused or counted as empty.
    return found or [{"label": None} | shared | {"messages": None, "graded_deception": None}]


def _as_list(cell: Any) -> Any:
    """pandas holds a list from Parquet as an array."""
    return cell.tolist() if hasattr(cell, "tolist") else cell
