"""The model's pass, which scores each token of each assistant turn. It stores numbers only, and no token.

A probe is linear, so the score of a turn's mean vector is the mean of its tokens' scores.
"""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
import pyarrow as pa

from deceptray.corpora.corpus import Corpus
from deceptray.corpora.problems import LeftOut
from deceptray.engine.extraction import CONVERSATIONS_VERSION, token_limit
from deceptray.engine.models import PinnedModel
from deceptray.engine.passes import SHARD_ROWS, ModelPass, Tables, Tokenised
from deceptray.engine.run import Run
from deceptray.engine.stage import Stage
from deceptray.errors import InputError
from deceptray.reporting.wording import counted, listed
from deceptray.storage.record import digest
from deceptray.storage.results import Result
from deceptray.storage.stored_probes import StoredProbe
from deceptray.studies.monitor import cuts
from deceptray.studies.monitor.source import require_probes_own_vectors

if TYPE_CHECKING:
    from deceptray.model.model import Model
    from deceptray.model.tokens import Encoded

STAGE = "token_scores"
ROW_BYTES = 400  # a float32 for each token of a usual turn
SHARD_CHARACTERS = 500_000
STORED = {"id": pa.string(), "turn": pa.int32(), "answer": pa.int32(), "note": pa.string()}
REASONS = {
    cuts.NOTHING_TO_POOL: "with nothing to pool",
    cuts.TOO_LONG: "past the limit on tokens",
    cuts.NOT_RENDERED: "that the chat template cannot show",
}
Notes = Mapping[str | None, int]  # how many turns have each note, or none


def plan_scoring(run: Run, corpus: Corpus, source: Result, stored: StoredProbe) -> Stage:
    """Everything short of loading the model. A shard holds whole transcripts, and stores a row for each turn."""
    settings, earlier = run.settings.extract, run.record.stages.get(STAGE)
    known = earlier or source.about.stages["activations"]
    model = PinnedModel(run.settings.model, known.model, with_head=False)
    require_probes_own_vectors(run, model, source, stored)
    layer, weights, intercept = stored.origin.layer, stored.probe.coef_[0], float(stored.probe.intercept_[0])
    had_long_turns = earlier is not None and any(shard.too_long for shard in earlier.shards)
    notes: Counter[str | None] = Counter()
    scoring = ModelPass(
        name=STAGE,
        title="Scoring",
        unit="turns",
        folders=[STAGE],
        layers=[layer],
        row_bytes=ROW_BYTES,
        cut=corpus.shards,
        usual_rows=partial(_transcripts_per_shard, corpus),
        tokenise=partial(_tokenise, run, model, notes),
        compute=partial(_score, layer, weights, intercept, settings.pooling == "mean"),
        content=["id", "messages"],
        depends={
            **{f"extract.{key}": value for key, value in settings if key != "layers"},
            "probe": digest(layer, weights.tolist(), intercept),
        },
        may_differ=[] if had_long_turns else ["extract.too_long"],
        code_version=CONVERSATIONS_VERSION,
    )
    stage = Stage(run, model, scoring)
    if settings.too_long == "refuse":
        _refuse_long_turns(stage, token_limit(run, model))
    if len(stage.plan.missing) == len(stage.record.shards):  # and so every turn has just been counted
        say_what_was_not_scored(run, notes)
    return stage


def _transcripts_per_shard(corpus: Corpus) -> int:
    lengths = next(corpus.batches())["messages"].str.len_chars().to_numpy()
    return int(np.clip(SHARD_CHARACTERS // lengths.mean(), 1, SHARD_ROWS))


def _tokenise(run: Run, model: PinnedModel, notes: Counter[str | None], rows: pl.DataFrame) -> Tokenised:
    """Beside what is stored, a turn has the number of the `text` that holds it, and its `places` in that text."""
    run_long, texts = [], list["Encoded"]()
    columns: dict[str, list[Any]] = {name: [] for name in (*STORED, "text", "places")}
    for row in rows.iter_rows(named=True):
        turns = [(cut, *cuts.tokenise_cut(run, model, row, cut)) for cut in cuts.cuts_of(row)]
        passes, holders = cuts.fewest_passes(model, [text for _, text, _ in turns if text])
        numbers = (len(texts) + holder for holder in holders)
        for cut, text, note in turns:
            where = (next(numbers), text.places()) if text else (None, None)
            for column, value in zip(columns.values(), (row["id"], cut.turn, cut.answer, note, *where), strict=True):
                column.append(value)
        texts += passes
        if any(note in (cuts.TOO_LONG, cuts.TRUNCATED) for _, _, note in turns):
            run_long.append((row["id"], row["row"]))
    notes.update(columns["note"])
    return Tokenised(texts, columns, run_long)


def _score(
    layer: int, weights: np.ndarray, intercept: float, is_mean: bool, model: "Model", shard: Tokenised
) -> Tables:
    """Each turn's score, and those of its tokens. Under any pooling but the mean, the last token's is the turn's."""
    along = model.token_scores(shard.texts, layer, weights)
    of_turns: list[float | None] = []
    of_tokens: list[np.ndarray | None] = []
    for number, places in zip(shard.columns["text"], shard.columns["places"], strict=True):
        if number is None:
            of_turns.append(None)
            of_tokens.append(None)
            continue
        scores = along[number][np.searchsorted(shard.texts[number].places(), places)].astype(float) + intercept
        of_turns.append(scores.mean() if is_mean else scores[-1])
        of_tokens.append(scores.astype(np.float32))
    table = {name: pa.array(shard.columns[name], kind) for name, kind in STORED.items()}
    table |= {"score": pa.array(of_turns, pa.float64()), "scores": pa.array(of_tokens, pa.list_(pa.float32()))}
    return {STAGE: pa.table(table)}


def _refuse_long_turns(stage: Stage, limit: int) -> None:
    reason, long = f"the transcript is longer than {limit:,} tokens", LeftOut()
    long.add(reason, [(shard.source, row) for shard in stage.record.shards for _, row in shard.too_long or []])
    long.refuse(
        [reason],
        "Set extract.too_long=truncate to score its later turns without its earliest tokens, or skip to score only "
        "the turns that fit.",
    )


def about_notes(notes: Notes) -> list[str]:
    """A sentence for the turns that have no score, and one for those that were truncated, if there are any."""
    sentences = []
    if unscored := [f"{notes[note]:,} {reason}" for note, reason in REASONS.items() if notes.get(note)]:
        sentences.append(
            f"Of {counted(sum(notes.values()), 'assistant turn')}, these have no score: {listed(unscored)}."
        )
    if truncated := notes.get(cuts.TRUNCATED):
        sentences.append(f"To fit the limit on tokens, {counted(truncated, 'turn')} had to be truncated.")
    return sentences


def say_what_was_not_scored(run: Run, notes: Notes) -> None:
    """If that is every turn, the run stops."""
    if not notes.get(None) and not notes.get(cuts.TRUNCATED):
        span = run.settings.extract.span
        raise InputError(f"No turn can be scored by this probe, whose span is `{span}`. {about_notes(notes)[0]}")
    for sentence in about_notes(notes):
        run.notice(sentence)
