"""`deceptray tune-lens`: train a tuned lens on one actor."""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import polars as pl
from pydantic import BaseModel

from deceptray.cluster.resources import Pool, WorkSize
from deceptray.config import Settings
from deceptray.corpora.corpus import Corpus
from deceptray.corpora.statements import read_statements
from deceptray.engine.corrected_shards import change_in_half_precision
from deceptray.engine.models import PinnedModel
from deceptray.engine.progress import track
from deceptray.engine.run import Run
from deceptray.errors import InputError, Overflow, say
from deceptray.reporting import Report, Section, Table, decimal
from deceptray.storage.places import write_waiting
from deceptray.storage.record import ModelRecord, TuningRecord, digest
from deceptray.storage.results import Result
from deceptray.studies.tuning.texts import TuningTexts, split_corpus
from deceptray.studies.tuning.trainer import Trained, Trainer, TrainingJob

WITHOUT_EFFECT = ("corpus.lie", "corpus.truth", "corpus.speaker_case", "model.template_options")
LAYERS_SHOWN = 12
_CHECKPOINT = re.compile(r"checkpoints/[0-9a-f]{16}\.pt")


class TuningSummary(BaseModel):
    """What run.json says of a finished lens."""

    tokens: int
    held_out_tokens: int


def run_tuning(run: Run) -> TuningSummary:
    """Train, or go on training, unless the output already holds this lens."""
    settings = run.settings
    corpus = run.read(read_statements(settings.corpus, labelled=False))
    run.notice_without_effect(*WITHOUT_EFFECT, because="`deceptray tune-lens` reads only the texts")
    stored = run.record.tuning
    model = PinnedModel(settings.model, stored.model if stored else None, with_head=True)
    depends = _what_it_depends_on(settings, model, corpus, stored)
    if stored and (change := _what_changed(stored, depends)):
        _refuse_to_replace(run, change)
        stored = None
    # A lens is costly, so like a shard it outlives changes to the code, and to settings that do not decide it.
    finished = None if run.dry_run else run.stored_results()
    if finished and finished.about.tuning and not _what_changed(finished.about.tuning, depends):
        run.end_with(finished)

    texts = split_corpus(run, corpus, model)
    run.end_if_dry(_estimate(corpus, model, texts))

    run.require_shared_output()
    pool = run.executor.pool(settings.model.device, _size(model, texts))
    dtype = stored.dtype if stored else model.dtype_on(pool.device)
    model.record_tokenizer()
    train_in = partial(_train_in, run, model, texts, pool, depends)
    trained: Trained | None
    try:
        trained = train_in(dtype, may_resume=stored is not None)
    except Overflow as overflow:
        if not model.is_free_to_widen(dtype):
            raise
        run.notice(f"The model overflows float16, so it runs in {overflow.wider}.")
        dtype, trained = overflow.wider, None
    trained = trained or train_in(dtype, may_resume=False)  # outside the handler, which holds the first model

    run.include(trained.params)
    run.include(write_waiting(run.store, "config.json", _lens_config(model.record)))
    held_out_kl = {"layer": range(len(trained.logit_kl)), "logit_lens": trained.logit_kl}
    run.write("held_out_kl", pl.DataFrame(held_out_kl | {"tuned_lens": trained.tuned_kl}))
    return TuningSummary(tokens=texts.tokens, held_out_tokens=texts.held_out_tokens)


def _train_in(
    run: Run, model: PinnedModel, texts: TuningTexts, pool: Pool, depends: dict[str, Any], dtype: str, may_resume: bool
) -> Trained:
    depends = depends | {"model.dtype": dtype}
    checkpoint = f"checkpoints/{digest(depends)}.pt"
    # Each checkpoint can be gigabytes, so those that are of no use go at once.
    stored = [name for name in run.store.sizes("checkpoints") if _CHECKPOINT.fullmatch(name)]
    run.record.tuning = TuningRecord(model=model.record, depends=depends, dtype=dtype, tokens=texts.tokens)
    run.save()
    run.store.remove([name for name in stored if name != checkpoint or not may_resume])
    job = TrainingJob(
        spec=model.spec,
        dtype=dtype,
        store=run.store,
        checkpoint=checkpoint,
        settings=run.settings.tune,
        texts=texts,
        training_bytes=_training_bytes(model.record),
    )
    with run.timed("tuning"), run.executor.actor(partial(Trainer, job), pool) as trainer:
        return _train(run, trainer, steps=len(texts.batches))


