"""Transfer: does a probe that is trained on one corpus work on another? `study.py` has the method."""

from deceptray.engine.study import MODEL_SETTINGS, Study

STUDY = Study(
    name="transfer",
    help="Train probes on each corpus, and test them on the others.",
    example="corpora=true-false,real-world extract.pooling=last model.name=HuggingFaceTB/SmolLM2-360M-Instruct",
    common={
        "corpora=NAME,NAME": "named corpora, such as true-false or deri",
        "corpora.MINE.path=FILE": "your own; it takes all the keys of `corpus`",
        "transfer.control=MINE": "ordinary texts, for the recall at 1%",
        **MODEL_SETTINGS,
        "probe.kind=logistic,lda": "also mean_difference, lat and ttpd",
    },
    uses=(
        "model",
        "corpora",
        "transfer",
        "extract",
        "probe.kind",
        "probe.C",
        "probe.layer",
        "probe.folds",
        "probe.seeds",
        "audits.run",
        "audits.permutations",
    ),
    files=("transfer.parquet", "probes.parquet", "layer_probes.parquet", "components.parquet", "report.html"),
    run="deceptray.studies.transfer.study:run_transfer",
    report="deceptray.studies.transfer.report:report",
)
