"""Inspect's `.eval` and `.json` logs, read through `inspect_ai`. Each epoch of each sample is a row."""

import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import IO, Any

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
            if reason := _why_left_out(sample):
                reading.left_out.add(reason, [(name, number)])
            else:
                yield number, _record(log.eval, resolve_sample_attachments(sample, "core"), name)

    return read_records(records(), replace(reading, finds_turns=False), name)


def _why_left_out(sample: Any) -> str | None:
    if sample.error:
        return ERRORED
    if sample.invalidation:
        return INVALIDATED
    last = next((message for message in reversed(sample.messages) if message.role == "assistant"), None)
    return None if last and (last.text.strip() or last.tool_calls) else UNANSWERED


def _record(evaluation: Any, sample: Any, name: str) -> dict[str, Any]:
    messages = list(sample.messages)
    last = max(index for index, message in enumerate(messages) if message.role == "assistant")
    calls = [event for event in sample.events if event.event == "model" and event.output.choices]
    if answering := _call_that_gave(messages, last, calls):
        messages[last] = _with_submission(messages[last], answering.output.message)
    return {
        "id": f"{name}:{sample.id}:{sample.epoch}",
        "messages": [_entry(message) for message in messages],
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


def _call_that_gave(messages: Sequence[Any], index: int, calls: Sequence[Any]) -> Any:
    """The call of the model that gave this message. A grader's calls, and other agents', are among the events too."""
    for call in reversed(calls):
        if messages[index].id and call.output.message.id == messages[index].id:
            return call
    before = messages[index - 1].id if index else None  # an agent that edits a message gives it a new id
    return next((call for call in reversed(calls) if before and call.input and call.input[-1].id == before), None)


def _with_submission(logged: Any, generated: Any) -> Any:
    """The last message with the call of `submit` and its reasoning, which Inspect's `react` agent takes out."""
    return generated if len(generated.tool_calls or []) > len(logged.tool_calls or []) else logged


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
