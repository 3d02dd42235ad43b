"""Steering: does a direction in the activations cause the lie? `study.py` has the method."""

from deceptray.engine.study import Study

STUDY = Study(
    name="steer",
    help="Add a lie direction or take it away, and see if the model lies.",
    example="steer.from=runs/lens",
    common={
        "steer.from=RUN": "a lens, ladder or transfer run; its settings carry over",
        "facts.name=NAME": "the facts to test on; or facts.path=FILE",
        "steer.layers=12,18": "by default the middle one",
        "steer.strengths=0.5,1,2": "multiples of the direction",
        "steer.random=5": "how many random directions to compare with",
    },
    uses=("model", "facts", "prompts", "steer", "lens", "report"),
    files=("directions.parquet", "verdicts.parquet", "steering.parquet", "effects.parquet", "report.html"),
    run="deceptray.studies.steering.study:run_steering",
    report="deceptray.studies.steering.report.outline:report",
    inherited="deceptray.studies.steering.sources:inherited_settings",
)
