"""Does one model, layer or setting do better than another on the same corpus? `study.py` has the method."""

from deceptray.engine.study import Study

STUDY = Study(
    name="compare",
    help="Test ladder runs on one corpus against the first of them.",
    example="runs/small runs/large runs/large@layer_20 output=runs/comparison",
    common={"RUN@FEATURES": "a run's layer_20 or tfidf, in place of its headline"},
    uses=("compare",),
    files=("comparison.parquet", "report.html"),
    run="deceptray.studies.comparison.study:run_comparison",
    report="deceptray.studies.comparison.report:report",
    runs_setting="compare.runs",
)
