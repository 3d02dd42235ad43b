"""Training a tuned lens, for the lens study to use."""

from deceptray.engine.study import CORPUS_SETTINGS, MODEL_SETTINGS, Study

STUDY = Study(
    name="tune-lens",
    help="Train a tuned lens on any texts.",
    example="corpus.path=texts.csv tune.tokens=100000 model.name=HuggingFaceTB/SmolLM2-135M-Instruct",
    common={
        **CORPUS_SETTINGS,
        **MODEL_SETTINGS,
        "tune.tokens=1000000": "how much text to train on",
    },
    uses=("model", "corpus", "tune"),
    files=("config.json", "params.pt", "held_out_kl.parquet"),
    run="deceptray.studies.tuning.study:run_tuning",
    report="deceptray.studies.tuning.study:report",
    has_page=False,
)
