"""`deceptray extract`: pool every text, and store the vectors beside the rows."""

from deceptray.corpora.statements import Statements
from deceptray.engine.extraction import STAGE, plan_activations, with_vectors
from deceptray.engine.run import Run
from deceptray.reporting import Report, Section
from deceptray.storage.results import Result

ONLY_FOR_LABELS = ("corpus.lie", "corpus.truth", "corpus.speaker_case")


def run_extract(run: Run) -> None:
    """On the output of a finished ladder this leaves the results alone, unless the shards have to change."""
    corpus = run.read(Statements(run.settings.corpus, labelled=False, span=run.settings.extract.span))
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
