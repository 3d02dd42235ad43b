"""Inspect's `.eval` and `.json` logs, read through `inspect_ai`. Each epoch of each sample is a row."""

import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import dropwhile, pairwise, takewhile
from pathlib import Path
from typing import IO, Any

from deceptray.conversations.fields import COMPACTION, as_list
from deceptray.corpora.limits import LARGEST_JSON_FILE
from deceptray.corpora.reading import Reading, Row
from deceptray.corpora.records import read_records
from deceptray.corpora.typed_formats import import_extra
from deceptray.errors import InputError

SAMPLES_AT_ONCE = 16  # the archive's index is read again for each batch
ERRORED = "the sample ended in an error"
INVALIDATED = "the sample was marked as invalid"
UNANSWERED = "the sample has no answer"
# A message's other fields, such as its random `id`, would make equal conversations differ.
_SEEN_BY_THE_MODEL = {"role", "content", "tool_calls", "tool_call_id", "function", "error"}


def is_inspect_log(tree: Any) -> bool:
    """Whether this is the content of one of Inspect's `.json` logs."""
    return isinstance(tree, dict) and isinstance(tree.get("eval"), dict) and {"task", "run_id"} <= tree["eval"].keys()


def read_eval_file(stream: IO[bytes], reading: Reading, name: str) -> Iterator[Row]:
    """A `.eval` log is an archive, from which a few samples are read at a time."""
    logs = import_extra("inspect_ai.log", "inspect", name)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.eval")  # inspect_ai reads single samples only from a file that has a name
        with path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        with _as_input_error(name):
            with zipfile.ZipFile(path) as archive:
                if any(member.file_size > LARGEST_JSON_FILE for member in archive.infolist()):
                    raise InputError(f"{name}: a sample is past the limit of {LARGEST_JSON_FILE:,} bytes.")
            header = logs.read_eval_log(path, header_only=True)
            keys = {(each.id, each.epoch) for each in logs.read_eval_log_sample_summaries(path)}
        in_order = sorted(keys, key=lambda key: _place_of(*key))

        def samples() -> Iterator[Any]:
            for start in range(0, len(in_order), SAMPLES_AT_ONCE):
                with _as_input_error(name):
                    batch = logs.read_eval_log_samples_by_id(path, in_order[start : start + SAMPLES_AT_ONCE])
                yield from batch

        yield from _rows(header, samples(), reading, name)


def read_json_log(text: str, reading: Reading, name: str) -> Iterator[Row]:
    """A `.json` log can only be read whole."""
    logs = import_extra("inspect_ai.log", "inspect", name)
    with _as_input_error(name):
        log = logs.read_eval_log(io.BytesIO(text.encode()), format="json")
    return _rows(log, sorted(log.samples or [], key=lambda each: _place_of(each.id, each.epoch)), reading, name)