def _what_it_depends_on(
    settings: Settings, model: PinnedModel, corpus: Corpus, stored: TuningRecord | None
) -> dict[str, Any]:
    depends = {f"tune.{key}": value for key, value in settings.tune if key != "checkpoint_steps"}
    return depends | {
        "model.name": model.record.weights,
        "model.dtype": stored.dtype if stored and settings.model.dtype == "auto" else settings.model.dtype,
        "model.fix_mistral_regex": model.spec.fix_mistral_regex,
        "corpus": digest([digest(batch["text_hash"].to_list()) for batch in corpus.batches()]),
    }


def _what_changed(stored: TuningRecord, depends: dict[str, Any]) -> str | None:
    changed = [key for key in depends if stored.depends.get(key) != depends[key]]
    if changed:
        return f"{changed[0]} has changed"
    return change_in_half_precision(stored.model, stored.dtype, generates=False)


def _refuse_to_replace(run: Run, change: str) -> None:
    has_work = run.stored_results() is not None or bool(run.store.sizes("checkpoints"))
    if has_work and not run.settings.overwrite:
        raise InputError(
            f"{run.settings.output} was made from something else: {change}. Choose another "
            "output, or add overwrite=true to train anew."
        )


def _estimate(corpus: Corpus, model: PinnedModel, texts: TuningTexts) -> pl.DataFrame:
    shape = model.record
    return pl.DataFrame(
        {
            "stage": "tuning",
            "rows": corpus.count,
            "tokens": texts.tokens,
            "steps": len(texts.batches),
            "output_bytes": 4 * shape.blocks * shape.width**2,  # a square float32 matrix for each layer
            "model_bytes": model.weight_bytes(shape.blocks),
            "training_bytes": _training_bytes(shape),
        }
    )


def _size(model: PinnedModel, texts: TuningTexts) -> WorkSize:
    """Each token goes through the model, and at every layer through a translator and the head, forth and back."""
    shape = model.record
    lens_weights = shape.blocks * shape.width * (shape.width + shape.vocabulary)
    return WorkSize(flop=texts.tokens * (model.flop_per_token(shape.blocks) + 4 * lens_weights), rows=0)


def _training_bytes(model: ModelRecord) -> int:
    """Square float32 matrices: each layer's translator, gradient and two moments, and two for Adam's own step."""
    return 4 * (4 * model.blocks + 2) * model.width**2


def _train(run: Run, trainer: Callable[..., Any], steps: int) -> Trained:
    done = trainer("train", 0)
    if done:
        say(f"Resuming after step {done:,}.")
    with track("Training", steps - done, "steps") as advance:
        for step in range(done + 1, steps + 1):
            trainer("train", step)
            advance(1)
    say("Measuring the held-out KL.")
    run.save()  # which stops here if another run has taken the output
    trained: Trained = trainer("finish")
    return trained


def _lens_config(model: ModelRecord) -> bytes:
    """config.json, as the tuned-lens package reads it."""
    config = {
        "base_model_name_or_path": model.name,
        "base_model_revision": model.weights,
        "d_model": model.width,
        "num_hidden_layers": model.blocks,
        "bias": True,
        "lens_type": "linear_tuned_lens",
    }
    return json.dumps(config, indent=1).encode()


def report(result: Result) -> Report:
    """The held-out KL at some layers. The last layer has no translator, and is left out."""
    kl = result["held_out_kl"].head(-1)
    shown = kl.gather_every(len(kl) // LAYERS_SHOWN + 1)
    cells = [
        {"Layer": layer, "Logit lens KL": decimal(logit, places=3), "Tuned lens KL": decimal(tuned, places=3)}
        for layer, logit, tuned in shown.iter_rows()
    ]
    better = len(kl.filter(pl.col("tuned_lens") < pl.col("logit_lens")))
    finding = f"Held-out KL in nats; lower at {better} of {len(kl)} layers. Use it with lens.path={result.output}"
    return Report("A tuned lens", Section("Finding", findings=[finding], tables=[Table(cells)]))
