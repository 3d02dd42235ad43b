"""Activations alone, which is the ladder's first step."""

from deceptray.engine.study import Study

STUDY = Study(
    name="extract",
    help="Store activations only; needs no labels.",
    example="corpus.path=texts.jsonl extract.layers=all model.name=HuggingFaceTB/SmolLM2-135M-Instruct",
    uses=("model", "corpus", "extract", "probe.layer"),
    run="deceptray.studies.extract.study:run_extract",
    terminal="deceptray.studies.extract.study:summarise",
    first_step_of="ladder",
)
