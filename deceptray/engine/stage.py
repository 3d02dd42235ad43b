"""A model's pass over shards of rows: planned once, checked against what is stored, and resumed."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from deceptray.engine.models import PinnedModel
from deceptray.engine.run import Run
from deceptray.errors import InputError, RunError, some
from deceptray.progress import track
from deceptray.spool import Spool
from deceptray.storage.record import Record, digest, missing_shards, shard_file

Cutter = Callable[[int], Iterator[tuple[str, pl.DataFrame]]]


@dataclass(frozen=True)
class Work:
    """What a stage computes, apart from its rows."""

    name: str
    title: str
    unit: str
    folders: Sequence[str]
    layers: Sequence[int]
    depends: dict[str, Any]  # by setting name
    content: Sequence[str]  # the columns that decide a shard's values
    usual_rows: Callable[[], int]  # asked only if neither the settings nor the stored shards say
    row_bytes: int
    may_differ: Collection[str] = ()  # settings whose stored value makes no difference to the stored shards
    replaceable: bool = False  # a change recomputes it without asking
    recipe: int = 1  # the version of the code that turns rows and settings into values
    change_since: Callable[[int], str | None] = lambda recipe: None  # how an earlier recipe's shards differ, if they do


class Stage:
    def __init__(self, run: Run, model: PinnedModel, work: Work, cut: Cutter) -> None:
        self.run, self.model, self.work = run, model, work
        self._payloads = Spool()
        depends = work.depends | {"model.fix_mistral_regex": model.spec.fix_mistral_regex}
        if model.spec.template_options:
            depends["model.template_options"] = model.spec.template_options
        stored = run.record["stages"].get(work.name)
        if stored and len(missing := missing_shards(run.store, stored)) == len(stored["shards"]):
            stored = None  # nothing there to be mixed with
        if stored and (change := self._change(stored, depends)):
            self._stop_unless_allowed(change)
            stored = None

        rows = run.settings.cluster.shard_rows
        if stored:
            rows = stored["shard_rows"]
        elif rows == "auto":
            rows = work.usual_rows()
        self._cut = partial(cut, rows)
        known = {shard["digest"]: shard for shard in stored["shards"]} if stored else {}
        shards, counts = [], Counter[str]()
        for source, frame in self._cut():
            content = digest(frame.select(work.content).rows())
            stem = f"{digest(source)[:6]}-{counts[source]:06d}-{content}"
            shards.append(
                known.pop(content, {"name": stem, "digest": content, "rows": len(frame)}) | {"source": source}
            )
            counts[source] += 1
        if known:
            source = next(iter(known.values()))["source"]
            self._stop_unless_allowed(f"{source} has changed" if source in counts else f"{source} is gone")

        unfinished = {shard["name"] for shard in missing} if stored else set()
        self.missing = [shard for shard in shards if "tokens" not in shard or shard["name"] in unfinished]
        self.is_replanned = not stored or bool(known) or len(shards) != len(stored["shards"])
        self.record: Record = (stored or {"dtype": None, "notices": []}) | {
            "folders": list(work.folders),
            "layers": list(work.layers),
            "model": model.record,
            "depends": depends,
            "recipe": work.recipe,
            "shard_rows": rows,
            "shards": shards,
        }

    def _change(self, stored: Record, depends: dict[str, Any]) -> str | None:
        old, new = stored["model"], self.model.record
        if old["revision"] != new["revision"]:
            if old["name"] != new["name"]:
                return f"model.name was {old['name']}"
            pinning = "" if "stamp" in old else f" (model.revision={old['revision']} gives the earlier one)"
            return f"the model behind model.name={old['name']} has changed{pinning}"
        if self.model.settings.dtype not in ("auto", stored["dtype"]):
            return f"model.dtype was {stored['dtype']}"
        for key in depends | stored["depends"]:
            before, now = stored["depends"].get(key), depends.get(key)
            if before != now and key not in self.work.may_differ:
                return f"{key} was {before}, not {now}"
        if stored.get("recipe", 1) < self.work.recipe:
            return self.work.change_since(stored.get("recipe", 1))
        return None

    def _stop_unless_allowed(self, change: str) -> None:
        if not (self.run.settings.overwrite or self.work.replaceable):
            raise InputError(
                f"{self.run.settings.output} was made from something else: {change}. Choose another output, or add "
                "overwrite=true to replace what differs."
            )

    def prepare(self, encode: Callable[[pl.DataFrame, Record], Record]) -> None:
        """Tokenise the missing shards. `encode` gives a payload with `tokens`, and may add to the shard's record."""
        if not self.missing:
            return
        if unused := self.model.unused_template_options():
            self.run.notice(f"model.template_options: the chat template does not use {some(unused)}.")
        wanted = {id(shard) for shard in self.missing}
        for shard, (_, frame) in zip(self.record["shards"], self._cut(), strict=True):
            if id(shard) in wanted:
                payload = encode(frame, shard)
                shard |= {"rows": len(payload["tokens"]), "tokens": sum(map(len, payload["tokens"]))}
                self._payloads.put(shard["digest"], payload)

    def estimate(self) -> Record:
        shards = self.record["shards"]
        depth = self.model.record["blocks"] if self.model.with_head else max(self.work.layers)
        rows = sum(shard["rows"] for shard in shards)
        return {
            "stage": self.work.name,
            "rows": rows,
            "tokens": sum(shard["tokens"] for shard in shards),
            "shards": len(shards),
            "shards_to_do": len(self.missing),
            "output_bytes": rows * self.work.row_bytes,
            "model_bytes": self.model.weight_bytes(depth),
        }

    def complete(self, make_worker: Callable[..., Any]) -> None:
        """`make_worker(job, pool)` runs in each actor, and gives a `ShardWorker`."""
        run, record = self.run, self.record
        if not self.missing and not self.is_replanned:
            run.record["stages"][self.work.name] = record
            return self._prune(record)
        with run.timed(self.work.name):
            if self.missing:
                run.require_shared_output()
                pool = run.cluster.pool(self.model.settings.device)
                record["dtype"] = record["dtype"] or self.model.dtype_on(pool.device)
                record["device"] = pool.device
                # A name holds all that its values depend on, so that no other run's shard can pass for it.
                maker = digest(self.model.record["revision"], record["dtype"], record["depends"], record["recipe"])[:8]
                for shard in self.missing:
                    shard["name"] += "" if shard["name"].count("-") == 3 else f"-{maker}"
            run.record["stages"][self.work.name] = record
            if self.is_replanned or run.is_described_anew:
                run.drop_analysis()
            else:
                run.save()
            self._prune(record)
            if self.missing:
                self._compute(make_worker, pool)
        if other := run.stored_by_another():
            self._prune(other["stages"].get(self.work.name, {"shards": []}))
        elif lost := missing_shards(run.store, record):
            raise RunError(
                f"{len(lost)} shards that the workers wrote are not in {run.store.url}. Check that every node reaches "
                "the same output and that nothing else writes there, then run the same command again."
            )
        run.save()
        self._prune(record)

    def _compute(self, make_worker: Callable[..., Any], pool: Any) -> None:
        run, record = self.run, self.record
        share = 1 / min(pool.actors_most, len(self.missing))
        job = {
            "spec": self.model.spec,
            "store": run.store,
            "expected_tokens": int(share * sum(shard["tokens"] for shard in self.missing)),
            "expected_rows": int(share * sum(shard["rows"] for shard in self.missing)),
        } | {key: record[key] for key in ("dtype", "layers", "folders")}
        payloads = ((shard["name"], self._payloads.get(shard["digest"])) for shard in self.missing)
        rows = {shard["name"]: shard["rows"] for shard in self.missing}
        receipts = run.cluster.map_shards(partial(make_worker, job), payloads, pool)
        with track(self.work.title, sum(rows.values()), self.work.unit) as advance, closing(receipts):
            for name, receipt in receipts:
                advance(rows[name])
                record["busy_seconds"] = round(record.get("busy_seconds", 0) + receipt["seconds"], 3)
                for notice in receipt["notices"]:
                    run.notice(notice)
                    record["notices"] = list(dict.fromkeys([*record["notices"], notice]))

    def _prune(self, record: Record) -> None:
        for folder in self.work.folders:
            self.run.store.prune(folder, {shard_file(folder, shard) for shard in record["shards"]})
