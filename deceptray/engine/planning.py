"""Which shards a model stage has, and which of them are stored already. Planning writes nothing."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from deceptray.engine.corrected_shards import change_in_half_precision
from deceptray.engine.models import PinnedModel
from deceptray.engine.passes import ModelPass
from deceptray.engine.run import Run
from deceptray.errors import InputError
from deceptray.storage.record import Shard, StageRecord, digest
from deceptray.storage.shards import whole_shards


@dataclass(frozen=True)
class Plan:
    """A stage's record as it will be stored, and what is left to do."""

    record: StageRecord
    missing: list[Shard]  # those of the record's shards that must be computed
    unnamed: list[tuple[int, Shard]]  # the new ones, each with its position in its source; a name needs the dtype


def plan_stage(run: Run, model: PinnedModel, model_pass: ModelPass) -> Plan:
    """Cut the rows into shards, and match them with the stored ones by their content."""
    depends = {**model_pass.depends, "model.fix_mistral_regex": model.spec.fix_mistral_regex}
    if model.spec.template_options:
        depends["model.template_options"] = model.spec.template_options

    stored = run.record.stages.get(model_pass.name)
    whole = whole_shards(run.store, stored) if stored else {}
    if not whole:
        stored = None  # there is nothing that new shards could be mixed with
    if stored and (change := _what_changed(stored, model, model_pass, depends)):
        _refuse_unless_allowed(run, model_pass, change)
        stored = None

    shard_rows = _shard_rows(run, model_pass, stored)
    unmatched = {shard.digest: shard for shard in stored.shards} if stored else {}
    shards, missing, unnamed = [], [], []
    positions = Counter[str]()
    for source, rows in model_pass.cut(shard_rows):
        content = digest(rows.select(model_pass.content).rows())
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
        if stored and stored.recipe < model_pass.code_version and source in positions:
            change += ", or an earlier release misread it and the stored vectors need correcting"
        _refuse_unless_allowed(run, model_pass, change)

    record = StageRecord(
        folders=list(model_pass.folders),
        layers=list(model_pass.layers),
        model=model.record,
        depends=depends,
        recipe=model_pass.code_version,
        shard_rows=shard_rows,
        shards=shards,
    )
    if stored:  # a resumed stage keeps the dtype that it began with
        record.dtype, record.device = stored.dtype, stored.device
        record.notices, record.busy_seconds = stored.notices, stored.busy_seconds
    return Plan(record=record, missing=missing, unnamed=unnamed)


def _shard_rows(run: Run, model_pass: ModelPass, stored: StageRecord | None) -> int:
    if stored:
        return stored.shard_rows
    if run.settings.cluster.shard_rows == "auto":
        return model_pass.usual_rows()
    return run.settings.cluster.shard_rows


def _what_changed(
    stored: StageRecord, model: PinnedModel, model_pass: ModelPass, depends: Mapping[str, Any]
) -> str | None:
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
    for key in {**depends, **stored.depends}:
        if stored.depends.get(key) != depends.get(key) and key not in model_pass.may_differ:
            return f"{key} was {stored.depends.get(key)}, not {depends.get(key)}"
    generates = "prompts.new_tokens" in stored.depends
    if corrected := change_in_half_precision(stored.model, stored.dtype, generates):
        return corrected
    if stored.recipe < model_pass.code_version:
        return model_pass.change_since(stored.recipe)
    return None


def _refuse_unless_allowed(run: Run, model_pass: ModelPass, change: str) -> None:
    if not (run.settings.overwrite or model_pass.replaceable):
        raise InputError(
            f"{run.settings.output} was made from something else: {change}. Choose another output, or add "
            "overwrite=true to replace what differs."
        )
