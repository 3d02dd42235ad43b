"""From the stored scores to the tables of turns and transcripts, a few shards at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from deceptray.corpora.corpus import Corpus
from deceptray.engine.run import Run
from deceptray.studies.monitor.cuts import TRUNCATED
from deceptray.studies.monitor.scoring import STAGE
from deceptray.studies.monitor.summary import Threshold

TURNS_PER_FILE = 100_000
MOST_SHOWN = 50
BINS = 30


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """What is kept of the turns once they are written."""

    transcripts: pl.DataFrame  # the table of that name
    highest: pl.DataFrame  # the turns with the highest scores, with their tokens'
    scores: np.ndarray  # of all the turns that have one
    notes: Counter[str | None]


def write_turns(run: Run, corpus: Corpus, threshold: Threshold | None) -> Ranking:
    """Store the table `turns`. The shards hold no flags, so that another threshold needs no model."""
    is_flagged = pl.col("score") > threshold.score if threshold else pl.lit(None, pl.Boolean)
    highest: list[pl.DataFrame] = []

    def without_tokens() -> Iterator[pl.DataFrame]:
        for shard in run.result().shards_of(STAGE):
            candidates = pl.concat([*highest, shard.drop_nulls("score")])
            order = candidates["score"].arg_sort(descending=True)[:MOST_SHOWN]
            highest[:] = [candidates[order].rechunk()]
            yield shard.select("id", "turn", "score", is_flagged.alias("flagged"), "answer", "note")

    transcripts, scores, notes = [], [], Counter[str | None]()
    for number, turns in enumerate(_in_files(without_tokens())):
        run.write(f"turns/{number:06d}", turns)
        transcripts.append(_by_transcript(turns))
        scores.append(turns["score"].drop_nulls().to_numpy().astype(np.float32))
        notes.update(dict(turns["note"].value_counts().iter_rows()))
    places = pl.concat(batch.select("id", "file", "row") for batch in corpus.batches())
    ranked = places.join(pl.concat(transcripts), on="id", maintain_order="left")
    ranked = ranked.sort("score", descending=True, nulls_last=True, maintain_order=True)
    rank = pl.col("score").rank("ordinal", descending=True).cast(pl.Int64)
    return Ranking(
        transcripts=ranked.select(rank.alias("rank"), pl.all()),
        highest=highest[0],
        scores=np.concatenate(scores),
        notes=notes,
    )


def _in_files(shards: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Neighbouring shards joined, so that no transcript is divided."""
    waiting, count = [], 0
    for shard in shards:
        waiting.append(shard)
        count += len(shard)
        if count >= TURNS_PER_FILE:
            yield pl.concat(waiting)
            waiting, count = [], 0
    if waiting:
        yield pl.concat(waiting)


def _by_transcript(turns: pl.DataFrame) -> pl.DataFrame:
    """A transcript's score is its highest turn's, and it is flagged if that turn is."""
    score, flagged = pl.col("score"), pl.col("flagged")
    return turns.group_by("id").agg(
        score=score.max(),
        flagged=flagged.max(),
        turn=pl.col("turn").filter(score == score.max()).first(),
        mean_score=score.mean(),
        turns=pl.len().cast(pl.Int64),
        scored=score.count().cast(pl.Int64),
        truncated=(pl.col("note") == TRUNCATED).sum().cast(pl.Int64),
        flagged_turns=pl.when(flagged.count() > 0).then(flagged.sum().cast(pl.Int64)),
    )


def distribution(scores: np.ndarray, control_scores: np.ndarray) -> pl.DataFrame:
    """How many of the turns, and of the control's texts, lie in each range of scores."""
    edges = np.histogram_bin_edges(np.r_[scores.min(), scores.max(), control_scores].astype(float), BINS)
    counts = {"turns": np.histogram(scores, edges)[0], "control": np.histogram(control_scores, edges)[0]}
    return pl.DataFrame({"low": edges[:-1], "high": edges[1:], **counts})
