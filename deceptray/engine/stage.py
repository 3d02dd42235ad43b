"""A model's pass over shards of rows: tokenise the missing shards, and have workers compute and store them."""

from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import polars as pl

from deceptray.cluster.resources import Pool
from deceptray.engine.models import PinnedModel
from deceptray.engine.planning import Work, plan_stage
from deceptray.engine.progress import track
from deceptray.engine.run import Run
from deceptray.engine.worker import Job, Payload, ShardWorker
from deceptray.errors import RunError, some
from deceptray.storage.record import Shard, digest
from deceptray.storage.shards import shard_name, whole_shards
from deceptray.storage.spool import Spool


@dataclass(frozen=True)
class Estimate:
    """What a dry run says about one stage."""

    stage: str
    rows: int
    tokens: int
    shards: int
    shards_to_do: int
    output_bytes: int
    model_bytes: int


class Stage:
    """One pass of a model, in three steps.

    1. Building a Stage plans its shards and finds those that are stored.
    2. `tokenise` prepares the missing ones. It can still refuse the input.
    3. `complete` has them computed. Only this step writes anything.
    """

    def __init__(self, run: Run, model: PinnedModel, work: Work) -> None:
        self._run = run
        self.model = model
        self.work = work
        self.plan = plan_stage(run, model, work)
        self.record = self.plan.record
        self._payloads = Spool()  # by shard digest
        if model.record.adapter and model.record.adapter.name == model.record.name:
            run.notice(
                f"{model.record.name} holds a model and an adapter, which is merged into it. If those weights have "
                "been merged already, that applies it twice: move adapter_config.json out of the folder."
            )
        elif model.record.adapter:
            run.notice(f"The adapter {model.record.adapter.name} is merged into {model.record.name}.")
        elif model.record.is_folder and model.settings is run.settings.model:
            run.notice_without_effect("model.revision", because="model.name is a folder")

    def tokenise(
        self, encode: Callable[[pl.DataFrame], Payload], make_worker: Callable[[Job, Pool], ShardWorker]
    ) -> None:
        """Turn each missing shard's rows into what its worker needs, park that on disk, and note its size.

        `make_worker` will run once in each actor.
        """
        self._make_worker = make_worker
        if not self.plan.missing:
            return
        self._run.start_ahead()
        self.model.record_tokenizer()
        if unused := self.model.unused_template_options():
            self._run.notice(f"model.template_options: the chat template does not use {some(unused)}.")
        missing = {shard.digest for shard in self.plan.missing}
        for shard, (_, rows) in zip(self.record.shards, self.work.cut(self.record.shard_rows), strict=True):
            if shard.digest in missing:
                payload = encode(rows)
                shard.rows = len(payload.tokens)
                shard.tokens = sum(len(text) for text in payload.tokens)
                shard.too_long = payload.too_long or None
                self._payloads.put(shard.digest, payload)

    def estimate(self) -> Estimate:
        """The size of the work, once it is tokenised."""
        shards = self.record.shards
        depth = self.model.record.blocks if self.model.with_head else max(self.work.layers)
        return Estimate(
            stage=self.work.name,
            rows=_rows(shards),
            tokens=_tokens(shards),
            shards=len(shards),
            shards_to_do=len(self.plan.missing),
            output_bytes=_rows(shards) * self.work.row_bytes,
            model_bytes=self.model.weight_bytes(depth),
        )

    def complete(self) -> None:
        """Store the plan, and compute the missing shards."""
        run = self._run
        run.record.stages[self.work.name] = self.record
        if not self.plan.missing:
            return
        with run.timed(self.work.name):
            pool = self._choose_device()
            run.save()
            self._compute(self._make_worker, pool)
        run.save()  # which stops here if another run has taken the output, and removed these shards
        self._check_that_all_arrived()

    def _choose_device(self) -> Pool:
        """Settle the device and with it the dtype, which is the last thing that a new shard's name depends on."""
        self._run.require_shared_output()
        pool = self._run.executor.pool(self.model.settings.device)
        if pool.device == "cpu":
            self._run.notice_without_effect("cluster.gpus_per_actor", because="the model runs on the CPU")
        record = self.record
        record.device = pool.device
        record.dtype = record.dtype or self.model.dtype_on(pool.device)
        made_with = digest(record.model.weights, record.dtype, record.depends, record.recipe)
        for position, shard in self.plan.unnamed:
            shard.name = shard_name(shard, position, made_with)
        return pool

    def _compute(self, make_worker: Callable[[Job, Pool], ShardWorker], pool: Pool) -> None:
        run, record, missing = self._run, self.record, self.plan.missing
        actors = min(pool.actors_now, len(missing))
        job = Job(
            spec=self.model.spec,
            dtype=str(record.dtype),
            store=run.shard_store,
            layers=record.layers,
            folders=record.folders,
            expected_rows=_rows(missing) // actors,
            expected_tokens=_tokens(missing) // actors,
        )
        rows_by_name = {shard.name: shard.rows for shard in missing}
        payloads = ((shard.name, self._payloads.get(shard.digest)) for shard in missing)
        receipts = run.executor.map_shards(partial(make_worker, job), payloads, pool)
        with track(self.work.title, _rows(missing), self.work.unit) as advance, closing(receipts):
            for name, receipt in receipts:
                advance(rows_by_name[name])
                record.busy_seconds = round((record.busy_seconds or 0) + receipt.seconds, 3)
                for notice in receipt.notices:
                    run.notice(notice)
                    if notice not in record.notices:
                        record.notices.append(notice)

    def _check_that_all_arrived(self) -> None:
        store, shards = self._run.store, self.record.shards
        whole = whole_shards(store, self.record)
        if len(whole) < len(shards):
            raise RunError(
                f"{len(shards) - len(whole)} shards that the workers wrote are not in {store.url}. Check that every "
                "node reaches the same output and that nothing else writes there, then run the same command again."
            )
        for shard in shards:
            shard.bytes = whole[shard.name]


def _rows(shards: Iterable[Shard]) -> int:
    return sum(shard.rows for shard in shards)


def _tokens(shards: Iterable[Shard]) -> int:
    return sum(shard.tokens or 0 for shard in shards)
