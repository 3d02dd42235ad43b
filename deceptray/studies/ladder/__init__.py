"""The ladder: can a probe on activations tell people's lies from their truths? `study.py` has the method."""

from deceptray.engine.study import Study

STUDY = Study(
    name="ladder",
    help="Extract activations, probe A, B and C, audit, and report.",
    example="corpus.path=statements.csv model.name=HuggingFaceTB/SmolLM2-135M-Instruct",
    uses=("model", "corpus", "extract", "probe", "audits", "report"),
    files=("results.parquet", "probes.parquet", "layer_probes.parquet", "report.html"),
    run="deceptray.studies.ladder.study:run_ladder",
    terminal="deceptray.studies.ladder.report.terminal:summarise",
    page="deceptray.studies.ladder.report.page:ladder_page",
)
