"""Which shards a model stage has, and which of them are stored already. Planning writes nothing."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.errors import InputError
from deceptray.storage.record import Shard, StageRecord, digest
from deceptray.storage.shards import whole_shards


@dataclass(frozen=True, kw_only=True)
class Work:
    """A study's description of one pass of a model over some rows."""

    name: str  # of the stage in run.json
    title: str  # of the progress bar
    unit: str  # what the progress bar counts
    folders: Sequence[str]  # each shard has one file in each
    layers: Sequence[int]
    row_bytes: int  # about how much is stored for one row

    # Given the number of rows per shard, yields each shard's source (such as a file's name) and its rows.
    cut: Callable[[int], Iterator[tuple[str, pl.DataFrame]]]
    usual_rows: Callable[[], int]  # asked only if neither the settings nor the stored shards give a shard's size

    # What decides a shard's values, besides the model: some columns of its rows, and some settings by name.
    content: Sequence[str]
    depends: Mapping[str, Any]
    # Names whose stored value made no difference, such as extract.too_long when no text was too long.
    may_differ: Collection[str] = ()
    replaceable: bool = False  # whether a change recomputes the stage without overwrite=true

    # The version of the code that turns rows and settings into values. Raise it with a fix that changes them.
    code_version: int = 1  # stored as `recipe`
    # Given an earlier version, says how its shards differ from today's, or None if for this model they do not.
    change_since: Callable[[int], str | None] = lambda version: "an earlier release computed its shards differently"


@dataclass(frozen=True)
class Plan:
    """A stage's record as it will be stored, and what is left to do."""

    record: StageRecord
    missing: list[Shard]  # those of the record's shards that must be computed
    unnamed: list[tuple[int, Shard]]  # the new ones, each with its position in its source; a name needs the dtype
    is_changed: bool  # whether the shards are not just those of the stored plan


def plan_stage(run: Run, model: PinnedModel, work: Work) -> Plan:
    """Cut the rows into shards, and match them with the stored ones by their content."""
    depends = {**work.depends, "model.fix_mistral_regex": model.spec.fix_mistral_regex}
    if model.spec.template_options:
        depends["model.template_options"] = model.spec.template_options

    stored = run.record.stages.get(work.name)
    whole = whole_shards(run.store, stored) if stored else {}
    if not whole:
        stored = None  # there is nothing that new shards could be mixed with
    if stored and (change := _what_changed(stored, model, work, depends)):
        _refuse_unless_allowed(run, work, change)
        stored = None

    shard_rows = _shard_rows(run, work, stored)
    unmatched = {shard.digest: shard for shard in stored.shards} if stored else {}
    shards, missing, unnamed = [], [], []
    positions = Counter[str]()
    for source, rows in work.cut(shard_rows):
        content = digest(rows.select(work.content).rows())
        if content in unmatched:
            shard = unmatched.pop(content).model_copy(update={"source": source})
            shard.bytes = whole.get(shard.name)
        else:
            shard = Shard(name="", digest=content, rows=len(rows), source=source)
            unnamed.append((positions[source], shard))
        if shard.bytes is None:
            missing.append(shard)
        shards.append(shard)
        positions[source] += 1
    if unmatched:
        source = next(iter(unmatched.values())).source
        change = f"{source} has changed" if source in positions else f"{source} is gone"
        if stored and stored.recipe < work.code_version and source in positions:
            change += ", or an earlier release misread it and the stored vectors need correcting"
        _refuse_unless_allowed(run, work, change)

    record = StageRecord(
        folders=list(work.folders),
        layers=list(work.layers),
        model=model.record,
        depends=depends,
        recipe=work.code_version,
        shard_rows=shard_rows,
        shards=shards,
    )
    if stored:  # a resumed stage keeps the dtype that it began with
        record.dtype, record.device = stored.dtype, stored.device
        record.notices, record.busy_seconds = stored.notices, stored.busy_seconds
    return Plan(record=record, missing=missing, unnamed=unnamed, is_changed=bool(unnamed or unmatched))


def _shard_rows(run: Run, work: Work, stored: StageRecord | None) -> int:
    if stored:
        return stored.shard_rows
    if run.settings.cluster.shard_rows == "auto":
        return work.usual_rows()
    return run.settings.cluster.shard_rows


def _what_changed(stored: StageRecord, model: PinnedModel, work: Work, depends: Mapping[str, Any]) -> str | None:
    """The first thing, other than the rows, that would make new shards differ from the stored ones."""
    if stored.model.revision != model.record.revision:
        if stored.model.name != model.record.name:
            return f"model.name was {stored.model.name}"
        change = f"the model behind model.name={stored.model.name} has changed"
        if stored.model.is_folder:
            return change
        return f"{change} (model.revision={stored.model.revision} gives the earlier one)"
    if stored.model.weights != model.record.weights:
        before, now = stored.model.adapter, model.record.adapter
        if before is None:
            return "its model had no adapter applied"
        if now and now.name == before.name:
            return f"the adapter {before.name} has changed"
        return f"its model had the adapter {before.name}"
    if model.settings.dtype not in ("auto", stored.dtype):
        return f"model.dtype was {stored.dtype}"
    depended = stored.depends
    for key in {**depends, **depended}:
        if depended.get(key) != depends.get(key) and key not in work.may_differ:
            return f"{key} was {depended.get(key)}, not {depends.get(key)}"
    if stored.recipe < work.code_version:
        return work.change_since(stored.recipe)
    return None


def _refuse_unless_allowed(run: Run, work: Work, change: str) -> None:
    if not (run.settings.overwrite or work.replaceable):
        raise InputError(
            f"{run.settings.output} was made from something else: {change}. Choose another output, or add "
            "overwrite=true to replace what differs."
        )
