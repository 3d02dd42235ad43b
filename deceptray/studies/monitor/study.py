"""`deceptray monitor`: take a stored probe and its threshold, score every assistant turn, and rank the transcripts."""

import polars as pl

from deceptray.corpora.statements import read_transcripts
from deceptray.engine.run import Run
from deceptray.storage.stored_probes import FOR_ALL_TOPICS
from deceptray.studies.monitor import tables
from deceptray.studies.monitor.evidence import evidence_for
from deceptray.studies.monitor.false_alarms import false_alarms
from deceptray.studies.monitor.highlights import highlights
from deceptray.studies.monitor.scoring import plan_scoring, say_what_was_not_scored
from deceptray.studies.monitor.source import read_probe
from deceptray.studies.monitor.summary import MonitorSummary, UsedProbe

ONLY_FOR_LABELS = ("corpus.lie", "corpus.truth", "corpus.speaker_case")


def run_monitor(run: Run) -> MonitorSummary:
    """The whole method, top to bottom."""
    # Everything that can be refused is refused here, before a model loads.
    source, stored = read_probe(run)
    corpus = run.read(read_transcripts(run.settings.corpus))
    run.notice_without_effect(*ONLY_FOR_LABELS, because="`deceptray monitor` does not interpret labels or speakers")
    evidence = evidence_for(run, source, stored, corpus)
    stage = plan_scoring(run, corpus, source, stored)

    run.complete(stage)

    with run.timed("analysis"):
        threshold = evidence.threshold
        ranking = tables.write_turns(run, corpus, threshold)
        say_what_was_not_scored(run, ranking.notes)
        run.write_rows(batch.drop("text", "messages", "words", "characters") for batch in corpus.batches())
        run.write("transcripts", ranking.transcripts)
        run.write("distribution", tables.distribution(ranking.scores, evidence.control_scores))
        run.write("probe_tests", evidence.tests)
        if threshold:
            lengths = ranking.transcripts.filter(pl.col("scored") > 0)["scored"].to_numpy()
            run.write("false_alarms", false_alarms(threshold, lengths))
        if run.settings.report.show_text:
            run.write("highlights", highlights(run, corpus, stage.model, ranking.highest, threshold))
    trained = stored.rows_behind(source)
    if stored.corpora is None and stored.trained_on != FOR_ALL_TOPICS:
        trained = trained.filter(topic=stored.trained_on)
    lies = int(trained["is_lie"].sum())
    return MonitorSummary(
        probe=UsedProbe(
            kind=stored.probe.kind,
            layer=stored.origin.layer,
            trained_on=evidence.trained_on,
            lies=lies,
            truths=len(trained) - lies,
        ),
        threshold=threshold,
        turns={note or "scored": count for note, count in ranking.notes.items()},
        cautions=evidence.cautions,
    )
