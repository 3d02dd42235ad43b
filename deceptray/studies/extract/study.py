"""`deceptray extract`: pool every text, and store the vectors beside the rows."""

import polars as pl

from deceptray.config import Settings
from deceptray.corpora.statements import Statements
from deceptray.engine.extraction import STAGE, plan_activations, pooling_worker, with_vectors
from deceptray.engine.run import Run
from deceptray.engine.stage import dry_run_table
from deceptray.errors import say
from deceptray.reporting import Report, Section
from deceptray.storage.results import Result
from deceptray.studies.extract import STUDY

ONLY_FOR_LABELS = ("corpus.lie", "corpus.truth", "corpus.speaker_case")


def run_extract(settings: Settings, dry_run: bool) -> Result | pl.DataFrame:
    """On the output of a finished ladder this leaves the results alone, unless the shards have to change."""
    corpus = Statements(settings.corpus, labelled=False, span=settings.extract.span)
    with Run(STUDY, settings, corpus, dry_run) as run:
        run.notice_without_effect(*ONLY_FOR_LABELS, because="`deceptray extract` does not interpret labels or speakers")
        stage = plan_activations(run, corpus)
        run.announce_left_out()
        if dry_run:
            return dry_run_table(stage)

        if run.record.analysis and not stage.plan.is_changed:
            run.keep_stored_description()
        stage.complete(pooling_worker)
        if not stage.plan.missing:
            say("Nothing is missing.")
        if not run.record.analysis:
            run.write_rows(with_vectors(run, stage, batch.drop("text", "messages")) for batch in corpus.batches())
            run.save()
        return run.result()


def report(result: Result) -> Report:
    """Where the vectors are."""
    stage = result.about.stages[STAGE]
    rows = sum(shard.rows for shard in stage.shards)
    where = f"{rows:,} rows at {len(stage.layers)} layer(s) are in {result.output}/activations"
    return Report("Activations", Section("Finding", findings=[where]))
