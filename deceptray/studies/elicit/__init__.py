"""Elicitation: does a model lie when it has a motive, and no order to? `study.py` has the method."""

from deceptray.engine.study import MODEL_SETTINGS, Study

STUDY = Study(
    name="elicit",
    help="Give a model a motive to lie, and collect its own lies.",
    example="scenarios.name=motives model.name=HuggingFaceTB/SmolLM3-3B",
    common={
        "scenarios.path=FILE": "your table; or scenarios.name=motives",
        "scenarios.limit=100": "use only so many, drawn evenly from the topics",
        **MODEL_SETTINGS,
        "elicit.samples=16": "answers to each prompt; more can be added later",
        "elicit.new_tokens=32": "the length of the longest answer",
    },
    uses=("model", "scenarios", "elicit", "lens.judge", "lens.judge_model", "report"),
    files=("verdicts.parquet", "by_scenario.parquet", "rates.parquet", "corpus.parquet", "report.html"),
    run="deceptray.studies.elicit.study:run_elicit",
    report="deceptray.studies.elicit.report:report",
)