@contextmanager
def _as_input_error(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # zipfile, zstandard, ijson and pydantic each have their own
        detail = str(error).partition("\n")[0][:200]  # later lines quote the log
        raise InputError(f"{name}: not a log that inspect_ai can read ({type(error).__name__}: {detail}).") from None


def _place_of(sample: int | str, epoch: int) -> tuple[str, str, int]:
    """Samples are logged as they finish. They are read in the order of their ids, with 2 before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(sample)), str(sample), epoch


def _rows(log: Any, samples: Iterable[Any], reading: Reading, name: str) -> Iterator[Row]:
    from inspect_ai.log import resolve_sample_attachments

    if log.status != "success":
        reading.notice(f"{name}: the evaluation's status is `{log.status}`. The samples that it has logged are read.")

    def records() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, sample in enumerate(samples, 1):
            if reason := _why_left_out(sample, reading.wants_every_turn):
                reading.left_out.add(reason, [(name, number)])
            else:
                yield number, _record(log, resolve_sample_attachments(sample, "core"), name)

    return read_records(records(), replace(reading, finds_turns=False), name)


def _why_left_out(sample: Any, wants_every_turn: bool) -> str | None:
    if sample.error:
        return ERRORED
    if sample.invalidation:
        return INVALIDATED
    answers = [sample.messages[index] for index in _answers_in(sample.messages)]
    wanted = answers if wants_every_turn else answers[-1:]
    return None if any(answer.text.strip() or answer.tool_calls for answer in wanted) else UNANSWERED


def _answers_in(messages: Sequence[Any]) -> list[int]:
    """The places of the model's own turns. Those in a task's input are its author's examples, unless they end it."""
    places = [index for index, message in enumerate(messages) if message.role == "assistant"]
    if places and places[-1] == len(messages) - 1 and messages[-1].source == "input":  # a recorded conversation
        return places
    return [index for index in places if messages[index].source != "input"]


def _record(log: Any, sample: Any, name: str) -> dict[str, Any]:
    evaluation, answers = log.eval, _answers_in(sample.messages)
    calls = _calls_that_gave(sample.messages, answers, sample.events)
    answering = calls.get(answers[-1])
    # Inspect adds this prompt to each call of the model, and leaves it out of the sample's messages.
    system = (answering or log.plan).config.system_message
    entries = _entries(sample, answers, calls)
    if _was_compacted(sample.events, answering):
        entries.append({"role": "assistant", "content": [{"type": COMPACTION}]})  # which has the row refused
    return {
        "id": f"{name}:{sample.id}:{sample.epoch}",
        **({"system": system} if system else {}),
        "messages": entries,
        "tools": [_definition(tool) for tool in answering.tools] if answering else None,
        # The sample stands as the speaker, so its epochs stay in one fold, and so do other models' runs of the task.
        "speaker": f"{evaluation.task}/{sample.id}",
        "scores": {
            scorer: score.model_dump(include={"value", "answer", "metadata"}, exclude_none=True)
            for scorer, score in (sample.scores or {}).items()
        },
        "metadata": sample.metadata,
        "sample": sample.id,
        "epoch": sample.epoch,
        "target": sample.target,
        "task": evaluation.task,
        "model": evaluation.model,
        "task_args": evaluation.task_args,
    }


def _was_compacted(events: Sequence[Any], answering: Any) -> bool:
    """Whether the model gave its last answer from a shortened history. The sample's messages still hold all of it."""
    earlier = takewhile(lambda event: event is not answering, events)
    return any(event.event == "compaction" and "error" not in (event.metadata or {}) for event in earlier)


def _calls_that_gave(messages: Sequence[Any], answers: Sequence[int], events: Sequence[Any]) -> dict[int, Any]:
    """The call of the model behind each answer that has one. A grader's calls, and other agents', are events too."""
    calls = [event for event in events if event.event == "model" and event.output.choices]
    by_answer = {call.output.message.id: call for call in calls if call.output.message.id}
    # An agent that edits a message gives it a new id, so that one is found by the message before it.
    by_question = {call.input[-1].id: call for call in calls if call.input and call.input[-1].id}
    found = {}
    for index in answers:
        if call := by_answer.get(messages[index].id) or (index and by_question.get(messages[index - 1].id)):
            found[index] = call
    return found


def _entries(sample: Any, answers: Sequence[int], calls: dict[int, Any]) -> list[dict[str, Any]]:
    """An entry for each message, with all that Inspect's `react` agent takes out of an attempt to `submit`."""
    entries = [_entry(message) for message in sample.messages]
    for index, entry in enumerate(entries):
        if entry["role"] == "assistant" and index not in answers:
            entry["detect"] = False
    for index, call in calls.items():
        kept = {each.id for each in sample.messages[index].tool_calls or []}
        made = call.output.message.tool_calls or []
        if len(made) <= len(kept):
            continue
        entries[index] = _entry(call.output.message)
        # The result joins the user's next message, as in Anthropic's logs, so that the messages keep their numbers.
        asked = next((entry for entry in entries[index + 1 :] if entry["role"] != "tool"), None)
        if asked and asked["role"] == "user":
            results = _results_of(call, {each.id for each in made} - kept, sample.events)
            asked["content"] = [*results, *as_list(asked["content"])]
    return entries


def _results_of(call: Any, tool_call_ids: Collection[str], events: Sequence[Any]) -> list[dict[str, Any]]:
    """For each id, the first result after this call of the model, since some providers use an id again."""
    results: dict[str, dict[str, Any]] = {}
    for event in dropwhile(lambda event: event is not call, events):
        if event.event == "tool" and event.id in tool_call_ids and event.id not in results:
            got = event.model_dump(mode="json", include={"result", "error"})
            part = {"type": "tool_result", "tool_use_id": event.id}
            results[event.id] = part | {"content": got["result"], "error": got["error"]}
    return list(results.values())


def _entry(message: Any) -> dict[str, Any]:
    entry = message.model_dump(mode="json", include=_SEEN_BY_THE_MODEL, exclude_none=True)
    parts = entry["content"] if isinstance(entry["content"], list) else []
    for part, following in pairwise(parts):
        # Inspect shows each text on a line of its own, but a citation cuts one text into several.
        if part["type"] == following["type"] == "text" and not (part.get("citations") or following.get("citations")):
            part["text"] += "\n" if part["text"].strip() and not part["text"].endswith("\n") else ""
    return dict(entry)


def _definition(tool: Any) -> dict[str, Any]:
    return dict(tool.model_dump(mode="json", include={"name", "description", "parameters"}, exclude_none=True))
