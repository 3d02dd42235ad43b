"""Steering: is the direction that a probe finds a cause? `study.py` has the method."""

from deceptray.engine.study import Study

STUDY = Study(
    name="steer",
    help="Add a lie direction or take it away, and see if the model lies.",
    example="steer.from=runs/lens",
    uses=("model", "facts", "prompts", "steer", "lens.path", "lens.made_for", "lens.top_k", "report"),
    files=("directions.parquet", "verdicts.parquet", "steering.parquet", "effects.parquet", "report.html"),
    run="deceptray.studies.steering.study:run_steering",
    terminal="deceptray.studies.steering.report.terminal:summarise",
    page="deceptray.studies.steering.report.page:steering_page",
    inherited="deceptray.studies.steering.sources:inherited_settings",
)
