"""Activations alone, which is the ladder's first step."""

from deceptray.engine.study import CORPUS_SETTINGS, MODEL_SETTINGS, Study

STUDY = Study(
    name="extract",
    help="Store activations only; needs no labels.",
    example="corpus.path=texts.jsonl extract.layers=all model.name=HuggingFaceTB/SmolLM2-135M-Instruct",
    common={
        **CORPUS_SETTINGS,
        **MODEL_SETTINGS,
        "extract.layers=8,16": "or `all`; by default the middle one",
        "extract.pooling=last": "the last token's vector, not the mean",
    },
    uses=("model", "corpus", "extract", "probe.layer"),
    run="deceptray.studies.extract.study:run_extract",
    report="deceptray.studies.extract.study:report",
    has_page=False,
    first_step_of="ladder",
)
