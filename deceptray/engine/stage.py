"""A model's pass over shards of rows: tokenise the missing shards, and have workers compute and store them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from deceptray.cluster.resources import Pool, WorkSize
from deceptray.engine.models import PinnedModel
from deceptray.engine.passes import ModelPass, Tokenised
from deceptray.engine.planning import Plan, plan_stage
from deceptray.engine.progress import track
from deceptray.engine.run import Run
from deceptray.engine.worker import ModelToLoad, ShardWorker
from deceptray.errors import Overflow, RunError, some
from deceptray.storage.record import Shard, digest
from deceptray.storage.shards import shard_name, whole_shards
from deceptray.storage.spool import Spool

TOKENS_PER_ANSWER = 32  # a row's answer and lens readings cost about as much as this many tokens of its prompt


@dataclass(frozen=True)
class Workload:
    """What a dry run says about one stage."""

    stage: str
    rows: int
    tokens: int
    shards: int
    shards_to_do: int
    output_bytes: int
    model_bytes: int


class Stage:
    """A `ModelPass` in one run.

    Building a Stage plans the shards, finds those that are stored, and tokenises the others, which can still refuse
    the input. Only `complete` writes anything.

    `also_computes` is a stage over the same rows whose tables this pass can give too. Where both lack a shard, one pass
    of the model stores both, and that stage's own `complete` is left with the rest.
    """

    def __init__(
        self, run: Run, model: PinnedModel, model_pass: ModelPass, also_computes: "Stage | None" = None
    ) -> None:
        self._run = run
        self._other = also_computes
        self.model = model
        self._pass = model_pass
        self.plan = plan_stage(run, model, model_pass)
        self.record = self.plan.record
        self._tokenised = Spool()  # by shard digest
        if model.record.adapter:
            run.notice(f"The adapter {model.record.adapter.name} is applied to {model.record.name}.")
        elif model.record.is_folder and model.settings is run.settings.model:
            run.notice_without_effect("model.revision", because="model.name is a folder")
        if self.plan.missing:
            self._tokenise(self.plan.missing)

    def _tokenise(self, shards: list[Shard]) -> None:
        """Turn each of these shards' rows into what its worker needs, park that on disk, and note its size."""
        self._run.start_ahead()
        self.model.record_tokenizer()
        if unused := self.model.unused_template_options():
            self._run.notice(f"model.template_options: the chat template does not use {some(unused)}.")
        wanted = {shard.digest for shard in shards}
        for shard, (_, rows) in zip(self.record.shards, self._pass.cut(self.record.shard_rows), strict=True):
            if shard.digest in wanted:
                tokenised = self._pass.tokenise(rows)
                self._require_embedded(tokenised, rows)
                shard.rows, shard.tokens, shard.too_long = tokenised.rows, tokenised.tokens, tokenised.too_long or None
                self._tokenised.put(shard.digest, tokenised)

    def _require_embedded(self, tokenised: Tokenised, rows: pl.DataFrame) -> None:
        highest = max(tokenised.texts, key=lambda text: text.tokens.max(initial=0), default=None)
        if highest is None:
            return
        where = f"The row with the id {highest.id}"
        if {"id", "file", "row"} <= set(rows.columns) and len(found := rows.filter(id=highest.id)) == 1:
            where = f"{found['file'].item()}, row {found['row'].item()}"
        self.model.require_embedded(highest.tokens, where)

    @property
    def _depth(self) -> int:
        """How many of the model's blocks are loaded."""
        return self.model.record.blocks if self.model.with_head else max(self._pass.layers)

    def estimate(self) -> Workload:
        """The size of the work, once it is tokenised."""
        shards = self.record.shards
        return Workload(
            stage=self._pass.name,
            rows=_rows(shards),
            tokens=_tokens(shards),
            shards=len(shards),
            shards_to_do=len(self.plan.missing),
            output_bytes=_rows(shards) * self._pass.row_bytes,
            model_bytes=self.model.weight_bytes(self._depth),
        )

    def complete(self) -> None:
        """Store the plan, and compute the missing shards."""
        run = self._run
        if self._other:  # it is listed first, as it would be without this stage
            run.record.stages[self._other._pass.name] = self._other.record
        run.record.stages[self._pass.name] = self.record
        if not self.plan.missing:
            return
        with run.timed(self._pass.name):
            pool = self._choose_device()
            other = self._join_other(pool)
            run.save()
            if wider := self._compute_unless_overflowing(pool):
                self._start_over_in(wider)
                if other:
                    other._start_over_in(wider)
                run.save()
                self._compute(pool)
        run.save()  # which stops here if another run has taken the output, and removed these shards
        self._check_that_all_arrived()
        if other:
            other._note_arrivals()

    def _join_other(self, pool: Pool) -> "Stage | None":
        """The other stage, with its new shards named, if this pass is going to compute some. Else it is forgotten."""
        other, own = self._other, {shard.digest for shard in self.plan.missing}
        lacks_the_same = other and any(shard.digest in own for shard in other.plan.missing)
        if other and lacks_the_same and (other.record.dtype or other.model.dtype_on(pool.device)) == self.record.dtype:
            other._settle_on(pool)
        else:
            self._other = None
        return self._other

    def _note_arrivals(self) -> None:
        """Take the shards that another stage's pass has stored off the plan."""
        whole = whole_shards(self._run.store, self.record)
        for shard in self.plan.missing:
            shard.bytes = whole.get(shard.name)
        self.plan = replace(self.plan, missing=[shard for shard in self.plan.missing if shard.bytes is None])

    def _compute_unless_overflowing(self, pool: Pool) -> str | None:
        """Gives a wider dtype to try if the model overflows one that the user did not choose."""
        try:
            self._compute(pool)
        except Overflow as overflow:
            if not self.model.is_free_to_widen(self.record.dtype):
                raise
            return overflow.wider
        return None

    def _start_over_in(self, dtype: str) -> None:
        """Plan every shard anew, since one stage never mixes dtypes."""
        record = self.record
        self._tokenise([shard for shard in record.shards if shard.bytes is not None])  # those that were stored
        record.dtype, record.notices = dtype, [f"The model overflows float16, so it runs in {dtype}."]
        self._run.notice(record.notices[0])
        positions = Counter[str]()
        unnamed = []
        for shard in record.shards:
            unnamed.append((positions[shard.source], shard))
            positions[shard.source] += 1
            shard.bytes = None
        self.plan = Plan(record, missing=record.shards, unnamed=unnamed)
        self._name_new_shards()

    def _choose_device(self) -> Pool:
        self._run.require_shared_output()
        pool = self._run.executor.pool(self.model.settings.device, self._size_of_missing())
        if pool.device == "cpu":
            self._run.notice_without_effect("cluster.gpus_per_actor", because="the model runs on the CPU")
        self._settle_on(pool)
        return pool

    def _settle_on(self, pool: Pool) -> None:
        """The device decides the dtype, which is the last thing that a new shard's name depends on."""
        record = self.record
        record.device = pool.device
        record.dtype = record.dtype or self.model.dtype_on(pool.device)
        self._name_new_shards()

    def _size_of_missing(self) -> WorkSize:
        rows, tokens = _rows(self.plan.missing), _tokens(self.plan.missing)
        if self.model.with_head:
            tokens += TOKENS_PER_ANSWER * rows
        return WorkSize(flop=tokens * self.model.flop_per_token(self._depth), rows=rows)

    def _name_new_shards(self) -> None:
        record = self.record
        made_with = digest(record.model.weights, record.model.runner, record.dtype, record.depends, record.recipe)
        for position, shard in self.plan.unnamed:
            shard.name = shard_name(shard, position, made_with)

    def _compute(self, pool: Pool) -> None:
        run, record, missing = self._run, self.record, self.plan.missing
        actors = min(pool.actors_now, len(missing))
        to_load = ModelToLoad(
            spec=self.model.spec,
            dtype=str(record.dtype),
            with_head=self.model.with_head,
            depth=self._depth,
            lens_bytes=self._pass.lens_bytes,
            expected_rows=_rows(missing) // actors,
            expected_tokens=_tokens(missing) // actors,
        )
        load = self._pass.load or to_load.load
        make_worker = partial(ShardWorker, load, self._pass.compute, run.shard_store, record.folders)
        rows_by_name = {shard.name: shard.rows for shard in missing}
        receipts = run.executor.map_shards(make_worker, self._payloads(), pool)
        with track(self._pass.title, _rows(missing), self._pass.unit) as advance, closing(receipts):
            for name, receipt in receipts:
                advance(rows_by_name[name])
                record.busy_seconds = round((record.busy_seconds or 0) + receipt.seconds, 3)
                for notice in receipt.notices:
                    run.notice(notice)
                    if notice not in record.notices:
                        record.notices.append(notice)

    def _payloads(self) -> Iterator[tuple[str, Tokenised]]:
        """Each missing shard's name, and what its worker gets."""
        other_names = {shard.digest: shard.name for shard in self._other.plan.missing} if self._other else {}
        for shard in self.plan.missing:
            tokenised = self._tokenised.get(shard.digest)
            if self._other and shard.digest in other_names:
                other_shards = dict.fromkeys(self._other.record.folders, other_names[shard.digest])
                tokenised = replace(tokenised, other_shards=other_shards)
            yield shard.name, tokenised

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
