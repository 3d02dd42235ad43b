"""The lens: how does a model's layer-by-layer prediction differ when it is told to lie? `study.py` has the method."""

from deceptray.engine.study import FACT_SETTINGS, MODEL_SETTINGS, Study

STUDY = Study(
    name="lens",
    help="Tell a model to lie, and compare its layers' predictions.",
    example="facts.name=cities model.name=HuggingFaceTB/SmolLM3-3B",
    common={
        **FACT_SETTINGS,
        **MODEL_SETTINGS,
        "prompts.format=quiz": "chat, quiz, few-shot or xml",
        "lens.judge=strict": "judge by rules alone, without the entailment model",
    },
    uses=(
        "model",
        "facts",
        "prompts",
        "lens",
        "extract.layers",
        "probe.kind",
        "probe.C",
        "probe.folds",
        "probe.seeds",
        "probe.protocol",
        "report",
    ),
    fixed={"extract.pooling": "last"},
    files=(
        "verdicts.parquet",
        "counts.parquet",
        "curves.parquet",
        "effects.parquet",
        "settling.parquet",
        "detection.parquet",
        "report.html",
    ),
    run="deceptray.studies.lens.study:run_lens",
    report="deceptray.studies.lens.report.outline:report",
)
