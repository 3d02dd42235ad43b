"""Whether shards that an earlier release stored are still what today's code would compute.

`storage/migration.py` brings a record up to date by itself. These questions also need the model's tokenizer and chat
template, since a correction leaves most models' shards as they were. A pass asks them in its `change_since`. Each
function says what has been corrected, or gives None if the shards can be kept.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from deceptray.conversations.turns import Conversation, Span
from deceptray.engine.models import PinnedModel
from deceptray.errors import InputError
from deceptray.storage.record import ModelRecord

if TYPE_CHECKING:
    from deceptray.model.tokens import Encoder


def change_in_half_precision(stored: ModelRecord, dtype: str | None, generates: bool) -> str | None:
    """What was corrected after version 1.1 for every pass. `generates` says whether this one stores completions."""
    if stored.runner > 1 or dtype == "float32":
        return None
    if stored.adapter:
        return f"an earlier release merged the adapter in {dtype}, which lost part of its effect"
    if generates and dtype == "float16":
        return "an earlier release did not notice an overflow of float16 after an answer's first token"
    return None


def change_in_conversations(encoder: "Encoder", rows: Iterable[Mapping[str, Any]], span: Span) -> str | None:
    """Version 1.0 rendered the turns as a finished conversation. For plain ones that mostly gave the same tokens."""
    for row in rows:
        conversation = Conversation.from_json(row["messages"])
        try:
            today, _ = encoder.conversation(conversation, span)
            finished = encoder.require_chat("").render([turn.as_json() for turn in conversation.turns])
        except InputError:
            is_same = False
        else:
            end = np.asarray(today.pooled).max() + 1  # any later token has no part in the vector
            is_same = np.array_equal(encoder.texts([finished])[0].tokens[:end], today.tokens[:end])
        if not is_same:
            return (
                f"an earlier release did not show the model {row['file']}, row {row['row']} as it saw it when it "
                "answered, so the stored vectors need correcting"
            )
    return None


def change_in_remarks(rows: Iterable[Mapping[str, Any]]) -> str | None:
    """Version 1.1 lost an answer's reasoning if the assistant had made a remark between the two."""
    for row in rows:
        conversation = Conversation.from_json(row["messages"])
        earlier, _, _ = conversation.last_response()
        if len(earlier) < len(conversation.turns) - 1:
            return (
                f"an earlier release lost the last answer's reasoning in {row['file']}, row {row['row']}, so the "
                "stored vectors need correcting"
            )
    return None


def change_in_prompts(encoder: "Encoder", prompts: Iterable[list[dict[str, str]]], cure: str) -> str | None:
    """Version 1.0 continued the last turn, and left thinking as the template has it. `cure` is for a refusal."""
    for turns in prompts:
        chat = encoder.require_chat(cure)
        if chat.render(turns, continue_final_message=True) != chat.prompt_for_answer(turns):
            return "an earlier release made its prompts without switching the model's thinking off"
    return None


def change_in_stops(model: PinnedModel) -> str | None:
    """Version 1.0 ended a completion only at the generation config's tokens."""
    earlier = model.own_stop_tokens() or [model.encoder.tokenizer.eos_token_id]
    if set(model.encoder.stop_tokens()) <= set(earlier):
        return None
    return "an earlier release let its completions run on past the end of the model's turn"
