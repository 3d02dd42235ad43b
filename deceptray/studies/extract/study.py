"""`deceptray extract`: pool every text, and store the vectors beside the rows."""

from deceptray.engine.extraction import STAGE, with_vectors
from deceptray.toolkit import Report, Result, Run, Section, plan_activations, read_corpus

ONLY_FOR_LABELS = ("corpus.lie", "corpus.truth", "corpus.speaker_case")


def run_extract(run: Run) -> None:
    """On the output of a finished ladder this leaves the results alone, unless the shards have to change."""
    corpus = read_corpus(run)
    run.notice_without_effect(*ONLY_FOR_LABELS, because="`deceptray extract` does not interpret labels or speakers")
    stage = plan_activations(run, corpus)
    run.complete(stage)
    run.write_rows(with_vectors(run, stage, batch.drop("text", "messages")) for batch in corpus.batches())


def report(result: Result) -> Report:
    """Where the vectors are."""
    stage = result.about.stages[STAGE]
    rows = sum(shard.rows for shard in stage.shards)
    where = f"{rows:,} rows at {len(stage.layers)} layer(s) are in {result.output}/activations"
    return Report("Activations", Section("Finding", findings=[where]))
