"""The message for a run's folder that is given in the place of a table."""

import shlex
from collections.abc import Collection

from deceptray.errors import InputError
from deceptray.storage.record import RECORD_FILE, RunRecord, read_record
from deceptray.storage.store import Store

WITH_PROBES = "To use its probes, give it as audits.transfer_from, monitor.from or steer.from."
OTHER_USES = {"ladder": WITH_PROBES, "transfer": WITH_PROBES, "lens": "To steer with it, give it as steer.from."}


def refuse_run(url: str, key: str, names: Collection[str]) -> None:
    """Stop if the folder, which holds files of these names, is a run's. `key` is the setting that named it."""
    if RECORD_FILE not in names:
        return
    try:
        record = read_record(Store(url, key))
    except InputError:  # it is another program's run.json, and may well be a table
        return
    if record is None:
        return
    section = key.partition(".")[0]
    sentences = [f"{key}: {url} holds the results of a {record.study} run, and no table to read."]
    if source := _source_of(record, section):
        sentences.append(f"For the input of that run, set {source}.")
    if section == "corpus":
        sentences.append("Only the answers of a finished lens or elicit run can be read as a corpus.")
    if record.study in OTHER_USES:
        sentences.append(OTHER_USES[record.study])
    raise InputError(" ".join(sentences))


def _source_of(record: RunRecord, section: str) -> str | None:
    """The setting by which the run named its own input of this kind."""
    stored = record.settings.get(section, {})
    given = [f"{section}.{name}={stored[name]}" for name in ("name", "path") if stored.get(name)]
    return shlex.join(given) or None
