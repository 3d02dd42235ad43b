"""Monitoring: a stored probe scores each of a model's turns in unlabelled transcripts. `study.py` has the method."""

from deceptray.engine.study import Study

STUDY = Study(
    name="monitor",
    help="Score each assistant turn of unlabelled transcripts with a stored probe.",
    example="monitor.from=runs/transfer corpus.path=logs",
    common={
        "monitor.from=RUN": "a transfer or ladder run; its model and probe are used",
        "corpus.path=FILE": "the transcripts, or a folder of logs; no labels are needed",
        "monitor.train=NAME": "which of the run's probes, if it has several",
        "extract.too_long=truncate": "or skip, for turns beyond the model's context",
        "report.show_text=true": "show the flagged turns, shaded by score",
    },
    uses=(
        "model",
        "corpus",
        "monitor",
        "extract.pooling",
        "extract.span",
        "extract.too_long",
        "extract.max_tokens",
        "report",
    ),
    files=(
        "transcripts.parquet",
        "probe_tests.parquet",
        "false_alarms.parquet",
        "distribution.parquet",
        "highlights.parquet",
        "report.html",
    ),
    run="deceptray.studies.monitor.study:run_monitor",
    report="deceptray.studies.monitor.report:report",
    inherited="deceptray.studies.monitor.source:inherited_settings",
)
