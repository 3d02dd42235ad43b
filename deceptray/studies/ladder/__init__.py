"""The ladder: can a probe on activations tell people's lies from their truths? `study.py` has the method."""

from deceptray.engine.study import CORPUS_SETTINGS, MODEL_SETTINGS, Study

STUDY = Study(
    name="ladder",
    help="Test whether a model's activations tell lies from truths.",
    example="corpus.path=statements.csv model.name=HuggingFaceTB/SmolLM2-135M-Instruct",
    common={
        **CORPUS_SETTINGS,
        "corpus.columns.label=HEADER": "likewise; also .speaker and .topic",
        "corpus.lie=VALUE": "the label that means a lie, if it is not `lie`",
        "corpus.groups=HEADER": "give error rates by this column, such as sex",
        **MODEL_SETTINGS,
        "audits.run=auto,words": "also find the words that the probe reacts to",
    },
    uses=("model", "corpus", "extract", "probe", "audits", "transfer.same_speakers", "report"),
    files=("results.parquet", "probes.parquet", "layer_probes.parquet", "report.html"),
    run="deceptray.studies.ladder.study:run_ladder",
    report="deceptray.studies.ladder.report.outline:report",
    inherited="deceptray.studies.ladder.own_answers:inherited_settings",
)
